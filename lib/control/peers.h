/*
 * Asks Shunt peers for their roles, on one connection to each. Everyone who wants to know the same
 * thing of the same peer shares one question. Control thread.
 */
#pragma once

#include "control/channel.h"
#include "role/election.h"

struct peers {
    struct channels *channels;
    struct timer_wheel *timers;
    struct key_table by_address;
    struct key_table questions;
    struct log_limit log;
};

/* Lives inside whoever wants to know. */
struct peer_watch {
    struct list link;
    struct question *question;
    /* After each answer and each doubt. It must not end any watch. */
    void (*heard)(struct peer_watch *watch, const struct claim *claim);
};

/* The database that is asked about. */
struct role_subject {
    struct guid broker_instance;
    uint16_t service_length;
    char service[FRAME_MAX_NAME];
};

void peers_init(struct peers *peers, struct arena *arena, struct channels *channels,
                struct timer_wheel *timers);

/*
 * Begins a zeroed or ended watch, or moves one to another peer. Sends nothing yet. False, with the
 * watch ended, when `address` is NULL or memory runs out.
 */
bool peer_watch_set(struct peer_watch *watch, struct peers *peers,
                    const struct route_address *address, const struct role_subject *subject,
                    void (*heard)(struct peer_watch *watch, const struct claim *claim));
void peer_watch_end(struct peer_watch *watch);

/* Asks, unless the question is out already. `heard` follows, sooner or later. */
void peer_watch_ask(struct peer_watch *watch);

/* Why the peer was last out of reach; empty while it answers. */
const char *peer_watch_failure(const struct peer_watch *watch);

/* The application that answers for a database of this instance, or NULL if none fits. */
const struct route_address *role_subject_application(const struct role_subject *subject,
                                                     const struct router *router);

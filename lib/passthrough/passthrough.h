/*
 * The packet path (docs/passthrough.md): joins a connection to a listener with the next hop that
 * its route names, and then rewrites addresses and ports both ways. A flow's source port is chosen
 * so that the server's packets reach the worker that has the client's. The owning worker only.
 *
 * No call takes time in proportion to the flows, but for passthrough_abort. What must visit them
 * all is noted, and done a slice at a time in the rounds that follow.
 */
#pragma once

#include "base/log.h"
#include "base/pool.h"
#include "config/config.h"
#include "net/net.h"
#include "relay/request.h"

enum {
    PASSTHROUGH_MAX_BANS = 256,
    PASSTHROUGH_MAX_ROUTE_NAME = 3 * ROUTE_MAX_NAME_UNITS,
};

struct passthrough_settings {
    struct net *net;
    uint32_t max_flows; /* on this worker; zero reserves no memory and admits no listener */
    uint32_t max_hops;
    /*
     * Asked for a mirrored route, or for a replica set of two or more <sql_server>s, to which
     * `decision->route` belongs. Answers with an address of the current router, or NULL to hold.
     */
    const struct route_address *(*principal)(void *owner, const struct route_decision *decision);
    void (*ask)(void *owner, const struct relay_request *request);
    /* Whether a line or request would get through now. Until then it is kept back. */
    bool (*can_post)(void *owner);
    void *owner;
};

/* A set of equal objects, each of which begins with a `struct passthrough_member`. */
struct passthrough_set {
    struct flow_table by_key;
    struct pool pool;
    struct list all;
};

/* Flows from these addresses that began before `stamp` are to be reset. */
struct passthrough_ban {
    struct ip_prefix clients;
    uint64_t spared_hop; /* flows to the partner itself are judged by their database */
    uint64_t stamp;
};

/* Passes over all flows, again and again: slowly for idle ones, and at once after an order. */
struct passthrough_sweep {
    uint32_t next;
    uint32_t urgent_left; /* flows to visit before every order is carried out */
    uint64_t rests_until;
    unsigned ban_count;
    struct passthrough_ban bans[PASSTHROUGH_MAX_BANS];
};

struct passthrough {
    struct passthrough_settings with;
    uint64_t *counts;
    const struct config *config;
    _Atomic uint64_t *route_counts; /* by route index; the owner sets it along with `config` */
    struct route_context route_context;
    bool is_stopping;

    /* flow.c */
    struct flow *flows;
    struct flow_record *records; /* one for each flow */
    uint32_t fresh;              /* the first flow that was never used */
    uint64_t last_stamp;
    struct list unused;
    struct list unlogged; /* ended, oldest first, as is the next */
    struct list resting;

    /* dial.c */
    struct pool dial_pool;
    struct list dials;   /* oldest first */
    struct list waiting; /* for something to change */
    struct list stirred; /* to be tried again now */

    struct passthrough_set targets;
    struct passthrough_set ways;
    struct passthrough_set sources;

    struct ip_address *retired; /* what net->retired shows */
    uint64_t *retired_until;
    struct timer tick;
    struct log_limit refusal_log;
    struct passthrough_sweep sweep;
};

/* passthrough_configure must follow before the first packet. */
void passthrough_init(struct passthrough *pass, struct arena *arena,
                      const struct passthrough_settings *settings);

/*
 * Switches to `config`, which has no listener unless memory was reserved, and sets the network's
 * addresses. The one before must still be readable, and is not referred to afterwards. Flows whose
 * next hop still serves their listener stay, those of a client no longer allowed are reset, and the
 * others drain.
 */
void passthrough_configure(struct passthrough *pass, const struct config *config);

/* Tries every held SYN again, within this round and the next few. */
void passthrough_principals_changed(struct passthrough *pass);

/*
 * Resets both ends of the flows that lead to `partner` for this broker instance, and of those that
 * come from its address or its `dials_from`. A broker instance of none means the mirrored routes
 * that name none. `principal` must already give its new answer; flows that begin later are safe.
 */
void passthrough_role_lost(struct passthrough *pass, const struct route_address *partner,
                           const struct guid *broker_instance);

/* Answers RELAY_RESOLVE. */
void passthrough_resolved(struct passthrough *pass, const struct relay_resolution *resolution);

/* Takes a segment that has no flow if it is addressed to a listener. Returns whether it was. */
bool passthrough_accept(struct passthrough *pass, const struct segment *segment);

/* For a `struct net_handler`; `translator` is the passthrough. */
void passthrough_translate(void *translator, struct flow_entry *entry,
                           const struct segment *segment);
void passthrough_translate_error(struct passthrough *pass, struct flow_entry *entry,
                                 const struct segment_error *error);

/* Does a bounded share of what is owed. Returns whether there was any. */
bool passthrough_end_round(struct passthrough *pass);

static inline void passthrough_set_date(struct passthrough *pass, int64_t now)
{
    pass->route_context.now = now;
}

/* Ignores new connections from now on, and resets the others. */
void passthrough_drain(struct passthrough *pass);
bool passthrough_is_drained(const struct passthrough *pass);

/* Resets and logs all that is left, in one go. */
void passthrough_abort(struct passthrough *pass);

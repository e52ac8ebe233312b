/*
 * What the control core does for the workers: principals, missing routes, and the switch to a new
 * configuration. It uses no socket and reads no clock for its timers, so a test can drive it.
 * Control thread.
 */
#pragma once

#include "control/askers.h"
#include "control/inquiries.h"
#include "control/sql_servers.h"

/* The slow work that it needs of the outside. */
struct duties_helpers {
    void (*resolve)(void *owner, const char *host); /* answered by duties_resolved */
    /* Has each <sql_server> asked, and sql_servers_take_report told. */
    void (*probe)(void *owner, const struct config *config);
    void *owner;
};

struct duties {
    struct forwarder *forwarder;
    struct duties_helpers helpers;
    struct arena arena;
    struct channels channels;
    struct peers peers;
    struct mirrors mirrors;
    struct sql_servers sql_servers;
    struct askers askers;
    struct learned learned;
    struct inquiries inquiries;
    struct timer_wheel timers;
    bool has_just_published; /* learned routes, in the last tick */
    uint64_t publish_at;
};

/* NULL when out of memory. `now` is in milliseconds. */
struct duties *duties_create(struct forwarder *forwarder, const struct duties_helpers *helpers,
                             uint64_t now);

/* Stops the workers too, since the learned routes go with it. */
void duties_destroy(struct duties *duties);

/* Takes what the workers ask, runs the timers and publishes the outcome. Call it every few ms. */
void duties_tick(struct duties *duties, uint64_t now);

void duties_resolved(struct duties *duties, const struct relay_resolution *resolution);

/*
 * Afterwards nothing points into the old configuration, and its counts are the caller's. False,
 * with nothing changed, when out of memory.
 */
bool duties_switch_config(struct duties *duties, const struct config *config,
                          struct route_counts *counts);

/*
 * The routing decision (docs/routing.md). It is a function of its inputs alone, takes no lock,
 * allocates nothing and writes nothing shared, so any thread may call it on a built router.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/guid.h"
#include "route/router.h"

enum {
    ROUTE_MAX_BATCH = 64,
};

enum route_outcome {
    ROUTE_FORWARD,
    ROUTE_DELIVER,
    ROUTE_ASK,
    ROUTE_DELAY,
    ROUTE_DROP,
};

/* Why a message is dropped or delayed. */
enum route_reason {
    ROUTE_REASON_NONE,
    ROUTE_NO_ROUTE,
    ROUTE_FORWARDING_DISABLED,
    ROUTE_LOOP,
    ROUTE_WRONG_PROTOCOL,
    ROUTE_HOP_LIMIT,
    ROUTE_EXPIRED,
};

struct route_query {
    const char *service;                /* not terminated */
    const struct guid *broker_instance; /* never NULL; all zero for none */
    const struct guid *conversation;
    const struct route_database *origin; /* NULL for outside */
    uint32_t time_to_live_ms;
    uint16_t service_length;
    uint8_t hops_left;
    bool from_target : 1;
    bool already_asked : 1; /* skips step 4 */
    bool passthrough : 1;   /* a connection, not a frame, so it may go to a SQL Server */
};

struct route_context {
    int64_t now; /* seconds since 1970, UTC */
    /* Asked only where a hop that is down may be skipped. NULL means that all are up. */
    bool (*is_down)(void *owner, const struct route_address *address);
    void *owner;
    const struct router *learned; /* an overlay that stands in for step 4 where it can; or NULL */
};

/*
 * Pointers lead into the router, and are NULL where they do not apply. For ROUTE_ASK they describe
 * the way to the configuration service. A message dropped after a route was chosen keeps them.
 */
struct route_decision {
    const struct route *route;
    /* The next hop, or for ROUTE_DELIVER the database's address. NULL for TRANSPORT. */
    const struct route_address *address;
    const struct route_address *mirror_address;
    const struct route_database *database;
    const struct guid *broker_instance; /* to be written into the message */
    struct ip_endpoint transport;       /* set only for a TRANSPORT route: its next hop */
    uint8_t outcome;                    /* enum route_outcome */
    uint8_t reason;                     /* enum route_reason */
    uint8_t step;
    bool rerouted; /* it led to this instance's own endpoint, and was routed again by msdb */
    bool has_alternatives; /* another hop may be picked while this one is down */
};

/* Decides up to ROUTE_MAX_BATCH queries, overlapping their cache misses. */
void route_decide(const struct router *router, const struct route_context *context,
                  const struct route_query *queries, struct route_decision *decisions,
                  unsigned count);

/* As `shunt explain --json` and the drop counters spell them. ROUTE_REASON_NONE gives NULL. */
const char *route_outcome_name(enum route_outcome outcome);
const char *route_reason_name(enum route_reason reason);

/* The decision's address, even that of a TRANSPORT route, which is put in `room`. May be NULL. */
const struct route_address *route_decision_address(const struct route_decision *decision,
                                                   struct route_transport_address *room);

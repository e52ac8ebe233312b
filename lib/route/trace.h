/* The routing decision, with an account of how it came about. Any thread. */
#pragma once

#include "route/decide.h"

/* What became of a route that had a bearing on the message. */
enum route_verdict {
    ROUTE_CHOSEN,
    ROUTE_LOST_EXPIRED,
    ROUTE_LOST_OTHER_INSTANCE,      /* the message names another broker instance */
    ROUTE_LOST_INSTANCE_NOT_PICKED, /* step 3 picked another */
    ROUTE_LOST_LATER_STEP,
    ROUTE_LOST_NOT_LOCATED,
    ROUTE_LOST_NO_TRANSPORT_ADDRESS, /* the service name does not begin with an address */
    ROUTE_LOST_TRANSPORT_NOT_ALLOWED,
    ROUTE_LOST_LOWER_CLASS,
    ROUTE_LOST_DUPLICATE,
    ROUTE_LOST_DOWN,
    ROUTE_LOST_PICK,
    ROUTE_LOST_REPLICA, /* lost the pick, but is in one replica set with the route that won */
};

struct route_trace {
    /* The search ended at this step. Comes a second time if the message is routed again. */
    void (*matched)(void *owner, const struct route_database *table, uint8_t step);
    /* Follows for each route of that table that has the message's service, or none. */
    void (*judged)(void *owner, const struct route *route, enum route_verdict verdict);
    void *owner;
};

/* Decides as route_decide() does. Takes time in proportion to the routes that it reports. */
void route_trace(const struct router *router, const struct route_context *context,
                 const struct route_query *query, const struct route_trace *trace,
                 struct route_decision *decision);

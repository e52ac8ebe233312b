/*
 * The routing decision for a passthrough listener, which sees connections and no messages, and so
 * must always reach the same database. Any thread.
 */
#pragma once

#include "route/decide.h"

struct route_listener {
    const char *service;
    struct guid broker_instance; /* may be none */
};

struct route_choice {
    struct route_decision decision;
    const char *fault;          /* why no connection can be passed on, as a fixed phrase; or NULL */
    const struct route *routes; /* that matched, for route_choice_next() */
    int64_t now;
    bool follows_role; /* a mirrored pair or a replica set: only the principal will do */
};

/* `key` receives what stands in for a conversation id, and must outlive the query. */
struct route_query route_listener_query(const struct route_listener *listener,
                                        const struct ip_address *client, struct guid *key);

/* False if the choice has a fault. Whether it has one does not depend on the client. */
bool route_listener_choose(const struct router *router, const struct route_context *context,
                           const struct route_listener *listener, const struct ip_address *client,
                           struct route_choice *choice);

/* Walks the routes that some client might take. NULL begins the walk, and ends it. */
const struct route *route_choice_next(const struct route_choice *choice,
                                      const struct route *previous);

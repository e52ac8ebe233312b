/*
 * The servers of which one at a time is a database's principal: a route's address and mirror
 * address, or the SQL Servers that the routes for one broker instance name. Any thread.
 */
#pragma once

#include "route/router.h"

struct partners {
    const struct route *route;
    const struct route *first; /* of a replica set; NULL for a mirrored pair */
    int64_t now;
};

/* `router` is the one that holds the route. */
struct partners partners_of(const struct router *router, const struct route *route, int64_t now);

/* The partner after `previous`, the first after NULL, and NULL after the last. Each comes once. */
const struct route_address *partners_next(const struct partners *partners,
                                          const struct route_address *previous);

/* Names a database: its broker instance or, failing that, a service of it. */
uint64_t partners_subject_key(const struct guid *broker_instance, const char *service,
                              size_t service_length);

/* The same for all routes that share partners and database, in every router. */
uint64_t partners_key(const struct partners *partners);

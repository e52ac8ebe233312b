/*
 * Builds a router. Every source of routes comes through here, as text, so all of them meet the same
 * checks. Errors give the cause, and the caller adds the place. One thread builds; after any
 * failure the router is good only for router_free().
 */
#pragma once

#include "base/error.h"
#include "base/interface.h"
#include "route/router.h"

/* The columns of sys.routes as written, in UTF-8. NULL means none. */
struct route_definition {
    const char *name;
    const char *service;
    const char *broker_instance;
    const char *lifetime;
    const char *address;
    const char *mirror_address;
    const char *file; /* fit to print */
    uint32_t line;
};

struct route_database_definition {
    const char *name;
    const char *broker_instance; /* this and the next may be NULL */
    const char *address;
    struct ip_prefix_list allow;
};

struct route_policy {
    struct ip_endpoints own_endpoint;
    struct ip_prefix_list transport_allow;
    bool is_forwarding;
};

/* It starts with an empty msdb. Everything passed in below is copied. */
struct router *router_create(struct error *error);

/* Each name may be defined once, msdb included. */
const struct route_database *router_add_database(struct router *router,
                                                 const struct route_database_definition *definition,
                                                 struct error *error);

bool router_add_service(struct router *router, const struct route_database *database,
                        const char *service, struct error *error);

bool router_add_route(struct router *router, const struct route_database *database,
                      const struct route_definition *definition, struct error *error);

/* Marks a next hop as a real SQL Server, before or after routes name it. */
const struct route_address *router_add_sql_server(struct router *router, const char *address,
                                                  struct error *error);

/*
 * Ends the building. `now` only chooses which answers are worked out ahead: the decision is right
 * for any time.
 */
bool router_finish(struct router *router, const struct route_policy *policy, int64_t now,
                   struct error *error);

/*
 * A router for learned routes, small enough to build anew for each change. It has the tables of
 * `base`, which must outlive it, and takes only routes, whose names need not differ.
 */
struct router *router_create_overlay(const struct router *base, struct error *error);
bool router_finish_overlay(struct router *overlay, struct error *error);

/* The rule for service names, wherever one is typed. */
bool route_check_service_name(const char *service, struct error *error);

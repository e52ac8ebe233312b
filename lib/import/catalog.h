/*
 * Route tables as text, while files still create, alter and drop their rows. Every source writes
 * here, and catalog_build() then hands what is left to the router's builder, which checks it.
 * Errors give the cause and the caller adds the place, except where noted. One thread at a time.
 */
#pragma once

#include "route/builder.h"
#include "route/dictionary.h"

#define CATALOG_DEFAULT_ROUTE "AutoCreatedLocal"

struct catalog_route {
    struct route_definition row;
    struct catalog_route *next; /* in its table */
    const char *origin;         /* what LOCAL and loopback mean in its addresses; may be NULL */
    bool is_dropped;
    bool is_implied; /* the default route, which no file has written */
};

struct catalog_table {
    const char *name;
    const char *file; /* where it was defined, or else first named */
    uint32_t line;
    const char *broker_instance; /* this, the address and the services may be absent */
    const char *address;
    const char **services;
    size_t service_count;
    struct catalog_route *routes, *last_route;
    struct catalog_table *next;
    bool is_listed;   /* false while scripts have only looked at it */
    bool is_scripted; /* a route statement has touched it */
};

struct catalog {
    struct catalog_table *tables, *last_table;
    size_t table_count;
    size_t route_count; /* dropped ones included */
    struct dictionary names;
    struct dictionary route_procedures; /* those of the scripts so far that change routes */
    struct region region;
    const char *last_file;
};

struct catalog *catalog_create(struct error *error);
void catalog_free(struct catalog *catalog);

/* Copies `*text`, which may be NULL, if it is UTF-8 that XML can hold. */
bool catalog_keep(struct catalog *catalog, const char *what, const char **text,
                  struct error *error);

/* Names ignore case. The find functions return NULL if there is none. */
struct catalog_table *catalog_find_table(const struct catalog *catalog, const char *name);
struct catalog_route *catalog_find_route(const struct catalog *catalog,
                                         const struct catalog_table *table, const char *name);

/* Finds the table or makes it. `file` is fit to print. */
struct catalog_table *catalog_enter_table(struct catalog *catalog, const char *name,
                                          const char *file, uint32_t line, struct error *error);

bool catalog_add_service(struct catalog *catalog, struct catalog_table *table, const char *service,
                         struct error *error);

/* Copies the row. It may take the place of an implied route, but of no other. */
struct catalog_route *catalog_add_route(struct catalog *catalog, struct catalog_table *table,
                                        const struct route_definition *row, struct error *error);

/* Replaces the columns that `changes` has; an empty one becomes none. */
bool catalog_alter_route(struct catalog *catalog, struct catalog_route *route,
                         const struct route_definition *changes, struct error *error);

/*
 * Ends the editing: leaves only listed tables and routes that were not dropped, applies origins,
 * and adds it all to the router, with any database that the router lacks. The error has its place.
 */
bool catalog_build(struct catalog *catalog, struct router *router, struct error *error);

/* The same, where only the checks are wanted. */
bool catalog_check(struct catalog *catalog, struct error *error);

/*
 * Small numbers for the databases that senders speak as. A waiting message keeps one, and it means
 * the same database after a reload, which a router's own ids do not. One thread only.
 */
#pragma once

#include "route/router.h"

enum {
    ORIGIN_OUTSIDE = 0,
    ORIGIN_MAX = ROUTE_MAX_DATABASES,
};

struct origins {
    uint16_t last_given;
    uint16_t by_database_id[ROUTE_MAX_DATABASES + 1];
    const struct route_database *databases[ORIGIN_MAX + 1];
};

/* The database's number. A zeroed `origins` is ready, and has room for all of one router's. */
uint16_t origins_enter(struct origins *origins, const struct route_database *database);

/* Finds each database in a new router by its name, while the old router still lives. */
void origins_carry_over(struct origins *origins, const struct router *router);

/* NULL for outside, and for a database that has left the configuration. */
static inline const struct route_database *origins_database(const struct origins *origins,
                                                            uint16_t origin)
{
    return origins->databases[origin];
}

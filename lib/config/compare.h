/* What differs between the configuration in force and one that is to follow it. Any thread. */
#pragma once

#include "config/config.h"

enum route_change {
    ROUTE_ADDED,
    ROUTE_CHANGED,
    ROUTE_REMOVED,
    ROUTE_CHANGE_KINDS,
};

#define ROUTE_HAS_NO_FORMER UINT32_MAX

/* The memory for passthrough outlasts the last listener, so that a later reload may add one. */
void config_keep_passthrough(const struct config *old, struct config *fresh);

/* False, naming the setting, if the difference takes a restart. `path` is the fresh one's. */
bool config_can_follow(const struct config *old, const struct config *fresh, const char *path,
                       struct error *error);

/*
 * Tells `note` of each difference; a route is known by its database and name. Returns, for free(),
 * the old index of each fresh route, or NULL when out of memory.
 */
uint32_t *config_compare_routes(const struct config *old, const struct config *fresh,
                                void (*note)(void *owner, enum route_change change,
                                             const char *database, const char *name),
                                void *owner);

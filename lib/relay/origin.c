#include "relay/origin.h"

uint16_t origins_enter(struct origins *origins, const struct route_database *database)
{
    uint16_t *origin = &origins->by_database_id[database->id];
    /* In turn, so that a freed number rests until the messages that had it are gone. */
    while (*origin == ORIGIN_OUTSIDE) {
        origins->last_given = (uint16_t)(origins->last_given % ORIGIN_MAX + 1);
        if (!origins->databases[origins->last_given])
            *origin = origins->last_given;
    }
    origins->databases[*origin] = database;
    return *origin;
}

void origins_carry_over(struct origins *origins, const struct router *router)
{
    memset(origins->by_database_id, 0, sizeof origins->by_database_id);
    for (uint16_t origin = 1; origin <= (uint16_t)ORIGIN_MAX; origin++) {
        const struct route_database **database = &origins->databases[origin];
        if (*database)
            *database = router_find_database(router, (*database)->name, strlen((*database)->name));
        if (*database)
            origins->by_database_id[(*database)->id] = origin;
    }
}

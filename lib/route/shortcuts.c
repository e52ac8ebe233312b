/*
 * No rule is known here. Each shortcut is what the rules answered for a made-up message, kept only
 * if they say that no other message of its kind could have been answered differently.
 */
#include "route/shortcuts.h"

#include <stdlib.h>

#include "route/rules.h"
#include "route/table.h"

struct rehearsal {
    struct router *router;
    int64_t now;
    struct guid none;
    struct guid stranger; /* random, so it stands for the broker instances that nothing names */
    const struct route_service *service;
    uint64_t name_hash;
};

static enum shortcut_kind kind_of(const struct route_decision *decision)
{
    if (decision->outcome == ROUTE_DELIVER)
        return SHORTCUT_DELIVER;
    if (decision->outcome != ROUTE_FORWARD)
        return SHORTCUT_NONE;
    return decision->mirror_address ? SHORTCUT_MIRRORED : SHORTCUT_FORWARD;
}

static struct shortcut_label rehearse(struct rehearsal *rehearsal, const struct guid *instance,
                                      struct shortcut *shortcut, uint32_t *expires)
{
    struct router *router = rehearsal->router;
    const struct route_service *service = rehearsal->service;
    bool from_outside = service->table_id == ROUTE_MSDB_ID;
    struct route_query query = {
        .service = service->name,
        .service_length = service->length,
        .broker_instance = instance,
        .conversation = &rehearsal->none,
        .origin = from_outside ? NULL : router_database_by_id(router, service->table_id),
        .time_to_live_ms = 1,
        .hops_left = 1,
    };
    struct route_decision decision;
    struct rules_reliance reliance =
        rules_rehearse(router, rehearsal->now, &query, rehearsal->name_hash, &decision);

    /* Only msdb's table tells apart all the services and instances that Locate can find. */
    bool stands_for_many = service->length == 0 || instance == &rehearsal->stranger;
    enum shortcut_kind kind = kind_of(&decision);
    if (kind == SHORTCUT_NONE || reliance.on_message ||
        (reliance.on_locate && stands_for_many && !from_outside))
        return (struct shortcut_label){SHORTCUT_NONE, 0};

    shortcut->route = decision.route;
    if (kind == SHORTCUT_DELIVER)
        shortcut->database = decision.database;
    else
        shortcut->address = decision.address;
    *expires = (uint32_t)MAX(MIN(reliance.end, *expires), 0);
    router->shortcuts_start = MAX(router->shortcuts_start, reliance.start);
    return (struct shortcut_label){(uint8_t)kind, decision.step};
}

static void rehearse_service(struct rehearsal *rehearsal, struct route_service *service)
{
    const struct guid *cases[INSTANCE_CASES] = {
        [OTHER_INSTANCE] = &rehearsal->stranger,
        [FIRST_INSTANCE] = &service->first_instance,
        [NO_INSTANCE] = &rehearsal->none,
    };
    rehearsal->service = service;
    rehearsal->name_hash =
        table_hash_name(service->name, service->length, &rehearsal->router->secret);
    service->shortcuts_expire = UINT32_MAX;
    for (int i = 0; i < INSTANCE_CASES; i++)
        service->labels[i] =
            rehearse(rehearsal, cases[i], &service->shortcuts[i], &service->shortcuts_expire);

    if (!service->has_more_instances)
        return;
    for (struct route_instance *instance = service->lists->instances->next; instance;
         instance = instance->next) {
        instance->shortcut_expires = UINT32_MAX;
        instance->label =
            rehearse(rehearsal, &instance->guid, &instance->shortcut, &instance->shortcut_expires);
    }
}

void shortcuts_build(struct router *router, int64_t now)
{
    struct rehearsal rehearsal = {.router = router, .now = now};
    arc4random_buf(&rehearsal.stranger, sizeof rehearsal.stranger);

    for (uint16_t id = 1; id <= router->table_count; id++)
        rehearse_service(&rehearsal, router->tables[id]->wildcard);
    for (size_t i = 0; i <= router->services.mask; i++) {
        const union index_bucket *bucket = &router->services.buckets[i];
        for (size_t slot = 0; slot < INDEX_SLOTS && bucket->tags[slot]; slot++)
            rehearse_service(&rehearsal, bucket->items[slot]);
    }
}

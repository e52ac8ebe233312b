#include "route/router.h"

#include <stdlib.h>
#include <unicase.h>
#include <unistr.h>

#include "base/compiler.h"
#include "route/table.h"

/* A route's or database's name with its case folded away. */
struct folded_name {
    size_t size; /* in bytes; 0 for text that cannot be a name */
    ucs4_t characters[ROUTE_MAX_NAME_UNITS];
};

static void fold(const char *name, size_t length, struct folded_name *folded)
{
    size_t count = 0;
    folded->size = 0;
    for (size_t at = 0; at < length; count++) {
        ucs4_t character;
        int size = u8_mbtoucr(&character, (const uint8_t *)name + at, length - at);
        if (size < 0 || count == ROUTE_MAX_NAME_UNITS)
            return;
        folded->characters[count] = uc_tolower(character);
        at += (size_t)size;
    }
    folded->size = count * sizeof(ucs4_t);
}

static bool is_named(const struct folded_name *folded, const char *name)
{
    struct folded_name other;
    fold(name, strlen(name), &other);
    return folded->size == other.size &&
           memcmp(folded->characters, other.characters, other.size) == 0;
}

static uint64_t hash_folded(const struct folded_name *folded, uint16_t table_id,
                            const struct index_secret *secret)
{
    return XXH3_64bits_withSeed(folded->characters, folded->size, secret->words[0] + table_id);
}

static uint64_t hash_ignoring_case(const char *name, uint16_t table_id,
                                   const struct index_secret *secret)
{
    struct folded_name folded;
    fold(name, strlen(name), &folded);
    return hash_folded(&folded, table_id, secret);
}

static uint64_t hash_of_service(const void *item, const struct index_secret *secret)
{
    const struct route_service *service = item;
    return table_hash_service(table_hash_name(service->name, service->length, secret),
                              service->table_id);
}

static uint64_t hash_of_instance(const void *item, const struct index_secret *secret)
{
    const struct route_instance *instance = item;
    return table_hash_instance(instance->service, &instance->guid, secret);
}

static uint64_t hash_of_address(const void *item, const struct index_secret *secret UNUSED)
{
    return ((const struct route_address *)item)->hash;
}

static uint64_t hash_of_database_name(const void *item, const struct index_secret *secret)
{
    return hash_ignoring_case(((const struct route_database *)item)->name, 0, secret);
}

static uint64_t hash_of_database_instance(const void *item, const struct index_secret *secret)
{
    return table_hash_instance(NULL, &((const struct route_database *)item)->broker_instance,
                               secret);
}

static uint64_t hash_of_route_name(const void *item, const struct index_secret *secret)
{
    const struct route *route = item;
    return hash_ignoring_case(route->name, route->database_id, secret);
}

struct router *table_create_router(void)
{
    struct router *router = calloc(1, sizeof *router);
    if (!router)
        return NULL;
    arc4random_buf(&router->secret, sizeof router->secret);
    if (index_init(&router->services, hash_of_service, &router->secret) &&
        index_init(&router->instances, hash_of_instance, &router->secret) &&
        index_init(&router->addresses, hash_of_address, &router->secret) &&
        index_init(&router->tables_by_name, hash_of_database_name, &router->secret) &&
        index_init(&router->tables_by_instance, hash_of_database_instance, &router->secret) &&
        index_init(&router->route_names, hash_of_route_name, &router->secret))
        return router;
    router_free(router);
    return NULL;
}

void router_free(struct router *router)
{
    if (!router)
        return;
    index_free(&router->services);
    index_free(&router->instances);
    index_free(&router->addresses);
    index_free(&router->tables_by_name);
    index_free(&router->tables_by_instance);
    index_free(&router->route_names);
    region_free(&router->lines);
    region_free(&router->region);
    free(router);
}

size_t router_size(const struct router *router)
{
    return sizeof *router + router->services.region.size + router->instances.region.size +
           router->addresses.region.size + router->tables_by_name.region.size +
           router->tables_by_instance.region.size + router->lines.size - router->lines.room +
           router->region.size - router->region.room;
}

struct route_service *table_find_service(const struct router *router, uint16_t table_id,
                                         const char *name, size_t length, uint64_t name_hash)
{
    struct index_cursor cursor =
        index_search(&router->services, table_hash_service(name_hash, table_id));
    for (struct route_service *service; (service = index_next(&cursor));)
        if (service->table_id == table_id && service->length == length &&
            memcmp(service->name, name, length) == 0)
            return service;
    return NULL;
}

struct route_instance *table_find_instance(const struct router *router,
                                           const struct route_service *service,
                                           const struct guid *guid)
{
    if (guid_equal(&service->first_instance, guid))
        return service->lists->instances;
    if (!service->has_more_instances)
        return NULL;
    struct index_cursor cursor =
        index_search(&router->instances, table_hash_instance(service, guid, &router->secret));
    for (struct route_instance *instance; (instance = index_next(&cursor));)
        if (instance->service == service && guid_equal(&instance->guid, guid))
            return instance;
    return NULL;
}

struct route_address *table_find_address(const struct router *router,
                                         const struct route_address *like)
{
    struct index_cursor cursor = index_search(&router->addresses, like->hash);
    for (struct route_address *address; (address = index_next(&cursor));)
        if (address->endpoint.port == like->endpoint.port && strcmp(address->host, like->host) == 0)
            return address;
    return NULL;
}

const struct route_database *router_find_database_by_instance(const struct router *router,
                                                              const struct guid *guid)
{
    struct index_cursor cursor =
        index_search(&router->tables_by_instance, table_hash_instance(NULL, guid, &router->secret));
    for (const struct route_database *database; (database = index_next(&cursor));)
        if (guid_equal(&database->broker_instance, guid))
            return database;
    return NULL;
}

const struct route *router_find_route(const struct router *router, uint16_t database_id,
                                      const char *name)
{
    struct folded_name folded;
    fold(name, strlen(name), &folded);
    struct index_cursor cursor =
        index_search(&router->route_names, hash_folded(&folded, database_id, &router->secret));
    for (const struct route *route; (route = index_next(&cursor));)
        if (route->database_id == database_id && is_named(&folded, route->name))
            return route;
    return NULL;
}

const struct route_database *router_find_database(const struct router *router, const char *name,
                                                  size_t length)
{
    struct folded_name folded;
    fold(name, length, &folded);
    struct index_cursor cursor =
        index_search(&router->tables_by_name, hash_folded(&folded, 0, &router->secret));
    for (const struct route_database *database; (database = index_next(&cursor));)
        if (is_named(&folded, database->name))
            return database;
    return NULL;
}

const struct route_database *router_database_by_id(const struct router *router, uint16_t id)
{
    return id >= 1 && id <= router->table_count ? &router->tables[id]->database : NULL;
}

uint16_t router_database_count(const struct router *router)
{
    return router->table_count;
}

size_t router_route_count(const struct router *router)
{
    return router->route_count;
}

const struct route *router_route(const struct router *router, size_t index)
{
    return router->routes[index];
}

const struct route *router_first_alike(const struct router *router, const struct route *route)
{
    if (!route->service)
        return router->tables[route->database_id]->wildcard->lists->routes;
    const struct route_service *service =
        table_find_service(router, route->database_id, route->service, route->service_length,
                           table_hash_name(route->service, route->service_length, &router->secret));
    if (guid_is_none(&route->broker_instance))
        return service->lists->routes;
    return table_find_instance(router, service, &route->broker_instance)->routes;
}

int64_t router_next_expiry(const struct router *router, int64_t now)
{
    size_t low = 0;
    for (size_t high = router->expiry_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (router->expiries[middle] <= now)
            low = middle + 1;
        else
            high = middle;
    }
    return low < router->expiry_count ? router->expiries[low] : ROUTE_NEVER_EXPIRES;
}

const char *router_source(const struct router *router, const struct route *route)
{
    return router->sources[route->source];
}

bool router_is_forwarding(const struct router *router)
{
    return router->is_forwarding;
}

bool router_permits_transport(const struct router *router)
{
    return router->transport_allow.count > 0;
}

bool router_is_sql_server(const struct router *router, const struct ip_endpoint *endpoint)
{
    struct route_transport_address room;
    const struct route_address *address =
        table_find_address(router, route_transport_address(&room, endpoint));
    return address && address->is_sql_server;
}

#include "role/partners.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

struct partners partners_of(const struct router *router, const struct route *route, int64_t now)
{
    return (struct partners){route,
                             route->mirror_address ? NULL : router_first_alike(router, route), now};
}

/* Replicas come in the order of their hashes, which needs no memory of those seen. */
const struct route_address *partners_next(const struct partners *partners,
                                          const struct route_address *previous)
{
    const struct route *own = partners->route;
    if (!partners->first)
        return !previous ? own->address : previous == own->address ? own->mirror_address : NULL;

    const struct route_address *next = NULL;
    for (const struct route *route = partners->first; route; route = route->next) {
        const struct route_address *address = route->address;
        if (address && address->is_sql_server && partners->now < route->expires &&
            (!previous || address->hash > previous->hash) && (!next || address->hash < next->hash))
            next = address;
    }
    return next;
}

uint64_t partners_subject_key(const struct guid *broker_instance, const char *service,
                              size_t service_length)
{
    if (guid_is_none(broker_instance))
        return XXH3_64bits_withSeed(service, service_length, 1);
    return XXH3_64bits(broker_instance, sizeof *broker_instance);
}

uint64_t partners_key(const struct partners *partners)
{
    const struct route *route = partners->route;
    uint64_t key =
        partners_subject_key(&route->broker_instance, route->service, route->service_length);
    for (const struct route_address *each = NULL; (each = partners_next(partners, each));)
        key += each->hash + each->is_sql_server;
    return key;
}

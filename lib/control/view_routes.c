#include <strings.h>

#include "base/timestamp.h"
#include "control/page.h"
#include "control/views.h"

enum {
    VISITS_PER_SLICE = 4096,
    ROWS_PER_SLICE = 64,
};

/* The configured routes or the learned ones, as they are during one slice. */
struct listing {
    const struct router *router;
    const struct route_counts *counts;
    const struct router *configured; /* it names the databases of both */
};

static const char *database_of(const struct listing *listing, const struct route *route)
{
    return router_database_by_id(listing->configured, route->database_id)->name;
}

static json_t *address_json(const struct route *route)
{
    if (route->kind == ROUTE_NETWORK)
        return json_string_nocheck(route_address_format(route->address).text);
    return json_string_nocheck(route->kind == ROUTE_LOCAL ? "LOCAL" : "TRANSPORT");
}

static json_t *describe(const struct listing *listing, const struct route *route, int64_t now)
{
    const struct route_address *mirror = route->mirror_address;
    bool expires = route->expires != ROUTE_NEVER_EXPIRES;
    /* clang-format off */
    return json_pack("{ss ss so so ss? so ss? sb sb sI}",
        "database", database_of(listing, route),
        "name", route->name,
        "remote_service_name", page_text(route->service, route->service_length),
        "broker_instance", page_guid(&route->broker_instance),
        "lifetime", expires ? timestamp_format(route->expires).text : NULL,
        "address", address_json(route),
        "mirror_address", mirror ? route_address_format(mirror).text : NULL,
        "learned", route->is_learned,
        "expired", route->expires <= now,
        "taken", (json_int_t)route_counts_total(listing->counts, route->index));
    /* clang-format on */
}

static json_t *name_route(const struct listing *listing, size_t index)
{
    const struct route *route = router_route(listing->router, index);
    return json_pack("[s s o]", database_of(listing, route), route->name,
                     page_text(route->service, route->service_length));
}

/* Learned routes have no index by name. They keep their order, and only move towards the front. */
static const struct route *find_learned(const struct listing *listing, size_t before,
                                        uint16_t database_id, const char *name, const char *service)
{
    for (size_t index = MIN(before, router_route_count(listing->router)); index-- > 0;) {
        const struct route *route = router_route(listing->router, index);
        if (route->database_id == database_id && route->service_length == strlen(service) &&
            memcmp(route->service, service, route->service_length) == 0 &&
            strcmp(route->name, name) == 0)
            return route;
    }
    return NULL;
}

static const struct route *find_named(const struct listing *listing, const json_t *names,
                                      size_t former_index)
{
    const char *database = json_string_value(json_array_get(names, 0)) ?: "";
    const char *name = json_string_value(json_array_get(names, 1)) ?: "";
    const char *service = json_string_value(json_array_get(names, 2)) ?: "";
    const struct route_database *table =
        router_find_database(listing->configured, database, strlen(database));
    if (!table)
        return NULL;
    return listing->router == listing->configured
               ? router_find_route(listing->router, table->id, name)
               : find_learned(listing, former_index + 1, table->id, name, service);
}

/* Indexes shift when routes change, so a bookmark names the routes on either side of it. */
static size_t resume(struct page *page, const struct listing *listing)
{
    if (!page->bookmark)
        return 0;
    size_t index = (size_t)page->next;
    const struct route *route = find_named(listing, json_array_get(page->bookmark, 0), index - 1);
    if (route)
        return route->index + 1;
    route = find_named(listing, json_array_get(page->bookmark, 1), index);
    if (route)
        return route->index;
    page->warning = "the routes changed where the list stood, so it began again and repeats some";
    return 0;
}

static bool is_wanted(const struct page *page, const struct route *route)
{
    const char *name = page->filter.wanted.route;
    return (!name || strcasecmp(name, route->name) == 0) &&
           page_wants(page, "service", route->service, route->service_length) &&
           (page_wants_hop(page, route->address) || page_wants_hop(page, route->mirror_address));
}

static bool take_routes(struct page *page, const struct listing *listing)
{
    const char *database = json_string_value(json_object_get(page->request, "database"));
    const struct route_database *table =
        database ? router_find_database(listing->configured, database, strlen(database)) : NULL;
    if (database && !table)
        return true;
    int64_t now = time(NULL);
    size_t count = router_route_count(listing->router);
    size_t index = resume(page, listing);
    size_t end = MIN(count, index + VISITS_PER_SLICE);
    for (unsigned rows = 0; index < end && rows < ROWS_PER_SLICE; index++) {
        const struct route *route = router_route(listing->router, index);
        if ((!table || route->database_id == table->id) && is_wanted(page, route)) {
            page_add(page, describe(listing, route, now));
            rows++;
        }
    }
    if (index == count)
        return true;
    json_decref(page->bookmark);
    page->next = (json_int_t)index;
    page->bookmark = json_pack("[o o]", name_route(listing, index - 1), name_route(listing, index));
    page->is_short_of_memory |= !page->bookmark;
    return false;
}

static bool take_configured(struct page *page)
{
    const struct routing *routing = forwarder_routing(page->state->forwarder);
    const struct router *router = routing->config->router;
    return json_is_true(json_object_get(page->request, "learned")) ||
           take_routes(page, &(struct listing){router, routing->counts, router});
}

static bool take_learned(struct page *page)
{
    const struct routing *routing = forwarder_routing(page->state->forwarder);
    return !routing->learned ||
           take_routes(page, &(struct listing){routing->learned, routing->learned_counts,
                                               routing->config->router});
}

json_t *view_routes(void *context, const json_t *request, struct error *error)
{
    static const struct page_source sources[] = {
        {take_configured, false}, {take_learned, false}, {0}};
    return page_make(context, request, sources, error);
}

json_t *view_forget(void *context, const json_t *request, struct error *error)
{
    struct duties *duties = ((const struct control_state *)context)->duties;
    const json_t *service = json_object_get(request, "service");
    if (service && !json_is_string(service)) {
        error_set(error, "\"service\" is not a string");
        return NULL;
    }
    size_t count = learned_forget(&duties->learned, json_string_value(service));
    duties_tick(duties, duties->timers.now); /* so that the workers know before the client does */
    return json_pack("{sI}", "forgotten", (json_int_t)count);
}

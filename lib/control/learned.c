#include "control/learned.h"

#include <stdlib.h>
#include <strings.h>
#include <time.h>

#include "base/text.h"

struct learned_route {
    struct list link;
    uint64_t answer;
    size_t index; /* in the workers' overlay, or SIZE_MAX */
    const char *database;
    struct guid broker_instance;
    int64_t expires;
    struct ip_address addresses[2]; /* the second is none without a mirror */
    struct route_definition definition;
    char strings[];
};

void learned_init(struct learned *learned, struct forwarder *forwarder)
{
    *learned = (struct learned){.forwarder = forwarder};
    list_init(&learned->routes);
}

static struct learned_route *route_of(struct list *link)
{
    return CONTAINER_OF(link, struct learned_route, link);
}

static void set_count(struct learned *learned, size_t count)
{
    forwarder_own_counts(learned->forwarder)[COUNT_ROUTES_LEARNED] = learned->count = count;
}

static void discard(struct learned *learned, struct learned_route *route)
{
    list_remove(&route->link);
    free(route);
    set_count(learned, learned->count - 1);
    learned->has_lost = true;
}

static void forget(struct learned *learned, struct learned_route *route)
{
    if (learned->on_forgotten)
        learned->on_forgotten(learned->listener, route->database, route->definition.service);
    discard(learned, route);
}

size_t learned_forget(struct learned *learned, const char *service)
{
    size_t before = learned->count;
    LIST_EACH (link, &learned->routes)
        if (!service || strcmp(route_of(link)->definition.service, service) == 0)
            forget(learned, route_of(link));
    return before - learned->count;
}

void learned_finish(struct learned *learned)
{
    learned_forget(learned, NULL);
    router_free(learned->retired);
    router_free(learned->overlay);
}

static bool is_permitted(const struct learned_route *route, const struct config *config)
{
    const struct ip_prefix_list *allow = &config->endpoint.learned_allow;
    for (int i = 0; i < (route->definition.mirror_address ? 2 : 1); i++)
        if (ip_is_none(&route->addresses[i]) ||
            !ip_prefix_list_contains(allow, &route->addresses[i]))
            return false;
    return true;
}

static struct learned_route *copy_route(const char *database, const struct route_definition *given)
{
    struct learned_route head = {.index = SIZE_MAX, .database = database, .definition = *given};
    struct route_definition *definition = &head.definition;
    const char **strings[] = {&head.database,
                              &definition->name,
                              &definition->service,
                              &definition->lifetime,
                              &definition->address,
                              &definition->broker_instance,
                              &definition->mirror_address};
    size_t size = sizeof head;
    for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
        size += *strings[i] ? strlen(*strings[i]) + 1 : 0;
    struct learned_route *route = malloc(size);
    if (!route)
        return NULL;
    char *room = route->strings;
    for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
        if (*strings[i]) {
            const char *string = *strings[i];
            *strings[i] = room;
            room = stpcpy(room, string) + 1;
        }
    }
    memcpy(route, &head, offsetof(struct learned_route, strings));
    return route;
}

/* Through a router of its own, so that it meets the checks that every route does. */
static bool examine(struct learned_route *route, struct error *error)
{
    struct router *router = router_create(error);
    bool is_sound = router && router_add_route(router, router_database_by_id(router, ROUTE_MSDB_ID),
                                               &route->definition, error);
    const struct route *parsed = is_sound ? router_route(router, 0) : NULL;
    if (parsed && parsed->address) {
        route->expires = parsed->expires;
        route->broker_instance = parsed->broker_instance;
        route->addresses[0] = parsed->address->endpoint.address;
        if (parsed->mirror_address)
            route->addresses[1] = parsed->mirror_address->endpoint.address;
    }
    router_free(router);
    return is_sound;
}

static bool is_for_same_service(const struct learned_route *route, struct list *link)
{
    return strcmp(route_of(link)->definition.service, route->definition.service) == 0 &&
           strcasecmp(route_of(link)->database, route->database) == 0;
}

/* A service's routes are put last, so that only an answer's first route has to look at all. */
static void discard_superseded(struct learned *learned, const struct learned_route *route)
{
    struct list *routes = &learned->routes;
    if (!list_is_empty(routes) && route_of(routes->previous)->answer != route->answer) {
        struct list same;
        list_init(&same);
        LIST_EACH (link, routes) {
            if (is_for_same_service(route, link)) {
                list_remove(link);
                list_append(&same, link);
            }
        }
        list_move_all(routes, &same);
    }
    struct list *link = routes->previous;
    while (link != routes && is_for_same_service(route, link)) {
        struct learned_route *earlier = route_of(link);
        link = link->previous;
        if (earlier->answer != route->answer &&
            guid_equal(&earlier->broker_instance, &route->broker_instance))
            discard(learned, earlier);
    }
}

static bool is_usable(const struct learned_route *route, const struct config *config,
                      struct error *error)
{
    const char *fault = !is_permitted(route, config)
                            ? "does not lead to IP addresses in learned_allow"
                        : route->expires <= time(NULL) ? "has expired"
                                                       : NULL;
    return !fault || error_set(error, "route \"%s\" %s",
                               text_escape_string(route->definition.name).text, fault);
}

bool learned_add(struct learned *learned, const char *database,
                 const struct route_definition *given, int64_t *expires, struct error *error)
{
    struct learned_route *route = copy_route(database, given);
    if (!route)
        return error_set(error, "out of memory");
    if (!examine(route, error) ||
        !is_usable(route, forwarder_routing(learned->forwarder)->config, error)) {
        free(route);
        return false;
    }
    route->answer = learned->answer;
    discard_superseded(learned, route);
    if (learned->count == LEARNED_MAX_ROUTES)
        forget(learned, route_of(learned->routes.next));
    list_append(&learned->routes, &route->link);
    set_count(learned, learned->count + 1);
    *expires = route->expires;
    learned->has_gained = true;
    return true;
}

static const struct route_database *table_of(const struct learned_route *route,
                                             const struct config *config)
{
    const struct route_database *table =
        router_find_database(config->router, route->database, strlen(route->database));
    return is_permitted(route, config) ? table : NULL;
}

static struct router *build_overlay(struct learned *learned, const struct config *config)
{
    struct error error;
    struct router *overlay = router_create_overlay(config->router, &error);
    bool is_built = overlay;
    LIST_EACH (link, &learned->routes) {
        const struct route_database *table = table_of(route_of(link), config);
        if (is_built && table)
            is_built = router_add_route(overlay, table, &route_of(link)->definition, &error);
    }
    if (is_built && router_finish_overlay(overlay, &error))
        return overlay;
    router_free(overlay);
    return NULL;
}

static bool switch_to(struct learned *learned, struct routing routing, enum routing_change change)
{
    struct route_counts *old_counts = routing.learned_counts;
    struct router *overlay = build_overlay(learned, routing.config);
    routing.learned = overlay;
    routing.learned_counts =
        overlay ? route_counts_create(overlay, forwarder_worker_count(learned->forwarder)) : NULL;
    if (!routing.learned_counts) {
        router_free(overlay);
        return false;
    }
    forwarder_set_routing(learned->forwarder, &routing, change);

    size_t index = 0;
    LIST_EACH (link, &learned->routes) {
        struct learned_route *route = route_of(link);
        if (!table_of(route, routing.config)) {
            forget(learned, route);
            continue;
        }
        if (route->index != SIZE_MAX)
            route_counts_carry(routing.learned_counts, index,
                               route_counts_total(old_counts, route->index));
        route->index = index++;
    }
    route_counts_free(old_counts);
    learned->retired = learned->overlay;
    learned->overlay = overlay;
    learned->has_gained = learned->has_lost = false;
    return true;
}

static void free_retired(struct learned *learned)
{
    router_free(learned->retired);
    learned->retired = NULL;
}

void learned_publish(struct learned *learned)
{
    free_retired(learned);
    if (learned->has_gained || learned->has_lost)
        switch_to(learned, *forwarder_routing(learned->forwarder),
                  learned->has_lost ? ROUTING_UNLEARNED : ROUTING_LEARNED);
}

bool learned_carry_over(struct learned *learned, const struct config *config,
                        struct route_counts *counts)
{
    struct routing routing = *forwarder_routing(learned->forwarder);
    routing.config = config;
    routing.counts = counts;
    free_retired(learned);
    return switch_to(learned, routing, ROUTING_RELOADED);
}

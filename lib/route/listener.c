#include "route/listener.h"

#include "route/table.h"

struct route_query route_listener_query(const struct route_listener *listener,
                                        const struct ip_address *client, struct guid *key)
{
    static_assert(sizeof *client == sizeof *key, "an address fills a conversation id");
    memcpy(key, client, sizeof *key);
    return (struct route_query){
        .service = listener->service,
        .service_length = (uint16_t)strlen(listener->service),
        .broker_instance = &listener->broker_instance,
        .conversation = key,
        .already_asked = true,
        .passthrough = true,
    };
}

const struct route *route_choice_next(const struct route_choice *choice,
                                      const struct route *previous)
{
    const struct route *route = previous ? previous->next : choice->routes;
    while (route && (route->expires <= choice->now || route->kind != ROUTE_NETWORK ||
                     !route->mirror_address != !choice->decision.mirror_address))
        route = route->next;
    return route;
}

static bool lead_alike(const struct route *a, const struct route *b)
{
    return (a->address == b->address && a->mirror_address == b->mirror_address) ||
           (a->address == b->mirror_address && a->mirror_address == b->address);
}

/* Step 3 picks by client. Databases on one mirrored pair would fail over apart. */
static bool could_pick_elsewhere(const struct route_service *service,
                                 const struct route_choice *choice)
{
    const struct route *chosen = choice->decision.route;
    bool has_others = false;
    bool is_one_address = !chosen->mirror_address;
    for (const struct route_instance *instance = service->lists->instances; instance;
         instance = instance->next) {
        for (const struct route *route = instance->routes; route; route = route->next) {
            if (route->expires <= choice->now)
                continue;
            has_others |= instance->routes != choice->routes;
            is_one_address &= lead_alike(route, chosen);
        }
    }
    return has_others && !is_one_address;
}

static const char *judge_routes(const struct route_service *service, struct route_choice *choice)
{
    const struct route *chosen = choice->decision.route;
    if (choice->decision.step == 3 && could_pick_elsewhere(service, choice))
        return "its service has routes to several broker instances; name one in broker_instance";

    unsigned others = 0;
    unsigned sql_servers = 0;
    unsigned count = 0;
    for (const struct route *route = NULL; (route = route_choice_next(choice, route)); count++) {
        others += !lead_alike(route, chosen);
        sql_servers += route->address->is_sql_server;
    }
    if (others > 0 && guid_is_none(&chosen->broker_instance))
        return "its service has routes to several addresses, which may be different databases; "
               "give the routes a broker_instance";
    choice->follows_role = chosen->mirror_address || (others > 0 && sql_servers > 0);
    if (!chosen->mirror_address && sql_servers > 0 && sql_servers < count)
        return "only some of its routes lead to a <sql_server>; a replica set needs one for each";
    return NULL;
}

static const char *judge_decision(const struct route_decision *decision)
{
    if (decision->step > 3)
        return "no route in msdb names its service (and its broker instance, or none)";
    if (!decision->route || decision->route->kind != ROUTE_NETWORK)
        return "its route is LOCAL, and a connection needs a network address";
    if (decision->reason == ROUTE_FORWARDING_DISABLED)
        return "message_forwarding is disabled on <endpoint>";
    if (decision->outcome != ROUTE_FORWARD)
        return "its route leads to this instance's own <endpoint>";
    return NULL;
}

bool route_listener_choose(const struct router *router, const struct route_context *context,
                           const struct route_listener *listener, const struct ip_address *client,
                           struct route_choice *choice)
{
    struct guid key;
    struct route_query query = route_listener_query(listener, client, &key);
    *choice = (struct route_choice){.now = context->now};
    route_decide(router, context, &query, &choice->decision, 1);
    choice->fault = judge_decision(&choice->decision);
    if (choice->fault)
        return false;

    const struct guid *instance = &choice->decision.route->broker_instance;
    const struct route_service *service =
        table_find_service(router, ROUTE_MSDB_ID, query.service, query.service_length,
                           table_hash_name(query.service, query.service_length, &router->secret));
    choice->routes = guid_is_none(instance)
                         ? service->lists->routes
                         : table_find_instance(router, service, instance)->routes;
    choice->fault = judge_routes(service, choice);
    return !choice->fault;
}

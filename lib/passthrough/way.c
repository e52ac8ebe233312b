/* What flows remember of their listener, route and next hop, and whether that still holds. */
#include "passthrough/internal.h"

static void describe(struct passthrough *pass, struct way *way,
                     const struct config_listener *listener, const struct route_choice *choice,
                     const struct route *route, const struct route_address *hop)
{
    way->drained_at = 0;
    way->route_count = &pass->route_counts[route->index];
    way->follows_role = choice->follows_role;
    way->expires = route->expires;
    way->hop_hash = hop->hash;
    way->route_instance = route->broker_instance;
    way->listener_instance = listener->key.broker_instance;
    memccpy(way->host, hop->host, '\0', sizeof way->host - 1);
    memccpy(way->route, route->name, '\0', sizeof way->route - 1);
}

/* In a replica set the principal's route need not be the one that the decision picked. */
static const struct route *route_to(const struct route_choice *choice,
                                    const struct route_address *hop)
{
    const struct route *chosen = choice->decision.route;
    if (chosen->address == hop || chosen->mirror_address == hop)
        return chosen;
    for (const struct route *route = NULL; (route = route_choice_next(choice, route));)
        if (route->address == hop || route->mirror_address == hop)
            return route;
    return chosen;
}

struct way *way_join(struct passthrough *pass, const struct config_listener *listener,
                     const struct route_choice *choice, const struct route_address *hop,
                     const struct ip_address *server)
{
    struct flow_key key = {*server, listener->address.address, htons(hop->endpoint.port),
                           htons(listener->address.port)};
    struct way *way = set_find(&pass->ways, &key) ?: set_add(&pass->ways, &key);
    if (!way)
        return NULL;
    describe(pass, way, listener, choice, route_to(choice, hop), hop);
    way->flow_count++;
    return way;
}

void way_leave(struct passthrough *pass, struct way *way)
{
    if (way && --way->flow_count == 0)
        set_remove(&pass->ways, way);
}

/* By name or by address, so that spelling a next hop another way breaks nothing. */
static bool leads_to(const struct passthrough *pass, const struct way *way,
                     const struct route_address *hop)
{
    struct ip_endpoint server = flow_remote(&way->member.entry.key);
    return hop && (hop->hash == way->hop_hash ||
                   (hop->endpoint.port == server.port &&
                    target_has_address(target_find(pass, hop->hash), &server.address)));
}

void way_judge(struct passthrough *pass, struct way *way)
{
    const struct config *config = pass->config;
    struct ip_endpoint address = flow_local(&way->member.entry.key);
    const struct config_listener *listener = config_find_listener(config, &address);
    struct route_choice choice;
    if (listener && route_listener_choose(config->router, &pass->route_context, &listener->key,
                                          &(struct ip_address){{0}}, &choice)) {
        for (const struct route *route = NULL; (route = route_choice_next(&choice, route));) {
            const struct route_address *hop =
                leads_to(pass, way, route->address) ? route->address : route->mirror_address;
            if (leads_to(pass, way, hop)) {
                describe(pass, way, listener, &choice, route, hop);
                return;
            }
        }
    }
    way->expires = ROUTE_NEVER_EXPIRES;
    way->route_count = NULL;
    if (way->drained_at == 0)
        way->drained_at = pass_now(pass) + (uint64_t)config->passthrough.drain_seconds * MS_PER_S;
}

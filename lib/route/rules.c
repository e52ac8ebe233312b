#include "route/rules.h"

#include "route/address.h"
#include "route/table.h"
#include "route/trace.h"

enum {
    /* Many services may fall back on one long list, so a rehearsal must not read all of it. */
    MAX_REHEARSED_ROUTES = 64,
};

/* Best first. */
enum route_class {
    CLASS_MIRRORED,
    CLASS_LOCAL,
    CLASS_NETWORK,
    CLASS_TRANSPORT,
};

/* One message on its way through one table. */
struct walk {
    const struct router *router;
    const struct route_context *context;
    const struct route_trace *trace;
    struct route_query query; /* step 3 puts its pick here */
    uint64_t name_hash;
    const struct route_table *table;
    const struct route_service *service; /* in that table; may be NULL */

    const struct route_database *located;
    struct route_parsed_address *transport;

    struct rules_reliance reliance;
    bool is_rehearsal;
    bool weighed_health;
    unsigned routes_read;
};

/*
 * Rendezvous hashing: the candidate with the highest score wins. Every host and version must score
 * alike, so the seed is fixed.
 */
static uint64_t score(const struct walk *walk, const void *candidate)
{
    struct guid pair[2] = {*walk->query.conversation};
    memcpy(&pair[1], candidate, sizeof pair[1]);
    return XXH3_64bits(pair, sizeof pair);
}

static uint64_t score_route(const struct walk *walk, const struct route *route)
{
    uint64_t hashes[2] = {route->address->hash,
                          route->mirror_address ? route->mirror_address->hash : 0};
    return score(walk, hashes);
}

static bool has_given_up(const struct walk *walk)
{
    return walk->is_rehearsal && walk->reliance.on_message;
}

static bool is_live(struct walk *walk, const struct route *route)
{
    if (++walk->routes_read > MAX_REHEARSED_ROUTES)
        walk->reliance.on_message = true;
    if (walk->context->now >= route->expires) {
        walk->reliance.start = MAX(walk->reliance.start, route->expires);
        return false;
    }
    walk->reliance.end = MIN(walk->reliance.end, route->expires);
    return true;
}

/* The list, if any of its routes is live. */
static const struct route *if_live(struct walk *walk, const struct route *routes)
{
    for (const struct route *route = routes; route && !has_given_up(walk); route = route->next)
        if (is_live(walk, route))
            return routes;
    return NULL;
}

static bool names_instance(const struct walk *walk)
{
    return !guid_is_none(walk->query.broker_instance);
}

static bool is_routed(struct walk *walk, const struct route_instance *instance)
{
    return if_live(walk, instance->routes);
}

static bool is_hosted(struct walk *walk UNUSED, const struct route_instance *instance)
{
    return instance->host_id;
}

static const struct route_instance *
pick_instance(struct walk *walk, const struct route_service *service,
              bool (*qualifies)(struct walk *, const struct route_instance *))
{
    const struct route_instance *best = NULL;
    uint64_t best_score = 0;
    walk->reliance.on_message |= service->has_more_instances;
    for (const struct route_instance *instance = service->lists->instances;
         instance && !has_given_up(walk); instance = instance->next) {
        uint64_t points = score(walk, &instance->guid);
        if (points >= best_score && qualifies(walk, instance)) {
            best = instance;
            best_score = points;
        }
    }
    return best;
}

static const struct route_service *find_service(const struct walk *walk, uint16_t table_id)
{
    return table_find_service(walk->router, table_id, walk->query.service,
                              walk->query.service_length, walk->name_hash);
}

/* NULL unless some database here has the service. */
static const struct route_service *find_hosted_service(struct walk *walk)
{
    if (!walk->router->has_hosted_services)
        return NULL;
    walk->reliance.on_locate = true;
    const struct route_service *service = walk->table->database.id == ROUTE_MSDB_ID
                                              ? walk->service
                                              : find_service(walk, ROUTE_MSDB_ID);
    return service && service->is_hosted ? service : NULL;
}

static const struct route_database *host_of(const struct walk *walk,
                                            const struct route_instance *instance)
{
    return instance ? router_database_by_id(walk->router, instance->host_id) : NULL;
}

/* A route that names a broker instance has matched at step 1 or 3, so the query names it too. */
static const struct route_database *locate(struct walk *walk)
{
    const struct route_service *service = find_hosted_service(walk);
    const struct route_database *origin = walk->query.origin;
    if (!service)
        return NULL;
    if (names_instance(walk))
        return host_of(walk,
                       table_find_instance(walk->router, service, walk->query.broker_instance));
    if (origin &&
        host_of(walk, table_find_instance(walk->router, service, &origin->broker_instance)))
        return origin;
    return host_of(walk, pick_instance(walk, service, is_hosted));
}

/* Only an IP address can be permitted: a name could be made to resolve to anything. */
static enum route_verdict judge_transport(struct walk *walk)
{
    struct route_parsed_address *parsed = walk->transport;
    walk->reliance.on_message = true;
    if (route_address_read(walk->query.service, walk->query.service_length, parsed) ||
        parsed->length == walk->query.service_length)
        return ROUTE_LOST_NO_TRANSPORT_ADDRESS;
    const struct ip_address *address = &parsed->address.endpoint.address;
    if (ip_is_none(address) || !ip_prefix_list_contains(&walk->router->transport_allow, address))
        return ROUTE_LOST_TRANSPORT_NOT_ALLOWED;
    return ROUTE_CHOSEN;
}

/* ROUTE_CHOSEN if the route would do, were it the only one. */
static enum route_verdict judge_alone(struct walk *walk, const struct route *route)
{
    if (!is_live(walk, route))
        return ROUTE_LOST_EXPIRED;
    if (route->kind == ROUTE_LOCAL) {
        walk->located = locate(walk);
        return walk->located ? ROUTE_CHOSEN : ROUTE_LOST_NOT_LOCATED;
    }
    return route->kind == ROUTE_TRANSPORT ? judge_transport(walk) : ROUTE_CHOSEN;
}

static enum route_class class_of(const struct route *route)
{
    if (route->kind == ROUTE_NETWORK)
        return route->mirror_address ? CLASS_MIRRORED : CLASS_NETWORK;
    return route->kind == ROUTE_LOCAL ? CLASS_LOCAL : CLASS_TRANSPORT;
}

static bool is_down(const struct route_context *context, const struct route *route)
{
    return context->is_down(context->owner, route->address) &&
           (!route->mirror_address || context->is_down(context->owner, route->mirror_address));
}

static bool is_replica(const struct route *route)
{
    return !guid_is_none(&route->broker_instance) && route->address->is_sql_server;
}

/* ROUTE_CHOSEN if the route beats its rival. The order is total, so file order plays no part. */
static enum route_verdict judge_against(struct walk *walk, const struct route *route,
                                        const struct route *rival)
{
    if (class_of(route) != class_of(rival))
        return class_of(route) < class_of(rival) ? ROUTE_CHOSEN : ROUTE_LOST_LOWER_CLASS;
    if (route->address == rival->address && route->mirror_address == rival->mirror_address)
        return strcmp(route->name, rival->name) <= 0 ? ROUTE_CHOSEN : ROUTE_LOST_DUPLICATE;

    walk->reliance.on_message = true;
    if (walk->context->is_down && names_instance(walk)) {
        walk->weighed_health = true;
        bool down = is_down(walk->context, route);
        if (down != is_down(walk->context, rival))
            return down ? ROUTE_LOST_DOWN : ROUTE_CHOSEN;
    }
    if (score_route(walk, route) > score_route(walk, rival))
        return ROUTE_CHOSEN;
    return is_replica(route) && is_replica(rival) ? ROUTE_LOST_REPLICA : ROUTE_LOST_PICK;
}

static enum route_verdict judge(struct walk *walk, const struct route *route,
                                const struct route *rival)
{
    enum route_verdict verdict = judge_alone(walk, route);
    return verdict == ROUTE_CHOSEN && rival ? judge_against(walk, route, rival) : verdict;
}

/* Notes the best of the routes, if any will do, and where it leads. */
static void choose(struct walk *walk, const struct route *routes, struct route_decision *decision)
{
    const struct route *best = NULL;
    for (const struct route *route = routes; route && !has_given_up(walk); route = route->next)
        if (judge(walk, route, best) == ROUTE_CHOSEN)
            best = route;
    for (const struct route *route = routes; route && walk->trace; route = route->next)
        walk->trace->judged(walk->trace->owner, route, judge(walk, route, best));
    if (!best)
        return;

    decision->route = best;
    decision->has_alternatives = walk->weighed_health;
    decision->address = best->address;
    decision->mirror_address = best->mirror_address;
    if (best->kind == ROUTE_LOCAL)
        decision->database = walk->located;
    else if (best->kind == ROUTE_TRANSPORT)
        decision->transport = walk->transport->address.endpoint;
}

static bool is_reply_to_here(const struct walk *walk)
{
    return walk->query.from_target && !walk->query.origin &&
           router_find_database_by_instance(walk->router, walk->query.broker_instance);
}

/* Steps 1 to 3. */
static const struct route *match_by_name(struct walk *walk, struct route_decision *decision)
{
    const struct route_instance *instance;
    decision->step = 1;
    if (names_instance(walk) &&
        (instance =
             table_find_instance(walk->router, walk->service, walk->query.broker_instance)) &&
        is_routed(walk, instance))
        return instance->routes;

    decision->step = 2;
    if (if_live(walk, walk->service->lists->routes))
        return walk->service->lists->routes;

    decision->step = 3;
    if (names_instance(walk) || !(instance = pick_instance(walk, walk->service, is_routed)))
        return NULL;
    decision->broker_instance = walk->query.broker_instance = &instance->guid;
    return instance->routes;
}

/* Steps 1 to 3 again, among the routes that the configuration service has supplied. */
static const struct route *match_learned(struct walk *walk, struct route_decision *decision)
{
    const struct router *learned = walk->context->learned;
    walk->reliance.on_message = true;
    if (!learned)
        return NULL;
    const struct router *router = walk->router;
    const struct route_service *service = walk->service;
    walk->router = learned;
    walk->service = table_find_service(
        learned, walk->table->database.id, walk->query.service, walk->query.service_length,
        table_hash_name(walk->query.service, walk->query.service_length, &learned->secret));
    const struct route *routes = walk->service ? match_by_name(walk, decision) : NULL;
    walk->router = router;
    walk->service = service;
    return routes;
}

/* Sets the step. Steps 0, 6 and 7 have no routes. */
static const struct route *match(struct walk *walk, struct route_decision *decision)
{
    const struct route_service *configuration = walk->table->configuration_service;
    const struct route *routes;
    decision->step = 0;
    if (is_reply_to_here(walk))
        return NULL;
    if (walk->service && (routes = match_by_name(walk, decision)))
        return routes;

    if (configuration && if_live(walk, configuration->lists->routes)) {
        if ((routes = match_learned(walk, decision)))
            return routes;
        decision->step = 4;
        if (!walk->query.already_asked)
            return configuration->lists->routes;
    }

    decision->step = 5;
    if (if_live(walk, walk->table->wildcard->lists->routes))
        return walk->table->wildcard->lists->routes;

    decision->step =
        walk->query.origin && names_instance(walk) && find_hosted_service(walk) ? 6 : 7;
    return NULL;
}

static void trace_list(struct walk *walk, const struct route *routes, const struct route *matched,
                       enum route_verdict verdict)
{
    for (const struct route *route = routes; route && routes != matched; route = route->next)
        walk->trace->judged(walk->trace->owner, route,
                            is_live(walk, route) ? verdict : ROUTE_LOST_EXPIRED);
}

/* Reports the routes that were out of the running before any choice was made. */
static void trace_match(struct walk *walk, const struct route *matched, uint8_t step)
{
    walk->trace->matched(walk->trace->owner, &walk->table->database, step);
    if (walk->service) {
        for (const struct route_instance *instance = walk->service->lists->instances; instance;
             instance = instance->next) {
            enum route_verdict verdict = ROUTE_LOST_LATER_STEP;
            if (names_instance(walk) && !guid_equal(&instance->guid, walk->query.broker_instance))
                verdict = step == 3 ? ROUTE_LOST_INSTANCE_NOT_PICKED : ROUTE_LOST_OTHER_INSTANCE;
            trace_list(walk, instance->routes, matched, verdict);
        }
        trace_list(walk, walk->service->lists->routes, matched, ROUTE_LOST_LATER_STEP);
    }
    trace_list(walk, walk->table->wildcard->lists->routes, matched, ROUTE_LOST_LATER_STEP);
}

/* From here on the walk is that of the request for a route. */
static void turn_into_request(struct walk *walk)
{
    static const struct guid none;
    walk->service = walk->table->configuration_service;
    walk->query.service = walk->service->name;
    walk->query.service_length = walk->service->length;
    walk->query.broker_instance = &none;
    walk->name_hash =
        table_hash_name(walk->service->name, walk->service->length, &walk->router->secret);
}

static void find_way(struct walk *walk, struct route_decision *decision)
{
    uint16_t table_id = walk->query.origin ? walk->query.origin->id : ROUTE_MSDB_ID;
    walk->table = walk->router->tables[table_id];
    walk->service = find_service(walk, table_id);

    const struct route *routes = match(walk, decision);
    if (walk->trace)
        trace_match(walk, routes, decision->step);
    if (decision->step == 4)
        turn_into_request(walk);
    if (decision->step == 0 || decision->step == 6)
        decision->database = locate(walk);
    else
        choose(walk, routes, decision);
    if (decision->database)
        decision->address = decision->database->address;
}

/* The next hop of the chosen route, with whatever the router knows about it. */
static const struct route_address *next_hop(const struct walk *walk,
                                            const struct route_decision *decision)
{
    const struct route_address *transport = &walk->transport->address;
    return decision->address ?: table_find_address(walk->router, transport) ?: transport;
}

/* Why the message may not take its network route. */
static enum route_reason obstacle(const struct walk *walk, const struct route_decision *decision)
{
    const struct route_address *hop = next_hop(walk, decision);
    const struct route_address *mirror = decision->mirror_address;
    if (!walk->query.origin && !walk->router->is_forwarding)
        return ROUTE_FORWARDING_DISABLED;
    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Branch): choosing TRANSPORT fills it in */
    if (hop->is_own_endpoint && !mirror)
        return ROUTE_LOOP;
    if (walk->query.passthrough)
        return ROUTE_REASON_NONE;
    if (hop->is_sql_server || (mirror && mirror->is_sql_server))
        return ROUTE_WRONG_PROTOCOL;
    return walk->query.hops_left == 0 ? ROUTE_HOP_LIMIT : ROUTE_REASON_NONE;
}

static void decide_in_table(struct walk *walk, struct route_decision *decision)
{
    find_way(walk, decision);
    if (decision->step == 4) {
        decision->outcome = ROUTE_ASK;
    } else if (decision->database) {
        decision->outcome = ROUTE_DELIVER;
        decision->broker_instance = &decision->database->broker_instance;
    } else if (!decision->route) {
        decision->outcome = walk->query.origin ? ROUTE_DELAY : ROUTE_DROP;
        decision->reason = ROUTE_NO_ROUTE;
        decision->broker_instance = NULL;
    } else {
        decision->reason = (uint8_t)obstacle(walk, decision);
        decision->outcome = decision->reason ? ROUTE_DROP : ROUTE_FORWARD;
    }
}

static void decide(struct walk *walk, struct route_decision *decision)
{
    if (walk->query.time_to_live_ms == 0 && !walk->query.passthrough) {
        *decision = (struct route_decision){.outcome = ROUTE_DROP, .reason = ROUTE_EXPIRED};
        return;
    }
    struct route_parsed_address transport;
    walk->transport = &transport;
    *decision = (struct route_decision){0};
    decide_in_table(walk, decision);

    if (decision->reason == ROUTE_LOOP && walk->query.origin) {
        walk->query.origin = NULL;
        walk->reliance.on_message = true;
        *decision =
            (struct route_decision){.broker_instance = decision->broker_instance, .rerouted = true};
        decide_in_table(walk, decision);
    }
    walk->transport = NULL;
}

void rules_decide(const struct router *router, const struct route_context *context,
                  const struct route_query *query, uint64_t name_hash,
                  struct route_decision *decision)
{
    struct walk walk = {
        .router = router, .context = context, .query = *query, .name_hash = name_hash};
    decide(&walk, decision);
}

struct rules_reliance rules_rehearse(const struct router *router, int64_t now,
                                     const struct route_query *query, uint64_t name_hash,
                                     struct route_decision *decision)
{
    struct walk walk = {
        .router = router,
        .context = &(struct route_context){.now = now},
        .query = *query,
        .name_hash = name_hash,
        .reliance = {.start = INT64_MIN, .end = INT64_MAX},
        .is_rehearsal = true,
    };
    decide(&walk, decision);
    return walk.reliance;
}

void route_trace(const struct router *router, const struct route_context *context,
                 const struct route_query *query, const struct route_trace *trace,
                 struct route_decision *decision)
{
    struct walk walk = {
        .router = router,
        .context = context,
        .trace = trace,
        .query = *query,
        .name_hash = table_hash_name(query->service, query->service_length, &router->secret),
    };
    decide(&walk, decision);
}

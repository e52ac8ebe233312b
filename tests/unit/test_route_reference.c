/*
 * Compares the router with a reference that scans every route at every step, on seeded random
 * tables.
 */
#include <stdlib.h>
#include <xxhash.h>

#include "base/timestamp.h"
#include "route/builder.h"
#include "route/trace.h"
#include "route_fixture.h"
#include "seeded.h"

/* Services, instances, hosts and databases are small numbers, and 0 is none. */
enum {
    DATABASES = 3, /* 1 is msdb; database N has instance N, and msdb none */
    INSTANCES = 5,
    OWN_HOST = 1,
    SQL_HOST = 2,
    HOSTS = 6,
    CONFIGURATION = 1,
    ADDRESSED = 2, /* the service whose name is the address of host HOSTS */
    MAX_ROUTES = 24,
    BUILT_AT = 100,
};

static const char *const services[] = {
    NULL,
    ROUTE_CONFIGURATION_SERVICE,
    "tcp://10.0.0.6/S",
    "S",
    "//example.com/a/name/of/forty/bytes/0001",
    "//example.com/a/name/oF/forty/bytes/0001",
};

struct plain_route {
    unsigned table, service, instance, kind, host, mirror;
    int64_t expires;
};

static struct {
    struct plain_route routes[MAX_ROUTES];
    unsigned route_count;
    bool has[DATABASES + 1][ARRAY_SIZE(services)];
    bool is_forwarding;
    bool down[HOSTS + 1];
    int64_t now;
} world;

struct plain_message {
    unsigned service, instance, origin;
    struct guid guid, conversation;
    struct route_query query;
};

struct answer {
    unsigned outcome, reason, step, host, mirror, database, instance;
};

static struct seeded dice;

static unsigned below(size_t limit)
{
    return seeded_below(&dice, (uint32_t)limit);
}

static struct guid guid_of(unsigned number)
{
    struct guid guid = {{0}};
    memcpy(guid.bytes + 12, &number, sizeof number);
    return guid;
}

static struct line address_of(unsigned host)
{
    struct line line;
    snprintf(line.text, sizeof line.text, "tcp://10.0.0.%u", host);
    return line;
}

static unsigned host_of(const struct route_address *address)
{
    return address ? ntohl(ip_to_v4(&address->endpoint.address)) & 0xff : 0;
}

static uint64_t score(const struct plain_message *message, const void *candidate)
{
    uint8_t bytes[32];
    memcpy(mempcpy(bytes, &message->conversation, 16), candidate, 16);
    return XXH3_64bits(bytes, sizeof bytes);
}

static uint64_t hash_of(unsigned host)
{
    struct line address = address_of(host);
    const char *name = address.text + strlen("tcp://");
    return host ? XXH3_64bits_withSeed(name, strlen(name), 4022) : 0;
}

/* `set` has a bit for each candidate. */
static unsigned pick_instance(const struct plain_message *message, unsigned set)
{
    unsigned best = 0;
    for (unsigned i = 1; i <= INSTANCES; i++)
        if (set >> i & 1 &&
            (!best || score(message, guid_of(i).bytes) > score(message, guid_of(best).bytes)))
            best = i;
    return best;
}

static unsigned hosts_of(unsigned service)
{
    unsigned set = 0;
    for (unsigned i = 2; i <= DATABASES; i++)
        set |= (unsigned)world.has[i][service] << i;
    return set;
}

static unsigned locate(const struct plain_message *message)
{
    unsigned hosts = hosts_of(message->service);
    if (message->instance)
        return hosts >> message->instance & 1 ? message->instance : 0;
    return hosts >> message->origin & 1 ? message->origin : pick_instance(message, hosts);
}

/* A bit for each route. */
static unsigned find(const struct plain_message *message, unsigned service, unsigned instance)
{
    unsigned set = 0;
    for (unsigned i = 0; i < world.route_count; i++) {
        const struct plain_route *route = &world.routes[i];
        if (route->table == (message->origin ?: 1) && route->expires > world.now &&
            route->service == service && route->instance == instance)
            set |= 1U << i;
    }
    return set;
}

static unsigned match(struct plain_message *message, unsigned *routes)
{
    unsigned routed = 0;
    for (unsigned i = 1; i <= INSTANCES; i++)
        routed |= (unsigned)(find(message, message->service, i) != 0) << i;
    if (!message->origin && message->query.from_target && message->instance >= 2 &&
        message->instance <= DATABASES)
        return 0;
    if (message->instance && (*routes = find(message, message->service, message->instance)))
        return 1;
    if ((*routes = find(message, message->service, 0)))
        return 2;
    if (!message->instance && routed) {
        message->instance = pick_instance(message, routed);
        *routes = find(message, message->service, message->instance);
        return 3;
    }
    if (!message->query.already_asked && find(message, CONFIGURATION, 0))
        return 4;
    if ((*routes = find(message, 0, 0)))
        return 5;
    return message->origin && message->instance && hosts_of(message->service) ? 6 : 7;
}

static const struct plain_route *choose(const struct plain_message *message, unsigned routes,
                                        unsigned kind, bool mirrored)
{
    const struct plain_route *best = NULL;
    uint64_t best_score = 0;
    for (int skips_down = message->instance != 0; skips_down >= 0 && !best; skips_down--) {
        for (unsigned i = 0; i < world.route_count; i++) {
            const struct plain_route *route = &world.routes[i];
            bool down = world.down[route->host] && (!mirrored || world.down[route->mirror]);
            uint64_t points =
                score(message, (uint64_t[]){hash_of(route->host), hash_of(route->mirror)});
            if (routes >> i & 1 && route->kind == kind && (route->mirror != 0) == mirrored &&
                !(skips_down && down) && points >= best_score) {
                best = route;
                best_score = points;
            }
        }
    }
    return best;
}

static struct answer refuse(unsigned outcome, unsigned reason, unsigned step)
{
    return (struct answer){.outcome = outcome, .reason = reason, .step = step};
}

static struct answer answer_in_table(struct plain_message *message)
{
    static const struct plain_route transport = {.host = HOSTS};
    unsigned routes = 0;
    unsigned step = match(message, &routes);
    if (step == 4)
        return refuse(ROUTE_ASK, 0, step);

    const struct plain_route *route = choose(message, routes, ROUTE_NETWORK, true);
    unsigned database = locate(message);
    if (!route && database &&
        (step == 0 || step == 6 || choose(message, routes, ROUTE_LOCAL, false)))
        return (struct answer){ROUTE_DELIVER, 0, step, 100 + database, 0, database, database};
    route = route ?: choose(message, routes, ROUTE_NETWORK, false);
    if (!route && message->service == ADDRESSED && choose(message, routes, ROUTE_TRANSPORT, false))
        route = &transport;

    if (!route)
        return refuse(message->origin ? ROUTE_DELAY : ROUTE_DROP, ROUTE_NO_ROUTE, step);
    if (!message->origin && !world.is_forwarding)
        return refuse(ROUTE_DROP, ROUTE_FORWARDING_DISABLED, step);
    if (route->host == OWN_HOST && !route->mirror)
        return refuse(ROUTE_DROP, ROUTE_LOOP, step);
    if (route->host == SQL_HOST || route->mirror == SQL_HOST)
        return refuse(ROUTE_DROP, ROUTE_WRONG_PROTOCOL, step);
    if (message->query.hops_left == 0)
        return refuse(ROUTE_DROP, ROUTE_HOP_LIMIT, step);
    return (struct answer){ROUTE_FORWARD,    0, step, route->host, route->mirror, 0,
                           message->instance};
}

static struct answer reference(struct plain_message message)
{
    if (message.query.time_to_live_ms == 0)
        return refuse(ROUTE_DROP, ROUTE_EXPIRED, 0);
    struct answer answer = answer_in_table(&message);
    if (answer.reason != ROUTE_LOOP || !message.origin)
        return answer;
    message.origin = 0;
    return answer_in_table(&message);
}

static struct answer answer_of(const struct route_query *query, const struct route_decision *made)
{
    struct answer answer = refuse(made->outcome, made->reason, made->step);
    struct route_transport_address room;
    if (made->outcome == ROUTE_FORWARD || made->outcome == ROUTE_DELIVER) {
        answer.host = host_of(route_decision_address(made, &room));
        answer.mirror = host_of(made->mirror_address);
        answer.database = made->database ? made->database->id : 0;
        answer.instance = (made->broker_instance ?: query->broker_instance)->bytes[12];
    }
    return answer;
}

static struct plain_route random_route(void)
{
    struct plain_route route = {
        .table = below(2) ? 1 : 1 + below(DATABASES),
        .service = below(4) ? below(ARRAY_SIZE(services)) : 0,
        .kind = below(3) ? ROUTE_NETWORK : ROUTE_LOCAL,
        .expires = below(4) ? ROUTE_NEVER_EXPIRES : BUILT_AT - 2 + below(5),
    };
    if (route.service > CONFIGURATION && below(2))
        route.instance = 1 + below(INSTANCES - 1);
    if (!route.service && !below(4))
        route.kind = ROUTE_TRANSPORT;
    if (route.kind == ROUTE_NETWORK)
        route.host = 1 + below(HOSTS);
    if (route.host && route.service && !below(5))
        route.mirror = 1 + (route.host + below(HOSTS - 1)) % HOSTS;
    return route;
}

static void add_route(struct router *router, const struct plain_route *route, const char *service)
{
    char name[32];
    snprintf(name, sizeof name, "%zu", router_route_count(router));
    struct guid guid = guid_of(route->instance);
    struct guid_text instance = guid_format(&guid);
    struct timestamp_text lifetime = timestamp_format(route->expires);
    struct line address = address_of(route->host);
    struct line mirror = address_of(route->mirror);
    const char *addresses[] = {address.text, "LOCAL", "TRANSPORT"};
    struct route_definition definition = {
        .name = name,
        .service = service,
        .broker_instance = route->instance ? instance.text : NULL,
        .lifetime = route->expires != ROUTE_NEVER_EXPIRES ? lifetime.text : NULL,
        .address = addresses[route->kind],
        .mirror_address = route->mirror ? mirror.text : NULL,
        .file = "random",
    };
    struct error error;
    if (!router_add_route(router, router_database_by_id(router, (uint16_t)route->table),
                          &definition, &error))
        fail_msg("%s", error.text);
}

static void add_databases(struct router *router)
{
    struct error error;
    bool has_services = below(4);
    for (unsigned id = 2; id <= DATABASES; id++) {
        struct guid guid = guid_of(id);
        struct guid_text instance = guid_format(&guid);
        struct line address = address_of(100 + id);
        struct route_database_definition definition = {
            instance.text, instance.text, address.text, {0}};
        const struct route_database *database = router_add_database(router, &definition, &error);
        for (size_t i = 1; i < ARRAY_SIZE(services); i++)
            if ((world.has[id][i] = has_services && !below(3)))
                assert_true(router_add_service(router, database, services[i], &error));
    }
}

static struct router *finish(struct router *router, bool is_forwarding)
{
    struct error error;
    struct ip_prefix everything;
    struct route_policy policy = {
        {{{ip_from_v4(htonl(0x0a000000 + OWN_HOST)), 4022}}}, {&everything, 1}, is_forwarding};
    assert_true(ip_prefix_parse("10.0.0.0/8", &everything));
    assert_true(router_add_sql_server(router, address_of(SQL_HOST).text, &error));
    assert_true(router_finish(router, &policy, BUILT_AT, &error));
    return router;
}

static struct router *random_world(void)
{
    struct router *router = router_create(&(struct error){""});
    add_databases(router);
    world.is_forwarding = below(8);
    world.route_count = below(MAX_ROUTES + 1);
    for (unsigned i = 0; i < world.route_count; i++) {
        world.routes[i] = random_route();
        add_route(router, &world.routes[i], services[world.routes[i].service]);
    }
    for (unsigned host = 1; host <= HOSTS; host++)
        world.down[host] = !below(3);
    world.now = below(2) ? BUILT_AT : BUILT_AT - 3 + below(7);
    return finish(router, world.is_forwarding);
}

static void random_message(const struct router *router, struct plain_message *message)
{
    message->service = 1 + below(ARRAY_SIZE(services) - 1);
    message->instance = below(3) ? 1 + below(INSTANCES) : 0;
    message->origin = below(2) ? 1 + below(DATABASES) : 0;
    message->guid = guid_of(message->instance);
    message->conversation = guid_of(below(1000));
    message->query = (struct route_query){
        .service = services[message->service],
        .service_length = (uint16_t)strlen(services[message->service]),
        .broker_instance = &message->guid,
        .conversation = &message->conversation,
        .origin = router_database_by_id(router, (uint16_t)message->origin),
        .time_to_live_ms = below(30),
        .hops_left = (uint8_t)below(30),
    };
    message->query.from_target = !below(4);
    message->query.already_asked = below(2);
}

static bool is_down(void *owner UNUSED, const struct route_address *address)
{
    return world.down[host_of(address)];
}

static void on_matched(void *chosen, const struct route_database *table UNUSED, uint8_t step UNUSED)
{
    *(const struct route **)chosen = NULL;
}

static void on_judged(void *owner, const struct route *route, enum route_verdict verdict)
{
    const struct route **chosen = owner;
    if (verdict == ROUTE_CHOSEN) {
        assert_null(*chosen);
        *chosen = route;
    }
}

static void random_tables_agree_with_the_reference(void **state UNUSED)
{
    unsigned steps[8] = {0};
    dice = seeded_from(1);
    for (int round = 0; round < 1500; round++) {
        struct router *router = random_world();
        struct route_context context = {.now = world.now, .is_down = is_down};
        struct plain_message messages[ROUTE_MAX_BATCH];
        struct route_query queries[ROUTE_MAX_BATCH];
        struct route_decision decisions[ROUTE_MAX_BATCH];
        for (int i = 0; i < ROUTE_MAX_BATCH; i++) {
            random_message(router, &messages[i]);
            queries[i] = messages[i].query;
        }
        memset(decisions, 0x55, sizeof decisions);
        route_decide(router, &context, queries, decisions, ROUTE_MAX_BATCH);

        for (int i = 0; i < ROUTE_MAX_BATCH; i++) {
            const struct route *chosen = NULL;
            struct route_decision traced;
            route_trace(router, &context, &queries[i],
                        &(struct route_trace){on_matched, on_judged, &chosen}, &traced);
            struct answer answers[] = {reference(messages[i]),
                                       answer_of(&queries[i], &decisions[i]),
                                       answer_of(&queries[i], &traced)};
            assert_memory_equal(&answers[0], &answers[1], sizeof answers[0]);
            assert_memory_equal(&answers[0], &answers[2], sizeof answers[0]);
            assert_ptr_equal(decisions[i].route, chosen);
            steps[answers[0].step]++;
        }
        router_free(router);
    }
    for (size_t step = 0; step < ARRAY_SIZE(steps); step++)
        assert_true(steps[step] > 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_tables_agree_with_the_reference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Tables large enough that hashes collide: every answer is still right, and memory is bounded. */
#include "route/builder.h"
#include "route_fixture.h"

enum {
    COUNT = 100000,
};

struct key {
    char service[257];
    struct guid instance;
};

/* Distinct numbers give distinct keys. */
typedef struct key key_maker(uint32_t number);

static struct key one_instance_each(uint32_t number)
{
    struct key key = {.instance = {{1}}};
    snprintf(key.service, sizeof key.service, "//example.com/%013u/forty/bytes/", number);
    return key;
}

static struct key one_service(uint32_t number)
{
    struct key key = {"S", {{1}}};
    memcpy(key.instance.bytes + 1 + number % 12, &number, sizeof number);
    key.instance.bytes[0] += (uint8_t)(number % 12);
    return key;
}

/* Names of one length differ in just three bytes, which stand anywhere. */
static struct key any_length(uint32_t number)
{
    struct key key = {.instance = {{1}}};
    uint32_t length = 3 + number / 2 % 254;
    uint32_t rest = number / 2 / 254 * 2 + number % 2;
    memset(key.service, '-', length);
    char *place = key.service + number / 2 / 254 % 7 * (length - 3) / 6;
    for (int i = 0; i < 3; i++, rest /= 26)
        place[i] = (char)('a' + rest % 26);
    return key;
}

/* Route N has key 2N, and the last is the wildcard. */
static struct router *build(key_maker *make_key)
{
    struct error error;
    struct router *router = router_create(&error);
    for (uint32_t i = 0; i <= COUNT; i++) {
        char name[16];
        snprintf(name, sizeof name, "route%u", i);
        struct key key = make_key(2 * i);
        struct guid_text instance = guid_format(&key.instance);
        struct route_definition definition = {
            .name = name,
            .service = i < COUNT ? key.service : NULL,
            .broker_instance = i < COUNT ? instance.text : NULL,
            .address = "tcp://hop",
            .file = "large",
        };
        assert_true(router_add_route(router, router_database_by_id(router, ROUTE_MSDB_ID),
                                     &definition, &error));
    }
    assert_true(router_finish(router, &(struct route_policy){.is_forwarding = true}, 0, &error));
    return router;
}

/* Returns the bytes of memory for each route. */
static size_t check_every_key(key_maker *make_key)
{
    struct router *router = build(make_key);
    for (uint32_t first = 0; first < 2 * COUNT; first += ROUTE_MAX_BATCH) {
        struct key keys[ROUTE_MAX_BATCH];
        struct route_query queries[ROUTE_MAX_BATCH];
        struct route_decision decisions[ROUTE_MAX_BATCH];
        for (uint32_t i = 0; i < ROUTE_MAX_BATCH; i++) {
            keys[i] = make_key(first + i);
            queries[i] = (struct route_query){
                .service = keys[i].service,
                .service_length = (uint16_t)strlen(keys[i].service),
                .broker_instance = &keys[i].instance,
                .conversation = &keys[i].instance,
                .time_to_live_ms = 1,
                .hops_left = 1,
            };
        }
        route_decide(router, &(struct route_context){0}, queries, decisions, ROUTE_MAX_BATCH);
        for (uint32_t i = 0; i < ROUTE_MAX_BATCH; i++)
            assert_ptr_equal(decisions[i].route,
                             router_route(router, i % 2 ? COUNT : (first + i) / 2));
    }
    size_t size = router_size(router);
    router_free(router);
    return size / COUNT;
}

static void many_services_take_under_400_bytes_each(void **state UNUSED)
{
    assert_in_range(check_every_key(one_instance_each), 100, 399);
}

static void many_instances_of_one_service(void **state UNUSED)
{
    assert_in_range(check_every_key(one_service), 100, 399);
}

static void names_of_every_length_are_compared_in_full(void **state UNUSED)
{
    check_every_key(any_length);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_services_take_under_400_bytes_each),
        cmocka_unit_test(many_instances_of_one_service),
        cmocka_unit_test(names_of_every_length_are_compared_in_full),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The seven examples of docs/routing.md, as they stand in config/. */
#include <stdlib.h>

#include "route_fixture.h"

static struct config *config;

/* Loads an example, after changing `from` to `to` if those are given. */
static void load_changed(const char *name, const char *from, const char *to)
{
    char text[4096] = "";
    char changed[8192];
    snprintf(changed, sizeof changed, "%s/example-%s.xml", SHUNT_CONFIG_DIR, name);
    FILE *file = fopen(changed, "r");
    assert_non_null(file);
    assert_in_range(fread(text, 1, sizeof text - 1, file), 1, sizeof text - 2);
    fclose(file);

    const char *found = strstr(text, from);
    assert_non_null(found);
    snprintf(changed, sizeof changed, "%.*s%s%s", (int)(found - text), text, to,
             found + strlen(from));
    struct error error;
    config_free(config);
    if (!(config = load_text(changed, &error)))
        fail_msg("%s", error.text);
}

static void load(const char *name)
{
    load_changed(name, "", "");
}

static void load_without_forwarding(const char *name)
{
    load_changed(name, "message_forwarding=\"enabled\"", "message_forwarding=\"disabled\"");
}

static void expect_defaults(void)
{
    EXPECT(config, "5 deliver App", "Here");
    EXPECT(config, "5 deliver App", "Here", .from = "App");
    EXPECT(config, "5 drop no_route", "Other");
    EXPECT(config, "5 delay no_route", "Other", .from = "App");
}

static void example_1_defaults(void **state UNUSED)
{
    load("1-default");
    expect_defaults();
}

static void example_2_one_service(void **state UNUSED)
{
    load("2-one-service");
    expect_defaults();
    EXPECT(config, "2 forward host2", "OrderParts", .from = "App");
    EXPECT(config, "5 drop no_route", "OrderParts");
}

static void example_3_mirror(void **state UNUSED)
{
    load("3-mirror");
    expect_defaults();
    EXPECT(config, "2 forward partner1+partner2", "OrderParts", .from = "App");
}

static void example_4_gateway(void **state UNUSED)
{
    load("4-gateway");
    EXPECT(config, "5 deliver App", "Here", .from = "App");
    EXPECT(config, "5 forward gateway", "Other", .from = "App");
    EXPECT(config, "5 deliver App", "Here");
    EXPECT(config, "5 drop no_route", "Other");
}

static void example_5_load_balancing(void **state UNUSED)
{
    load("5-load-balancing");
    expect_defaults();
    EXPECT(config, "1 forward server1", "Balanced", GUID_A, .from = "App");

    unsigned on_a = 0;
    for (uint32_t id = 0; id < 1000; id++) {
        struct line first = summary(DECIDE(config, "Balanced", .from = "App", .conversation = id));
        if (strcmp(first.text, "3 forward server1 @aaaa") == 0)
            on_a++;
        else
            assert_string_equal(first.text, "3 forward server2 @bbbb");
        if (id % 100 == 0)
            load("5-load-balancing");
        EXPECT(config, first.text, "Balanced", .from = "App", .conversation = id);
    }
    assert_in_range(on_a, 440, 560);
}

static void example_6_forward_one_service(void **state UNUSED)
{
    load("6-forward-one-service");
    expect_defaults();
    EXPECT(config, "2 forward elsewhere", "Elsewhere");
    EXPECT(config, "5 delay no_route", "Elsewhere", .from = "App");

    load_changed("6-forward-one-service", "<service ", "<service name='Elsewhere'/><service ");
    EXPECT(config, "2 forward elsewhere", "Elsewhere");
    EXPECT(config, "5 deliver App", "Elsewhere", .from = "App");

    load_without_forwarding("6-forward-one-service");
    expect_defaults();
    EXPECT(config, "2 drop forwarding_disabled", "Elsewhere");
}

static void example_7_forward_everything(void **state UNUSED)
{
    load("7-forward-everything");
    EXPECT(config, "5 deliver App", "Here");
    EXPECT(config, "5 forward gateway", "Other");
    EXPECT(config, "5 delay no_route", "Other", .from = "App");

    load_without_forwarding("7-forward-everything");
    EXPECT(config, "5 deliver App", "Here");
    EXPECT(config, "5 drop forwarding_disabled", "Other");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(example_1_defaults),
        cmocka_unit_test(example_2_one_service),
        cmocka_unit_test(example_3_mirror),
        cmocka_unit_test(example_4_gateway),
        cmocka_unit_test(example_5_load_balancing),
        cmocka_unit_test(example_6_forward_one_service),
        cmocka_unit_test(example_7_forward_everything),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    config_free(config);
    return failures;
}

/* The numbers by which waiting messages know their databases across reloads. */
#include "relay/origin.h"
#include "route_fixture.h"

static uint16_t enter(struct origins *origins, const struct config *config, const char *name)
{
    return origins_enter(origins, router_find_database(config->router, name, strlen(name)));
}

static void a_number_follows_its_database_and_rests_when_that_goes(void **state UNUSED)
{
    static struct origins origins;
    struct error error;
    struct config *old =
        load_text("<shunt version='1'><database name='A'/><database name='B'/></shunt>", &error);
    struct config *fresh =
        load_text("<shunt version='1'><database name='b'/><database name='C'/></shunt>", &error);
    uint16_t a = enter(&origins, old, "A");
    uint16_t b = enter(&origins, old, "B");
    assert_int_not_equal(a, b);
    assert_null(origins_database(&origins, ORIGIN_OUTSIDE));

    origins_carry_over(&origins, fresh->router);
    config_free(old);
    assert_int_equal(enter(&origins, fresh, "B"), b);
    assert_string_equal(origins_database(&origins, b)->name, "b");
    assert_int_not_equal(enter(&origins, fresh, "C"), b);
    assert_null(origins_database(&origins, a));

    origins.last_given = ORIGIN_MAX;
    assert_int_equal(enter(&origins, fresh, "msdb"), a);
    config_free(fresh);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_number_follows_its_database_and_rests_when_that_goes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

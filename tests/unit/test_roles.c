/* Who is elected principal, who the partners are, and a worker's copy of the outcome. */
#include "role/election.h"
#include "role/principals.h"
#include "route_fixture.h"

enum {
    NOBODY = ELECTION_NOBODY,
    FRESH = 100,
};

/* clang-format off */
#define SAYS(kind, epoch) {CLAIM_##kind, epoch, .heard_at = 200, .since = 150}

static void each_rule_of_the_election_holds(void **state UNUSED)
{
    static const struct {
        const char *rule;
        struct claim claims[3];
        int before;
        struct election after;
    } cases[] = {
        {"nobody has answered", {{0}}, NOBODY, {NOBODY, false}},
        {"one claim is enough", {SAYS(UNKNOWN, 0), SAYS(YES, 1)}, NOBODY, {1, false}},
        {"a mirror's epoch is no claim", {SAYS(YES, 1), SAYS(NO, 9)}, 0, {0, false}},
        {"a principal may step down", {SAYS(NO, 1), SAYS(NO, 1)}, 0, {NOBODY, false}},
        {"silence promotes nobody", {SAYS(SILENT, 1), SAYS(NO, 1)}, 0, {NOBODY, false}},
        {"a claim follows silence", {SAYS(SILENT, 5), SAYS(YES, 1)}, 0, {1, false}},
        {"a third may take over", {SAYS(NO, 0), SAYS(NO, 0), SAYS(YES, 0)}, 0, {2, false}},
        {"the higher epoch wins", {SAYS(YES, 1), SAYS(YES, 2)}, 0, {1, false}},
        {"the lower epoch loses", {SAYS(YES, 2), SAYS(YES, 1)}, 0, {0, false}},
        {"the highest ends a tie", {SAYS(YES, 1), SAYS(YES, 1), SAYS(YES, 2)}, NOBODY, {2, false}},
        {"a tie stays put", {SAYS(YES, 1), SAYS(YES, 1)}, 1, {1, true}},
        {"a first tie holds", {SAYS(YES, 1), SAYS(YES, 1)}, NOBODY, {NOBODY, true}},
        {"tied successors hold", {SAYS(YES, 1), SAYS(YES, 2), SAYS(YES, 2)}, 0, {NOBODY, true}},
        {"an old claim wins nothing", {SAYS(NO, 1), {CLAIM_YES, 2, 99, 99}}, 0, {NOBODY, false}},
        {"an old claim keeps the role", {{CLAIM_YES, 1, 1, 1}, SAYS(NO, 1)}, 0, {0, false}},
        {"lateness alone is no loss", {SAYS(OVERDUE, 1), SAYS(NO, 1)}, 0, {0, false}},
        {"lateness settles no tie", {SAYS(OVERDUE, 1), SAYS(YES, 1)}, 0, {0, true}},
        {"a newer claim beats it", {{CLAIM_OVERDUE, 1, 149, 1}, SAYS(YES, 1)}, 0, {1, false}},
        {"a working port keeps the role", {SAYS(PRESUMED, 1), SAYS(NO, 1)}, 0, {0, false}},
        {"but yields to a claim", {SAYS(PRESUMED, 1), SAYS(YES, 1)}, 0, {1, false}},
        {"unless that is older", {SAYS(PRESUMED, 2), SAYS(YES, 1)}, 0, {0, false}},
        {"doubt wins nothing", {SAYS(PRESUMED, 1), SAYS(OVERDUE, 2)}, NOBODY, {NOBODY, false}},
    };
    /* clang-format on */
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct election got = elect(cases[i].claims, 3, cases[i].before, FRESH);
        if (got.principal != cases[i].after.principal || got.is_tied != cases[i].after.is_tied)
            fail_msg("%s: got %d, tied %d", cases[i].rule, got.principal, got.is_tied);
    }
}

static void doubt_only_ever_weakens_a_claim(void **state UNUSED)
{
    struct claim claim = {0};
    claim_take_answer(&claim, true, 1, 10);
    claim_doubt(&claim, CLAIM_OVERDUE);
    claim_take_answer(&claim, true, 1, 20);
    assert_int_equal(claim.since, 10);
    claim_doubt(&claim, CLAIM_PRESUMED);
    claim_doubt(&claim, CLAIM_OVERDUE);
    assert_int_equal(claim.kind, CLAIM_PRESUMED);
    claim_doubt(&claim, CLAIM_SILENT);
    claim_doubt(&claim, CLAIM_PRESUMED);
    assert_int_equal(claim.kind, CLAIM_SILENT);
    claim_take_answer(&claim, true, 1, 30);
    assert_int_equal(claim.since, 30);
    claim_take_answer(&claim, false, 1, 40);
    claim_doubt(&claim, CLAIM_OVERDUE);
    assert_int_equal(claim.kind, CLAIM_NO);
}

#define ROUTE(name, service, rest)                                                                 \
    "<route name='" name "' remote_service_name='" service "' " rest "/>"
#define OF_A "broker_instance='" GUID_A "' "
#define PAIR "address='tcp://one' mirror_address='tcp://two'"

static int load(void **state)
{
    struct error error;
    /* clang-format off */
    *state = load_text("<shunt version='1'><database name='msdb'>"
        ROUTE("pair", "S1", OF_A PAIR)
        ROUTE("swapped", "S2", OF_A "address='tcp://TWO' mirror_address='tcp://one'")
        ROUTE("other database", "S1", "broker_instance='" GUID_B "' " PAIR)
        ROUTE("by service", "S1", PAIR)
        ROUTE("by other service", "S2", PAIR)
        ROUTE("x", "Set", OF_A "address='tcp://x'")
        ROUTE("x again", "Set", OF_A "address='tcp://x'")
        ROUTE("y", "Set", OF_A "address='tcp://y'")
        ROUTE("z", "Set", OF_A "address='tcp://z' lifetime='1970-01-01T00:01:00'")
        "</database><sql_server address='tcp://x'/><sql_server address='tcp://y'/>"
        "<sql_server address='tcp://z'/></shunt>", &error);
    /* clang-format on */
    return !*state;
}

static int unload(void **state)
{
    config_free(*state);
    return 0;
}

static struct partners partners_named(void **state, const char *name, int64_t now)
{
    const struct router *router = ((struct config *)*state)->router;
    return partners_of(router, router_find_route(router, ROUTE_MSDB_ID, name), now);
}

static uint64_t key_of(void **state, const char *name, int64_t now)
{
    struct partners partners = partners_named(state, name, now);
    return partners_key(&partners);
}

static int count_of(void **state, const char *name, int64_t now)
{
    struct partners partners = partners_named(state, name, now);
    int count = 0;
    for (const struct route_address *each = NULL; (each = partners_next(&partners, each));)
        count++;
    return count;
}

static void routes_share_a_key_when_partners_and_database_agree(void **state)
{
    assert_int_equal(count_of(state, "pair", 0), 2);
    assert_int_equal(key_of(state, "pair", 0), key_of(state, "swapped", 0));
    assert_int_not_equal(key_of(state, "pair", 0), key_of(state, "other database", 0));
    assert_int_not_equal(key_of(state, "pair", 0), key_of(state, "by service", 0));
    assert_int_not_equal(key_of(state, "by service", 0), key_of(state, "by other service", 0));
}

static void a_replica_set_has_each_live_server_once(void **state)
{
    assert_int_equal(count_of(state, "y", 59), 3);
    assert_int_equal(count_of(state, "y", 60), 2);
    assert_int_equal(key_of(state, "x", 59), key_of(state, "z", 59));
    assert_int_not_equal(key_of(state, "x", 59), key_of(state, "x", 60));
}

static void count_watch(void *count, uint64_t key UNUSED, const struct route *route UNUSED)
{
    ++*(int *)count;
}

static void a_copy_is_renewed_while_used_and_forgotten_when_not(void **state)
{
    static struct timer_wheel timers;
    struct arena arena = arena_on_heap();
    struct principals principals;
    struct partners pair = partners_named(state, "pair", 0);
    const struct route_address *mirror = pair.route->mirror_address;
    struct principal_change change = {.key = partners_key(&pair), .principal = mirror->hash};
    int watches = 0;
    timer_wheel_init(&timers, 1);
    principals_init(&principals, &arena, &timers, count_watch, &watches);

    assert_null(principals_find(&principals, &pair, change.key));
    assert_null(principals_find(&principals, &pair, change.key));
    assert_int_equal(watches, 1);
    principals_change(&principals, &change);
    timer_wheel_advance(&timers, timers.now + PRINCIPALS_RENEWAL_MS);
    assert_ptr_equal(principals_find(&principals, &pair, change.key), mirror);
    assert_int_equal(watches, 2);
    principals_change(&principals, &change);
    timer_wheel_advance(&timers, timers.now + 2ULL * PRINCIPALS_RENEWAL_MS);
    assert_null(principals_find(&principals, &pair, change.key));
    arena_release(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_rule_of_the_election_holds),
        cmocka_unit_test(doubt_only_ever_weakens_a_claim),
        cmocka_unit_test(routes_share_a_key_when_partners_and_database_agree),
        cmocka_unit_test(a_replica_set_has_each_live_server_once),
        cmocka_unit_test(a_copy_is_renewed_while_used_and_forgotten_when_not),
    };
    return cmocka_run_group_tests(tests, load, unload);
}

/* Each rule of docs/routing.md on a table made for it. */
#include "route_fixture.h"

#define ROUTE(name, rest) "<route name='" name "' " rest "/>"
#define FOR(service) "remote_service_name='" service "' "
#define AT(instance) "broker_instance='" instance "' "
#define TO(host) "address='tcp://" host "' "
#define MIRROR(host) "mirror_address='tcp://" host "' "
#define UNTIL_2100 "lifetime='2100-01-01T00:00:00' "
#define UNTIL_2000 "lifetime='2000-01-01T00:00:00' "
#define LOCAL ROUTE("local", "address='LOCAL'")
#define MSDB(routes) "<database name='msdb'>" routes "</database>"
#define DATABASE(name, instance, rest)                                                             \
    "<database name='" name "' " AT(instance) TO(name) "><service name='Here'/>" rest "</"         \
                                                       "database>"
#define APP(routes) DATABASE("App", GUID_APP, routes)
#define ENDPOINT(rest)                                                                             \
    "<endpoint address='192.0.2.10' allow='192.0.2.1' encryption='disabled' " rest "/>"

static const int64_t year_2000 = 946684800;
static const int64_t year_2100 = 4102444800;
static struct config *config;

/* Takes the elements inside <shunt> as separate strings, only so that they lay out well. */
#define LOAD(...) load((const char *[]){__VA_ARGS__, NULL})
#define IN_MSDB(...) "<database name='msdb'>", __VA_ARGS__, "</database>"

static void load(const char *const *parts)
{
    char xml[8192] = "<shunt version='1'>";
    char *end = strchr(xml, '\0');
    while (*parts)
        end = stpcpy(end, *parts++);
    stpcpy(end, "</shunt>");
    struct error error;
    config_free(config);
    if (!(config = load_text(xml, &error)))
        fail_msg("%s", error.text);
}

static void the_first_step_with_a_route_ends_the_search(void **state UNUSED)
{
    LOAD(IN_MSDB(ROUTE("a", FOR("S") AT(GUID_A) TO("exact")), ROUTE("b", FOR("S") TO("service")),
                 ROUTE("c", FOR("T") AT(GUID_A) TO("only")), ROUTE("d", TO("any")),
                 ROUTE("e", FOR("U") "address='LOCAL'")));
    EXPECT(config, "1 forward exact", "S", GUID_A);
    EXPECT(config, "2 forward service", "S", GUID_B);
    EXPECT(config, "2 forward service", "S");
    EXPECT(config, "3 forward only @aaaa", "T");
    EXPECT(config, "5 forward any", "T", GUID_B);
    EXPECT(config, "2 drop no_route", "U");
    EXPECT(config, "5 forward any", "s");
    EXPECT(config, "5 forward any", "S ");
}

static void step_4_asks_before_the_wildcard(void **state UNUSED)
{
    LOAD(IN_MSDB(ROUTE("a", FOR(ROUTE_CONFIGURATION_SERVICE) TO("oracle") UNTIL_2100),
                 ROUTE("b", FOR("S") TO("service")), ROUTE("c", TO("any"))));
    EXPECT(config, "2 forward service", "S");
    EXPECT(config, "4 ask oracle", "T", GUID_A);
    EXPECT(config, "5 forward any", "T", .already_asked = true);
    EXPECT(config, "5 forward any", "T", .now = year_2100);
    EXPECT(config, "2 forward oracle", ROUTE_CONFIGURATION_SERVICE);

    LOAD(APP("<service name='" ROUTE_CONFIGURATION_SERVICE
             "'/>" ROUTE("a", FOR(ROUTE_CONFIGURATION_SERVICE) "address='LOCAL'")));
    EXPECT(config, "4 ask App", "T", GUID_A, .from = "App");
}

static void step_6_is_for_databases_only(void **state UNUSED)
{
    LOAD(APP(""));
    EXPECT(config, "6 deliver App", "Here", GUID_APP, .from = "App");
    EXPECT(config, "6 delay no_route", "Here", GUID_A, .from = "App");
    EXPECT(config, "7 delay no_route", "Here", .from = "App");
    EXPECT(config, "7 delay no_route", "Other", GUID_APP, .from = "App");
    EXPECT(config, "7 drop no_route", "Here", GUID_APP);
    EXPECT(config, "6 deliver App", "Here", GUID_APP, .from = "MSDB");
}

static void a_reply_to_a_database_here_needs_no_route(void **state UNUSED)
{
    LOAD(MSDB(ROUTE("a", TO("any"))), APP(ROUTE("a", TO("mine"))));
    EXPECT(config, "0 deliver App", "Here", GUID_APP, .reply = true);
    EXPECT(config, "0 drop no_route", "Other", GUID_APP, .reply = true);
    EXPECT(config, "5 forward any", "Here", GUID_APP);
    EXPECT(config, "5 forward any", "Here", GUID_A, .reply = true);
    EXPECT(config, "5 forward any", "Here", .reply = true);
    EXPECT(config, "5 forward mine", "Here", GUID_APP, .reply = true, .from = "App");
}

static void classes_rank_mirror_local_network_transport(void **state UNUSED)
{
    LOAD(ENDPOINT("transport_allow='10.0.0.0/8'"), APP(""),
         IN_MSDB(ROUTE("a", FOR("Here") TO("plain")), ROUTE("b", FOR("Here") "address='local'"),
                 ROUTE("c", FOR("Here") TO("p1") MIRROR("p2") UNTIL_2100),
                 ROUTE("d", "address='transport'"), ROUTE("e", TO("any") UNTIL_2100)));
    EXPECT(config, "2 forward p1+p2", "Here", GUID_APP, .down = "p1 p2");
    EXPECT(config, "2 deliver App", "Here", .now = year_2100);
    EXPECT(config, "2 forward plain", "Here", GUID_A, .now = year_2100);
    EXPECT(config, "5 forward any", "tcp://10.0.0.1/S", GUID_A, .down = "any");
    EXPECT(config, "5 forward 10.0.0.1", "tcp://10.0.0.1/S", .now = year_2100);
}

static void transport_leads_only_to_allowed_ip_addresses(void **state UNUSED)
{
    LOAD(ENDPOINT("transport_allow='192.0.2.0/24 2001:db8::/32'"),
         "<sql_server address='tcp://192.0.2.50'/>",
         IN_MSDB(ROUTE("a", "address='TRANSPORT'"), ROUTE("b", FOR("S") TO("192.0.2.7:99"))));
    EXPECT(config, "5 forward 192.0.2.7", "TCP://192.0.2.7/");
    EXPECT(config, "5 forward 2001:db8::1", "tcp://[2001:DB8:0::1]:5/S");
    EXPECT(config, "5 drop loop", "tcp://192.0.2.10:4022/S");
    EXPECT(config, "5 drop wrong_protocol", "tcp://192.0.2.50/S");
    const char *refused[] = {
        "tcp://192.0.3.7/S",
        "tcp://host/S",
        "tcp://192.0.2.7",
        "tcp://192.0.2.7:99",
        "tcp://192.0.2.7:0/S",
        "tcp://192.0.2.7:65536/",
        "tcp://192.0.2.07/",
        "tcp://192.0.2.7@x/",
        "tcp://[192.0.2.7]/S",
        "http://192.0.2.7/S",
        "tcp://",
        "tcp://[/",
    };
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        EXPECT(config, "5 drop no_route", refused[i]);

    struct route_transport_address room;
    struct route_decision decision = DECIDE(config, "tcp://192.0.2.7:99/S");
    assert_int_equal(route_decision_address(&decision, &room)->hash,
                     DECIDE(config, "S").address->hash);
    assert_int_equal(DECIDE(config, "tcp://192.0.2.7/S").transport.port, 4022);

    LOAD(MSDB(ROUTE("a", "address='TRANSPORT'")));
    EXPECT(config, "5 drop no_route", "tcp://192.0.2.7/S");
}

static void locate_prefers_the_named_instance_then_the_origin(void **state UNUSED)
{
    LOAD(MSDB(LOCAL), DATABASE("A", GUID_A, LOCAL),
         DATABASE("B", GUID_B, ROUTE("a", FOR("Here") AT(GUID_A) "address='LOCAL'")),
         "<database name='C' " AT(GUID_C) ">" LOCAL "</database>");
    unsigned in_a = 0;
    for (uint32_t id = 0; id < 200; id++) {
        EXPECT(config, "5 deliver A", "Here", .from = "A", .conversation = id);
        EXPECT(config, "5 deliver B", "Here", GUID_B, .from = "A", .conversation = id);
        EXPECT(config, "3 deliver A", "Here", .from = "B", .conversation = id);
        struct route_decision decision = DECIDE(config, "Here", .from = "C", .conversation = id);
        assert_ptr_equal(decision.database, DECIDE(config, "Here", .conversation = id).database);
        assert_true(guid_equal(decision.broker_instance, &decision.database->broker_instance));
        in_a += strcmp(decision.database->name, "A") == 0;
    }
    assert_in_range(in_a, 70, 130);
    EXPECT(config, "5 drop no_route", "Here", GUID_C);
}

static void a_route_expires_on_the_second_without_a_rebuild(void **state UNUSED)
{
    LOAD(IN_MSDB(ROUTE("a", FOR("S") AT(GUID_A) TO("a") UNTIL_2100),
                 ROUTE("b", FOR("S") AT(GUID_B) TO("b") UNTIL_2100),
                 ROUTE("c", FOR("T") TO("old") UNTIL_2000), ROUTE("d", TO("any"))));
    EXPECT(config, "1 forward a", "S", GUID_A, .now = year_2100 - 1);
    EXPECT(config, "1 forward b", "S", GUID_B, .now = year_2100 - 1);
    EXPECT(config, "5 forward any", "S", GUID_A, .now = year_2100);
    EXPECT(config, "5 forward any", "S", GUID_B, .now = year_2100);
    EXPECT(config, "5 forward any", "S", .now = year_2100);
    EXPECT(config, "5 forward any", "T");
    EXPECT(config, "2 forward old", "T", .now = year_2000 - 1);
    assert_int_equal(router_route_count(config->router), 4);
}

static void hops_and_time_to_live(void **state UNUSED)
{
    LOAD(MSDB(LOCAL ROUTE("a", TO("any"))), APP(""));
    EXPECT(config, "5 drop hop_limit", "S", .no_hops = true);
    EXPECT(config, "5 deliver App", "Here", .no_hops = true);
    EXPECT(config, "0 drop expired", "S", .no_time = true);
    EXPECT(config, "0 drop expired", "Here", .no_time = true);
}

static void forwarding_off_stops_only_outside_messages(void **state UNUSED)
{
    LOAD(ENDPOINT("message_forwarding='DISABLED'"), MSDB(LOCAL ROUTE("a", TO("any"))),
         APP(ROUTE("a", TO("mine"))));
    EXPECT(config, "5 drop forwarding_disabled", "S");
    EXPECT(config, "5 deliver App", "Here");
    EXPECT(config, "5 forward mine", "S", .from = "App");
    EXPECT(config, "5 forward any", "S", .from = "msdb");
}

static void the_own_endpoint_routes_again_or_is_a_loop(void **state UNUSED)
{
    LOAD(ENDPOINT(""),
         IN_MSDB(LOCAL, ROUTE("a", FOR("Loop") TO("192.0.2.10")),
                 ROUTE("b", FOR("S") AT(GUID_A) TO("a")), ROUTE("c", FOR("S") AT(GUID_B) TO("b")),
                 ROUTE("d", FOR("Port") TO("192.0.2.10:4023"))),
         APP(ROUTE("a", TO("192.0.2.10:4022/")) ROUTE("b", FOR("S") AT(GUID_B) TO("192.0.2.10"))));
    EXPECT(config, "2 drop loop", "Loop");
    EXPECT(config, "2 drop loop", "Loop", .from = "App");
    EXPECT(config, "2 forward 192.0.2.10", "Port");
    EXPECT(config, "5 deliver App", "Here", .from = "App", .no_hops = true);
    EXPECT(config, "0 deliver App", "Here", GUID_APP, .from = "App", .reply = true);
    EXPECT(config, "5 drop no_route", "Other", .from = "App");
    EXPECT(config, "1 forward b @bbbb", "S", .from = "App");
    assert_true(DECIDE(config, "S", .from = "App").rerouted);
}

static void a_sql_server_gets_connections_but_no_frames(void **state UNUSED)
{
    LOAD(IN_MSDB(ROUTE("a", FOR("S") AT(GUID_A) TO("r1")), ROUTE("b", FOR("S") AT(GUID_A) TO("r2")),
                 ROUTE("c", FOR("S") AT(GUID_A) TO("r3")),
                 ROUTE("d", FOR("M") TO("p") MIRROR("R1"))),
         "<sql_server address='tcp://r1'/><sql_server address='tcp://R2:4022/'/>",
         "<sql_server address='tcp://r3'/>");
    EXPECT(config, "2 drop wrong_protocol", "M");
    EXPECT(config, "2 forward p+r1", "M", .passthrough = true, .no_hops = true, .no_time = true);
    for (uint32_t id = 0; id < 20; id++) {
        EXPECT(config, "1 drop wrong_protocol", "S", GUID_A, .conversation = id);
        /* In a replica set, all but the primary count as down. */
        EXPECT(config, "1 forward r3", "S", GUID_A, .conversation = id, .passthrough = true,
               .down = "r1 r2");
    }
}

static void health_counts_only_within_one_broker_instance(void **state UNUSED)
{
    LOAD(IN_MSDB(
        ROUTE("a", FOR("S") TO("x")), ROUTE("b", FOR("S") TO("y")),
        ROUTE("c", FOR("One") AT(GUID_A) TO("x")), ROUTE("d", FOR("One") AT(GUID_A) TO("y")),
        ROUTE("e", FOR("Two") AT(GUID_A) TO("x")), ROUTE("f", FOR("Two") AT(GUID_B) TO("y"))));
    for (uint32_t id = 0; id < 50; id++) {
        struct line usual = summary(DECIDE(config, "S", .conversation = id));
        EXPECT(config, usual.text, "S", .conversation = id, .down = "x");
        EXPECT(config, usual.text, "S", GUID_A, .conversation = id, .down = "x y");
        EXPECT(config, "2 forward y", "S", GUID_A, .conversation = id, .down = "x");
        EXPECT(config, "3 forward y @aaaa", "One", .conversation = id, .down = "x");
        usual = summary(DECIDE(config, "Two", .conversation = id));
        EXPECT(config, usual.text, "Two", .conversation = id, .down = "x");
    }
}

static void picks_ignore_order_and_duplicates_and_move_only_a_share(void **state UNUSED)
{
    char hosts[3000];
    LOAD(IN_MSDB(ROUTE("a", TO("x")), ROUTE("b", TO("y")), ROUTE("c", TO("z"))));
    for (uint32_t id = 0; id < sizeof hosts; id++)
        hosts[id] = DECIDE(config, "S", .conversation = id).address->host[0];

    LOAD(IN_MSDB(ROUTE("1", TO("Z:4022")), ROUTE("2", TO("w")), ROUTE("3", TO("y")),
                 ROUTE("4", TO("x/")), ROUTE("5", TO("W")), ROUTE("6", TO("w:4022"))));
    unsigned moved = 0;
    for (uint32_t id = 0; id < sizeof hosts; id++) {
        char host = DECIDE(config, "S", .conversation = id).address->host[0];
        assert_true(host == hosts[id] || host == 'w');
        moved += host == 'w';
    }
    assert_in_range(moved, 660, 840);
}

/* Hosts that run different versions must agree, so these may never change. */
static void picks_are_the_same_in_every_version(void **state UNUSED)
{
    LOAD(IN_MSDB(ROUTE("a", TO("x")), ROUTE("b", TO("y")), ROUTE("c", FOR("T") AT(GUID_A) TO("a")),
                 ROUTE("d", FOR("T") AT(GUID_B) TO("b"))));
    char picks[33] = "";
    for (uint32_t id = 0; id < 32; id++)
        picks[id] = DECIDE(config, id < 16 ? "S" : "T", .conversation = id).address->host[0];
    assert_string_equal(picks, "yxyyxyyxyxyyyxxxbabababbaabbbaab");
}

static void databases_are_found_ignoring_case(void **state UNUSED)
{
    LOAD("<database name='Läger'/>");
    const struct route_database *database = router_find_database(config->router, "LÄGER!", 6);
    assert_string_equal(database->name, "Läger");
    assert_ptr_equal(router_database_by_id(config->router, database->id), database);
    assert_null(router_find_database(config->router, "Läge", 5));
    assert_null(router_find_database(config->router, "msdb\0", 5));
    assert_null(router_find_database(config->router, "msdb\xff", 5));
    assert_null(router_find_database(config->router, "", 0));
    assert_null(router_database_by_id(config->router, 0));
    assert_null(router_database_by_id(config->router, 3));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_step_with_a_route_ends_the_search),
        cmocka_unit_test(step_4_asks_before_the_wildcard),
        cmocka_unit_test(step_6_is_for_databases_only),
        cmocka_unit_test(a_reply_to_a_database_here_needs_no_route),
        cmocka_unit_test(classes_rank_mirror_local_network_transport),
        cmocka_unit_test(transport_leads_only_to_allowed_ip_addresses),
        cmocka_unit_test(locate_prefers_the_named_instance_then_the_origin),
        cmocka_unit_test(a_route_expires_on_the_second_without_a_rebuild),
        cmocka_unit_test(hops_and_time_to_live),
        cmocka_unit_test(forwarding_off_stops_only_outside_messages),
        cmocka_unit_test(the_own_endpoint_routes_again_or_is_a_loop),
        cmocka_unit_test(a_sql_server_gets_connections_but_no_frames),
        cmocka_unit_test(health_counts_only_within_one_broker_instance),
        cmocka_unit_test(picks_ignore_order_and_duplicates_and_move_only_a_share),
        cmocka_unit_test(picks_are_the_same_in_every_version),
        cmocka_unit_test(databases_are_found_ignoring_case),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    config_free(config);
    return failures;
}

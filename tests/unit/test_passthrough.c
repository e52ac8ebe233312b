#include <netinet/ip_icmp.h>

#include "net/packet.h"
#include "passthrough_rig.h"
#include "route_fixture.h"

#define CLIENT "10.1.0.20"
#define OTHER_LISTENER "10.1.0.2:4022"
#define LISTEN(address, service, rest)                                                             \
    "<passthrough address='" address "' service='" service "' allow='10.0.0.0/8' " rest "/>"
#define ROUTE(name, service, host, rest)                                                           \
    "<route name='" name "' remote_service_name='" service "' address='tcp://" host "' " rest "/>"
#define MSDB(routes) "<database name='msdb'>" routes "</database>"
#define TO(host, rest) LISTEN(LISTENER, "S", rest) MSDB(ROUTE("r", "S", host, ""))
#define SIMPLE TO("10.2.0.30", "")
#define SETTINGS(attributes) "<passthrough_settings " attributes "/>"
#define AT(guid) "broker_instance='" guid "' "
#define ASKED(host, rest)                                                                          \
    "<sql_server address='tcp://" host "' tds='" host "' user='u' password_file='p' " rest "/>"

/* Two databases, whose replicas are on the same two servers. */
#define GROUPS                                                                                     \
    LISTEN(LISTENER, "A", "")                                                                      \
    LISTEN(OTHER_LISTENER, "B", "")                                                                \
    ASKED("10.2.0.31", "dials_from='10.1.7.0/24'")                                                 \
    ASKED("10.2.0.32", "")                                                                         \
    MSDB(ROUTE("a1", "A", "10.2.0.31", AT(GUID_A)) ROUTE("a2", "A", "10.2.0.32", AT(GUID_A))       \
             ROUTE("b1", "B", "10.2.0.31", AT(GUID_B)) ROUTE("b2", "B", "10.2.0.32", AT(GUID_B)))

#define COUNTED(name) rig.counters.of[COUNT_##name]

static struct packet with(struct packet packet, uint8_t flags, uint32_t offset, uint16_t length)
{
    packet.flags = flags;
    packet.sequence += offset;
    packet.length = length;
    return packet;
}

static void expect_reset_of(const struct ends *ends)
{
    unsigned told = 0;
    for (int i = 0; i < 2; i++) {
        struct packet reset = rig_take();
        bool is_client = strcmp(reset.to.text, ends->client.from.text) == 0;
        const struct packet *end = is_client ? &ends->client : &ends->server;
        assert_true(reset.flags & TCP_RST);
        assert_string_equal(reset.from.text, end->to.text);
        assert_int_equal(reset.sequence, end->acknowledgement);
        told |= 1U << is_client;
    }
    assert_int_equal(told, 3);
}

static void resolve(const char *host, const char *first, const char *second)
{
    struct relay_resolution resolution = {.host = host, .address_count = second ? 2 : 1};
    ip_parse(first, &resolution.addresses[0]);
    ip_parse(second ?: first, &resolution.addresses[1]);
    passthrough_resolved(&rig.pass, &resolution);
    rig_settle();
}

static void a_held_syn_goes_on_the_moment_there_is_a_principal(void **state UNUSED)
{
    rig_start(GROUPS);
    struct packet syn = rig_syn(CLIENT, 0, LISTENER);
    rig_send(syn);
    rig_send(syn);
    rig_wait(19000);
    assert_int_equal(rig_discard(), 0);
    rig.principal = rig_hop(1);
    passthrough_principals_changed(&rig.pass);
    rig_round();
    struct ends ends = rig_answer(syn);
    assert_string_equal(ends.server.from.text, "10.2.0.32:4022");
    assert_true(COUNTED(FLOWS_HELD) == 1 && COUNTED(FLOWS_OPEN) == 1);
    rig_send(with(ends.client, TCP_RST, 0, 0));
    assert_non_null(strstr(rig.last_line.text, "route=\"a2\""));
}

static void a_mirrored_route_without_a_principal_is_refused_in_the_end(void **state UNUSED)
{
    rig_start(LISTEN(LISTENER, "S", "") ASKED("10.2.0.31", "") ASKED("10.2.0.32", "") MSDB(
        ROUTE("r", "S", "10.2.0.31", AT(GUID_A) "mirror_address='tcp://10.2.0.32'")));
    struct packet syn = rig_syn(CLIENT, 0, LISTENER);
    rig_send(syn);
    rig_wait(19999);
    assert_int_equal(rig_discard(), 0);
    rig_wait(1);
    struct packet refusal = rig_take();
    assert_true(refusal.flags == (TCP_RST | TCP_ACK) &&
                refusal.acknowledgement == syn.sequence + 1);
}

static void a_syn_to_a_silent_principal_follows_the_role(void **state UNUSED)
{
    rig_start(GROUPS);
    rig.principal = rig_hop(0);
    struct packet syn = rig_syn(CLIENT, 0, LISTENER);
    rig_send(syn);
    assert_string_equal(rig_take().to.text, "10.2.0.31:4022");
    rig.principal = rig_hop(1);
    passthrough_principals_changed(&rig.pass);
    rig_round();
    assert_true(rig_take().flags & TCP_RST);
    assert_string_equal(rig_answer(syn).server.from.text, "10.2.0.32:4022");
}

static void an_answer_that_comes_with_the_loss_of_the_role_opens_nothing(void **state UNUSED)
{
    rig_start(GROUPS);
    rig.principal = rig_hop(0);
    struct packet syn = rig_syn(CLIENT, 0, LISTENER);
    rig_send(syn);
    struct packet passed = rig_take();
    rig.principal = rig_hop(1);
    passthrough_role_lost(&rig.pass, rig_hop(0),
                          &router_route(rig.config->router, 0)->broker_instance);
    rig_send((struct packet){passed.to, passed.from, TCP_SYN | TCP_ACK,
                             .acknowledgement = syn.sequence + 1});
    rig_round();
    assert_true(rig_take().flags & TCP_RST);
    assert_string_equal(rig_answer(syn).server.from.text, "10.2.0.32:4022");
}

static void a_lost_role_resets_flows_to_and_from_the_partner_only(void **state UNUSED)
{
    rig_start(GROUPS);
    rig.principal = rig_hop(0);
    struct ends to_it = rig_open(CLIENT, 0, LISTENER);
    struct ends other_database = rig_open(CLIENT, 1, OTHER_LISTENER);
    rig.principal = rig_hop(1);
    struct ends from_it = rig_open("10.2.0.31", 0, OTHER_LISTENER);
    struct ends from_its_other_address = rig_open("10.1.7.9", 0, OTHER_LISTENER);
    struct ends bystander = rig_open(CLIENT, 2, LISTENER);

    passthrough_role_lost(&rig.pass, rig_hop(0),
                          &router_route(rig.config->router, 0)->broker_instance);
    rig_settle();
    assert_int_equal(rig_discard(), 2 * 3);
    assert_false(rig_is_open(&to_it) || rig_is_open(&from_it) ||
                 rig_is_open(&from_its_other_address));
    struct ends later = rig_open("10.2.0.31", 1, OTHER_LISTENER);
    rig_wait(1000);
    assert_true(rig_is_open(&other_database) && rig_is_open(&bystander) && rig_is_open(&later));
}

static void a_reload_keeps_what_is_still_served_and_drains_the_rest(void **state UNUSED)
{
    rig_start(SIMPLE);
    struct ends ends = rig_open(CLIENT, 0, LISTENER);
    rig_reload(TO("10.2.0.31", ""));
    rig_wait(29000);
    rig_reload(TO("db.test", "")); /* the first server again, by name */
    resolve("db.test", "10.2.0.30", NULL);
    rig_wait(60000);
    assert_true(rig_is_open(&ends));

    rig_reload(TO("10.2.0.31", ""));
    rig_wait(15000);
    rig_reload(TO("10.2.0.32", "")); /* which does not restart the drain */
    rig_wait(14900);
    assert_true(rig_is_open(&ends));
    rig_wait(300);
    expect_reset_of(&ends);
}

static void a_removed_address_is_answered_for_while_its_flows_drain(void **state UNUSED)
{
    rig_start(TO("10.2.0.30", "source='10.2.0.9'"));
    struct ends ends = rig_open(CLIENT, 0, LISTENER);
    struct ip_address source;
    ip_parse("10.2.0.9", &source);
    rig_reload(SIMPLE);
    rig_wait(29000);
    assert_true(rig_is_open(&ends) && net_is_own_address(rig.pass.with.net, &source));
    rig_wait(10000);
    expect_reset_of(&ends);
    assert_false(net_is_own_address(rig.pass.with.net, &source));
}

static void the_flows_of_an_expired_route_drain(void **state UNUSED)
{
    rig_start(LISTEN(LISTENER, "S", "")
                  MSDB(ROUTE("r", "S", "10.2.0.30", "lifetime='2999-01-01T00:00:00'")));
    struct ends ends = rig_open(CLIENT, 0, LISTENER);
    passthrough_set_date(&rig.pass, router_route(rig.config->router, 0)->expires);
    rig_wait(31000);
    expect_reset_of(&ends);
}

static void work_on_many_flows_comes_in_slices_and_loses_no_line(void **state UNUSED)
{
    enum {
        FLOWS = 3000
    };
    rig_start(SIMPLE);
    for (unsigned n = 0; n < FLOWS; n++)
        rig_open(CLIENT, n, LISTENER);
    struct passthrough_page page = {.filter = {.route = "none", .begun_by_ms = UINT64_MAX}};
    passthrough_turn_page(&rig.pass, &page);
    assert_true(page.row_count == 0 && !page.is_last);

    rig.is_log_full = true;
    rig_reload("<passthrough address='" LISTENER
               "' service='S' allow='10.1.0.21'/>" MSDB(ROUTE("r", "S", "10.2.0.30", "")));
    assert_int_equal(COUNTED(FLOWS_OPEN), FLOWS);
    while (rig_round())
        assert_in_range(rig_discard(), 1, 64);
    assert_true(COUNTED(FLOW_END_NOT_ALLOWED) == FLOWS && rig.line_count == 0);
    rig.is_log_full = false;
    rig_settle();
    assert_int_equal(rig.line_count, FLOWS);
}

static void each_address_of_a_name_is_tried_and_a_stale_answer_is_not_used(void **state UNUSED)
{
    rig_start(TO("db.test", ""));
    struct packet syn = rig_syn(CLIENT, 0, LISTENER);
    rig_send(syn);
    assert_int_equal(rig.names_asked, 1);
    resolve("db.test", "10.2.0.31", "10.2.0.32");
    assert_string_equal(rig_take().to.text, "10.2.0.31:4022");
    rig_wait(1000);
    assert_true(rig_take().flags & TCP_RST);
    assert_string_equal(rig_answer(syn).server.from.text, "10.2.0.32:4022");

    rig_wait(5000);
    rig_send(syn = rig_syn(CLIENT, 1, LISTENER));
    resolve("db.test", "10.2.0.33", NULL);
    assert_string_equal(rig_answer(syn).server.from.text, "10.2.0.33:4022");
}

static void ports_run_out_for_one_hop_and_rest_before_reuse(void **state UNUSED)
{
    enum {
        PORTS = 65536 - 1024 - 1 /* one is a listener's */
    };
    rig_start(LISTEN(LISTENER, "S", "source='10.1.0.1'")
                  LISTEN(OTHER_LISTENER, "T", "source='10.1.0.1'")
                      LISTEN("10.1.0.3", "S", "source='10.1.0.1 10.2.0.9'")
                          MSDB(ROUTE("r", "S", "10.2.0.30", "") ROUTE("t", "T", "10.2.0.31", "")));
    struct ends first = rig_open(CLIENT, 0, LISTENER);
    for (unsigned n = 1; n < PORTS; n++)
        assert_string_not_equal(rig_open(CLIENT, n, LISTENER).server.to.text, LISTENER);
    rig_send(with(first.client, TCP_RST, 0, 0));
    rig_wait(119000);
    rig_discard();
    rig_send(rig_syn("10.1.0.21", 0, LISTENER));
    assert_true(rig_take().flags & TCP_RST);
    assert_int_equal(COUNTED(FLOW_NO_SOURCE_PORT), 1);
    rig_open(CLIENT, 0, OTHER_LISTENER);
    assert_memory_equal(rig_open(CLIENT, 0, "10.1.0.3:4022").server.to.text, "10.2.0.9:", 9);
    rig_wait(3000);
    assert_string_equal(rig_open("10.1.0.21", 0, LISTENER).server.to.text, first.server.to.text);
}

static void a_full_table_gives_up_handshakes_and_never_an_open_flow(void **state UNUSED)
{
    rig_start(SIMPLE SETTINGS("max_flows='2'"));
    struct ends first = rig_open(CLIENT, 0, LISTENER);
    for (unsigned n = 0; n < 100; n++)
        rig_send(rig_syn("10.1.0.66", n, LISTENER));
    rig_discard();
    rig_send(rig_syn(CLIENT, 1, LISTENER));
    assert_true(rig_take().flags & TCP_RST);
    struct ends second = rig_answer(rig_syn(CLIENT, 1, LISTENER));
    rig_send(rig_syn(CLIENT, 2, LISTENER));
    assert_true(rig_take().flags & TCP_RST);
    assert_true(COUNTED(FLOW_END_EVICTED) == 100 && COUNTED(FLOW_MAX_FLOWS) == 1);
    assert_true(rig_is_open(&first) && rig_is_open(&second));
}

static void only_an_ending_within_the_window_counts(void **state UNUSED)
{
    rig_start(SIMPLE);
    struct ends ends = rig_open(CLIENT, 0, LISTENER);
    struct packet damaged = with(ends.client, TCP_RST, 0, 0);
    damaged.is_damaged = true;
    rig_send(damaged);
    static const uint32_t offsets[] = {70000, 1U << 31, UINT32_MAX - 1};
    for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
        for (int end = 0; end < 2; end++) {
            struct packet packet = end ? ends.server : ends.client;
            rig_send(with(packet, TCP_ACK, offsets[i], 1));
            rig_send(with(packet, TCP_RST, offsets[i], 0));
            rig_send(with(packet, TCP_FIN | TCP_ACK, offsets[i], 0));
        }
    }
    rig_send(with(ends.client, TCP_SYN, 12345, 0));
    assert_int_equal(rig_discard(), 19);
    assert_true(COUNTED(FLOW_OFF_WINDOW) == 12 && COUNTED(FLOWS_OPEN) == 1);

    rig_send(with(ends.client, TCP_ACK, 0, 1000)); /* across the wrap of sequence numbers */
    rig_send(with(ends.client, TCP_RST, 1000, 0));
    assert_non_null(strstr(rig.last_line.text, "bytes_from_client=1000 bytes_from_server=0"));
    rig_discard();
    rig_send(ends.server);
    assert_true(rig_take().flags & TCP_RST);
    rig_open(CLIENT, 0, LISTENER);
}

static void a_flow_may_be_idle_for_over_two_hours(void **state UNUSED)
{
    rig_start(SIMPLE);
    struct ends ends = rig_open(CLIENT, 0, LISTENER);
    rig_wait(7430 * 1000);
    assert_true(rig_is_open(&ends));
    rig_wait(7430 * 1000);
    assert_int_equal(rig_discard(), 0);
    rig_wait(15 * 1000);
    expect_reset_of(&ends);
}

static void what_cannot_pass_is_answered_and_damage_is_not_hidden(void **state UNUSED)
{
    rig_start(SIMPLE);
    struct ends ends = rig_open(CLIENT, 0, LISTENER);
    struct packet packet = with(ends.client, TCP_ACK, 0, 1360);
    packet.is_damaged = true;
    rig_send(packet);
    packet = rig_take();
    assert_true(packet.is_damaged && packet.length == 1360 && packet.time_to_live == 63);

    rig_send(with(ends.client, TCP_ACK, 0, 1361));
    packet = rig_take();
    assert_true(packet.icmp_type == ICMP_DEST_UNREACH && packet.mtu == 1400);
    assert_string_equal(packet.to.text, LISTENER);
    ends.server.time_to_live = 1;
    rig_send(ends.server);
    assert_int_equal(rig_take().icmp_type, ICMP_TIME_EXCEEDED);
}

static void an_icmp_error_quotes_the_segment_as_it_was_sent(void **state UNUSED)
{
    rig_start(SIMPLE);
    struct ends ends = rig_open(CLIENT, 0, LISTENER);
    for (int end = 0; end < 2; end++) {
        struct packet sent = with(end ? ends.server : ends.client, TCP_ACK, 0, 100);
        rig_send(sent);
        struct packet error = rig_take();
        error.icmp_type = ICMP_DEST_UNREACH;
        error.mtu = 1000;
        rig_send(error);
        struct packet passed = rig_take();
        assert_string_equal(passed.from.text, sent.from.text);
        assert_string_equal(passed.to.text, sent.to.text);
        assert_true(passed.mtu == 1000 && passed.sequence == sent.sequence && !passed.is_damaged);
        rig_send(with(error, TCP_ACK, 1U << 20, 100));
        assert_int_equal(rig_discard(), 0);
    }
}

static void a_listener_must_always_reach_the_same_database(void **state UNUSED)
{
#define FILE_WITH(inside) "<shunt version='1'>" inside "</shunt>"
#define WITH_ROUTES(rest, routes) FILE_WITH(LISTEN(LISTENER, "S", rest) MSDB(routes))
    static const char *const cases[][2] = {
        {WITH_ROUTES("", "<route name='r' address='tcp://a'/>"), "no route in msdb names"},
        {WITH_ROUTES(AT(GUID_B), ROUTE("r", "S", "a", AT(GUID_A))), "no route in msdb names"},
        {WITH_ROUTES("", "<route name='r' remote_service_name='S' address='LOCAL'/>"), "LOCAL"},
        {WITH_ROUTES("", ROUTE("r", "S", "a", "") ROUTE("s", "S", "b", "")), "several addresses"},
        {WITH_ROUTES("", ROUTE("r", "S", "a", AT(GUID_A)) ROUTE("s", "S", "b", AT(GUID_B))),
         "several broker instances"},
        {WITH_ROUTES("", ROUTE("r", "S", "a", AT(GUID_A)) ROUTE("s", "S", "a", AT(GUID_B))), NULL},
        {WITH_ROUTES("", ROUTE("r", "S", "a", AT(GUID_A)) ROUTE("s", "S", "b", AT(GUID_A))), NULL},
        {FILE_WITH(LISTEN(LISTENER, "S", "") ASKED("a", "") ASKED("b", "")
                       MSDB(ROUTE("r", "S", "a", AT(GUID_A) "mirror_address='tcp://b'")
                                ROUTE("s", "S", "c", AT(GUID_A)))),
         NULL},
        {WITH_ROUTES("", ROUTE("r", "S", "10.1.0.1:5", "")), "Shunt's own addresses"},
        {FILE_WITH(SIMPLE LISTEN("10.1.0.1", "S", "")), "also used at"},
        {FILE_WITH(TO("a", "source='10.2.0.9/24'")), "leave out the length"},
        {FILE_WITH(TO("a", "source='10.2.0.0/23'")), "more than 256"},
        {FILE_WITH(SETTINGS("") SETTINGS("")), "only one"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct error error = {"accepted"};
        config_free(load_text(cases[i][0], &error));
        if (!strstr(error.text, cases[i][1] ?: "accepted"))
            fail_msg("%s\ngave: %s", cases[i][0], error.text);
    }
}

int main(void)
{
#define ON_RIG(test) cmocka_unit_test_teardown(test, rig_tear_down)
    const struct CMUnitTest tests[] = {
        ON_RIG(a_held_syn_goes_on_the_moment_there_is_a_principal),
        ON_RIG(a_mirrored_route_without_a_principal_is_refused_in_the_end),
        ON_RIG(a_syn_to_a_silent_principal_follows_the_role),
        ON_RIG(an_answer_that_comes_with_the_loss_of_the_role_opens_nothing),
        ON_RIG(a_lost_role_resets_flows_to_and_from_the_partner_only),
        ON_RIG(a_reload_keeps_what_is_still_served_and_drains_the_rest),
        ON_RIG(a_removed_address_is_answered_for_while_its_flows_drain),
        ON_RIG(the_flows_of_an_expired_route_drain),
        ON_RIG(work_on_many_flows_comes_in_slices_and_loses_no_line),
        ON_RIG(each_address_of_a_name_is_tried_and_a_stale_answer_is_not_used),
        ON_RIG(ports_run_out_for_one_hop_and_rest_before_reuse),
        ON_RIG(a_full_table_gives_up_handshakes_and_never_an_open_flow),
        ON_RIG(only_an_ending_within_the_window_counts),
        ON_RIG(a_flow_may_be_idle_for_over_two_hours),
        ON_RIG(what_cannot_pass_is_answered_and_damage_is_not_hidden),
        ON_RIG(an_icmp_error_quotes_the_segment_as_it_was_sent),
        cmocka_unit_test(a_listener_must_always_reach_the_same_database),
    };
    return cmocka_run_group_tests(tests, rig_set_up_group, rig_tear_down_group);
}

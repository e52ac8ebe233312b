/* The stack against a scripted peer, one rule of the RFCs at a time. */
#include "tcp_script.h"

static void offers_back_only_the_options_that_the_peer_offered(void **state UNUSED)
{
    PEER(.flags = TCP_SYN, .seq = -1U);
    struct tcp_options options = expect(TCP_SYN | TCP_ACK, -1U, 0).options;
    assert_int_equal(options.mss, 1460);
    assert_false(options.has_scale || options.has_timestamps || options.permits_sack);
    PEER_ACK();
    write_segments(1);
    expect(TCP_ACK, 0, 536);
}

static void a_cookie_keeps_the_options_and_no_state(void **state UNUSED)
{
    rig->stack.with.max_half_open = 0;
    PEER(.flags = TCP_SYN, .seq = -1U,
         .options = {.mss = 1400, .has_scale = true, .scale = 7, .permits_sack = true});
    expect(TCP_SYN | TCP_ACK, -1U, 0);
    assert_false(rig->is_allocated);
    PEER_ACK(.ack = 256);
    expect(TCP_RST, 256, 0);
    PEER_ACK(.length = 10);
    assert_int_equal(rig->received, 10);
    assert_true(rig->conn.has_sack);
    assert_int_equal(rig->conn.mss, 1380);
    assert_int_equal(rig->conn.snd_wnd, 60000 << 7);
}

static void a_cookie_runs_out(void **state UNUSED)
{
    rig->stack.with.max_half_open = 0;
    PEER(.flags = TCP_SYN, .seq = -1U);
    expect(TCP_SYN | TCP_ACK, -1U, 0);
    rig_wait(rig, 128001);
    PEER_ACK();
    expect(TCP_RST, 0, 0);
}

static void strangers_are_reset_but_resets_are_not(void **state UNUSED)
{
    rig->refuses_peers = true;
    PEER(.flags = TCP_SYN, .seq = -1U);
    struct tcp_fields out = take_sent();
    assert_int_equal(out.flags, TCP_RST | TCP_ACK);
    assert_int_equal(out.ack, 0);
    PEER(.flags = TCP_RST);
    expect_silence();
}

static void dialling_backs_off_and_gives_up(void **state UNUSED)
{
    dial();
    rig_wait(rig, 999);
    expect_silence();
    rig_wait(rig, 1);
    expect(TCP_SYN, -1U, 0);
    rig_wait(rig, 1999);
    expect_silence();
    rig_wait(rig, 2001);
    assert_int_equal(skip_sent(), 1);
    expect_end(TCP_END_TIMED_OUT);
}

static void only_a_reset_of_this_syn_refuses_a_dial(void **state UNUSED)
{
    dial();
    PEER(.flags = TCP_RST | TCP_ACK, .ack = 5);
    PEER(.flags = TCP_RST);
    assert_false(rig->has_ended);
    PEER(.flags = TCP_RST | TCP_ACK);
    expect_end(TCP_END_REFUSED);
}

static void both_sides_may_dial_at_once(void **state UNUSED)
{
    dial();
    PEER(.flags = TCP_SYN, .seq = -1U);
    expect(TCP_SYN | TCP_ACK, -1U, 0);
    PEER_ACK();
    assert_true(rig->is_established);
}

static void blind_resets_syns_and_data_are_challenged(void **state UNUSED)
{
    accept_with_sack();
    PEER(.flags = TCP_RST, .seq = 1U << 30);
    expect_silence();
    PEER(.flags = TCP_RST, .seq = 1);
    expect_ack(0);
    PEER(.flags = TCP_RST, .seq = 2);
    expect_silence();
    rig_wait(rig, 100);
    PEER(.flags = TCP_SYN, .seq = 77);
    expect_ack(0);
    PEER_ACK(.ack = 1, .length = 5);
    PEER_ACK(.ack = -70000U, .length = 5);
    assert_int_equal(rig->received, 0);
    assert_false(rig->has_ended);
    PEER(.flags = TCP_RST);
    expect_end(TCP_END_RESET);
}

static void an_old_timestamp_is_refused_and_a_new_one_echoed(void **state UNUSED)
{
    accept_with((struct tcp_options){.has_timestamps = true, .ts_value = 500});
    PEER_ACK(.length = 5, .options = {.has_timestamps = true, .ts_value = 499});
    expect_ack(0);
    PEER_ACK(.length = 5, .options = {.has_timestamps = true, .ts_value = 501});
    assert_int_equal(take_sent().options.ts_echo, 501);
    assert_int_equal(rig->received, 5);
}

static void gaps_are_reported_newest_first_and_filled(void **state UNUSED)
{
    accept_with_sack();
    PEER_ACK(.seq = 300, .length = 100);
    skip_sent();
    PEER_ACK(.seq = 100, .length = 100);
    struct tcp_options options = take_sent().options;
    assert_int_equal(options.sack_count, 2);
    assert_int_equal(options.sacks[0].start, PEER_ISS + 101);
    assert_int_equal(options.sacks[1].end, PEER_ISS + 401);
    PEER_ACK(.seq = 150, .length = 200);
    assert_int_equal(take_sent().options.sack_count, 1);
    PEER_ACK(.length = 120);
    expect_ack(400);
    assert_memory_equal(rig->stream, payload, 400);
}

static void a_withheld_window_closes_without_shrinking_and_reopens(void **state UNUSED)
{
    accept_with_sack();
    tcp_withhold(&rig->conn, TCP_MAX_WINDOW);
    for (uint32_t seq = 0; seq < 64000; seq += MSS) {
        PEER_ACK(.seq = seq, .length = MSS);
        assert_int_equal(take_sent().window, 65535 - seq - MSS);
    }
    PEER_ACK(.seq = 64000, .length = MSS);
    PEER_ACK(.seq = 65000, .length = MSS);
    assert_int_equal(rig->received, 65535);
    skip_sent();
    tcp_withhold(&rig->conn, TCP_MAX_WINDOW - 10);
    tcp_flush(&rig->stack);
    expect_silence();
    tcp_withhold(&rig->conn, 0);
    tcp_flush(&rig->stack);
    assert_int_equal(take_sent().window, 65535);
}

static void slow_start_begins_at_ten_segments_and_doubles(void **state UNUSED)
{
    accept_with_sack();
    write_segments(50);
    assert_int_equal(skip_sent(), 10);
    PEER_ACK(.ack = 10 * MSS);
    assert_int_equal(skip_sent(), 20);
}

static void sack_recovery_resends_only_the_holes_and_halves_the_window(void **state UNUSED)
{
    accept_with_sack();
    write_segments(10);
    skip_sent();
    PEER_ACK(.options = {.sack_count = 1, .sacks = {{1 * MSS, 2 * MSS}}});
    expect_silence();
    PEER_ACK(.options = {.sack_count = 2, .sacks = {{3 * MSS, 10 * MSS}, {1 * MSS, 2 * MSS}}});
    expect(TCP_ACK, 0, MSS);
    expect(TCP_ACK, 2 * MSS, MSS);
    expect_silence();
    PEER_ACK(.ack = 10 * MSS);
    write_segments(20);
    assert_int_equal(skip_sent(), 5);
}

static void half_of_an_odd_flight_is_rounded_up(void **state UNUSED)
{
    accept_with_sack();
    write_segments(9);
    skip_sent();
    PEER_ACK(.options = {.sack_count = 1, .sacks = {{1 * MSS, 9 * MSS}}});
    expect(TCP_ACK, 0, MSS);
    PEER_ACK(.ack = 9 * MSS);
    write_segments(20);
    assert_int_equal(skip_sent(), 5);
}

static void without_sack_three_duplicates_and_partial_acks_resend(void **state UNUSED)
{
    accept_with((struct tcp_options){.mss = MSS});
    write_segments(6);
    skip_sent();
    PEER_ACK();
    PEER_ACK();
    expect_silence();
    PEER_ACK();
    expect(TCP_ACK, 0, MSS);
    PEER_ACK();
    PEER_ACK(.ack = 3 * MSS);
    expect(TCP_ACK, 3 * MSS, MSS);
}

static void a_lost_tail_is_probed_then_timed_out_with_back_off(void **state UNUSED)
{
    accept_with_sack();
    write_segments(3);
    skip_sent();
    rig_wait(rig, 10);
    expect(TCP_ACK, 2 * MSS, MSS);
    for (uint32_t rto = 200; rto <= 1600; rto *= 2) {
        rig_wait(rig, rto - 1);
        expect_silence();
        rig_wait(rig, 1);
        if (rto > 200)
            expect(TCP_ACK, -1U, 0); /* asks whether small segments get through */
        expect(TCP_ACK, 0, MSS);
    }
    rig_wait(rig, 17000);
    expect_end(TCP_END_TIMED_OUT);
}

static void a_closed_window_is_probed_for_as_long_as_the_peer_answers(void **state UNUSED)
{
    accept_with_sack();
    PEER(.flags = TCP_ACK);
    write_segments(1);
    expect_silence();
    for (int round = 0; round < 30; round++) {
        rig_wait(rig, 4000);
        expect(TCP_ACK, -1U, 0);
        skip_sent();
        PEER(.flags = TCP_ACK);
    }
    PEER(.flags = TCP_ACK, .window = 300);
    expect(TCP_ACK, 0, 300);
}

static void keepalive_finds_a_dead_peer(void **state UNUSED)
{
    accept_with_sack();
    rig_wait(rig, 60000);
    expect(TCP_ACK, -1U, 0);
    PEER_ACK();
    rig_wait(rig, 79999);
    assert_false(rig->has_ended);
    rig_wait(rig, 1);
    expect_end(TCP_END_TIMED_OUT);
}

static void a_smaller_path_mtu_is_believed_only_for_data_in_flight(void **state UNUSED)
{
    accept_with_sack();
    write_segments(1);
    skip_sent();
    tcp_input_error(&rig->conn.flow,
                    &(struct segment_error){.sequence = base + MSS, .max_segment = 620});
    tcp_input_error(&rig->conn.flow, &(struct segment_error){.sequence = base});
    tcp_flush(&rig->stack);
    expect_silence();
    tcp_input_error(&rig->conn.flow, &(struct segment_error){.sequence = base, .max_segment = 620});
    tcp_flush(&rig->stack);
    expect(TCP_ACK, 0, 600);
    expect(TCP_ACK, 600, 400);
}

static void closing_first_waits_in_time_wait(void **state UNUSED)
{
    accept_with_sack();
    tcp_shutdown(&rig->conn);
    tcp_flush(&rig->stack);
    expect(TCP_FIN | TCP_ACK, 0, 0);
    PEER(.flags = TCP_ACK | TCP_FIN, .ack = 1, .length = 7, .window = 100);
    expect_ack(8);
    PEER(.flags = TCP_RST, .seq = 8);
    rig_wait(rig, 59999);
    PEER(.flags = TCP_ACK | TCP_FIN, .seq = 7, .ack = 1, .window = 100);
    expect_ack(8);
    rig_wait(rig, 1);
    expect_end(TCP_END_CLOSED);
}

static void a_backed_up_port_delays_segments_and_loses_none(void **state UNUSED)
{
    accept_with_sack();
    rig->net.is_backed_up = true;
    write_segments(2);
    expect_silence();
    rig->net.is_backed_up = false;
    tcp_flush(&rig->stack);
    assert_int_equal(skip_sent(), 2);
    assert_int_equal(rig->counters.of[COUNT_TCP_RETRANSMITTED], 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(offers_back_only_the_options_that_the_peer_offered),
        TEST(a_cookie_keeps_the_options_and_no_state),
        TEST(a_cookie_runs_out),
        TEST(strangers_are_reset_but_resets_are_not),
        TEST(dialling_backs_off_and_gives_up),
        TEST(only_a_reset_of_this_syn_refuses_a_dial),
        TEST(both_sides_may_dial_at_once),
        TEST(blind_resets_syns_and_data_are_challenged),
        TEST(an_old_timestamp_is_refused_and_a_new_one_echoed),
        TEST(gaps_are_reported_newest_first_and_filled),
        TEST(a_withheld_window_closes_without_shrinking_and_reopens),
        TEST(slow_start_begins_at_ten_segments_and_doubles),
        TEST(sack_recovery_resends_only_the_holes_and_halves_the_window),
        TEST(half_of_an_odd_flight_is_rounded_up),
        TEST(without_sack_three_duplicates_and_partial_acks_resend),
        TEST(a_lost_tail_is_probed_then_timed_out_with_back_off),
        TEST(a_closed_window_is_probed_for_as_long_as_the_peer_answers),
        TEST(keepalive_finds_a_dead_peer),
        TEST(a_smaller_path_mtu_is_believed_only_for_data_in_flight),
        TEST(closing_first_waits_in_time_wait),
        TEST(a_backed_up_port_delays_segments_and_loses_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* What docs/tcp-requirements.md needs beyond test_tcp.c, and paths that lose large packets. */
#include "tcp_script.h"

static void options_are_read_wherever_they_lie_and_unknown_ones_skipped(void **state UNUSED)
{
    /* A NOP, an unknown option, an MSS of 700 off the word boundary, the end, and one beyond it. */
    static const uint8_t options[] = {1, 99, 4, 0, 0, 2, 4, 2, 188, 0, 2, 4, 0, 100, 0, 0};
    send_with_options((struct tcp_fields){.flags = TCP_SYN, .seq = -1U}, options, sizeof options);
    expect(TCP_SYN | TCP_ACK, -1U, 0);
    send_with_options((struct tcp_fields){.flags = TCP_ACK, .length = 9, .window = 60000}, options,
                      sizeof options);
    expect_ack(9);
    assert_memory_equal(rig->stream, payload, 9);
    write_segments(1);
    assert_int_equal(expect(TCP_ACK, 0, 700).options.mss, 0);
}

static void an_option_of_an_illegal_length_ends_the_list(void **state UNUSED)
{
    static const uint8_t lists[][4] = {{99, 0, 1, 1}, {99, 1, 1, 1}, {8, 200, 1, 1}, {1, 1, 1, 5}};
    accept_with_sack();
    for (uint32_t i = 0; i < ARRAY_SIZE(lists); i++) {
        send_with_options((struct tcp_fields){.flags = TCP_ACK, .seq = i, .length = 1}, lists[i],
                          4);
        expect_ack(i + 1);
    }
}

static void options_that_are_sent_fill_the_header_exactly(void **state UNUSED)
{
    PEER(.flags = TCP_SYN, .seq = -1U,
         .options = {.mss = MSS, .has_scale = true, .permits_sack = true, .has_timestamps = true});
    const struct wire_segment *segment = rig_take(rig);
    uint32_t at = sizeof(struct tcp_header);
    unsigned count = 0;
    while (at < segment->length) {
        bool is_nop = segment->bytes[at] == 1;
        assert_true(is_nop || (segment->bytes[at] != 0 && segment->bytes[at + 1] >= 2));
        at += is_nop ? 1 : segment->bytes[at + 1];
        count += !is_nop;
    }
    assert_int_equal(at, segment->length);
    assert_int_equal(count, 4);
}

static void a_segment_fits_the_port_with_its_options(void **state UNUSED)
{
    accept_with((struct tcp_options){.mss = 9000, .has_timestamps = true});
    write_segments(2);
    expect(TCP_ACK, 0, RIG_MTU - 40 - TCP_TIMESTAMPS_LENGTH);
}

static uint32_t first_number(void)
{
    dial();
    tcp_discard(&rig->conn);
    return base;
}

static void first_numbers_follow_the_clock_and_the_secret(void **state UNUSED)
{
    uint32_t first = first_number();
    rig_wait(rig, 1000);
    assert_int_equal(first_number() - first, 250000);
    rig->stack.with.secret.words[1]++;
    assert_int_not_equal(first_number() - first, 250000);
}

static void a_reset_in_a_passive_handshake_leaves_the_listener(void **state UNUSED)
{
    PEER(.flags = TCP_SYN, .seq = -1U);
    skip_sent();
    PEER(.flags = TCP_RST);
    assert_false(rig->is_established || rig->is_allocated);
    accept_with_sack();
}

static void a_reset_in_a_simultaneous_handshake_ends_the_dial(void **state UNUSED)
{
    dial();
    PEER(.flags = TCP_SYN, .seq = -1U);
    PEER(.flags = TCP_RST);
    expect_end(TCP_END_RESET);
}

static void a_segment_sent_twice_is_not_timed(void **state UNUSED)
{
    accept_with((struct tcp_options){.mss = MSS});
    write_segments(1);
    rig_wait(rig, 500);
    assert_int_equal(skip_sent(), 2);
    PEER_ACK(.ack = MSS);
    assert_int_equal(tcp_rto(&rig->conn), 400);
    write_segments(1);
    rig_wait(rig, 80);
    PEER_ACK(.ack = 2 * MSS);
    assert_int_equal(tcp_rto(&rig->conn), 80 / 8 + 200);
}

static void timeouts_put_the_neighbour_in_doubt(void **state UNUSED)
{
    dial();
    rig_wait(rig, 1000);
    assert_int_equal(rig->net.doubts, 1);
    PEER(.flags = TCP_SYN | TCP_ACK, .seq = -1U, .window = 60000);
    write_segments(1);
    rig_wait(rig, 2000);
    assert_int_equal(rig->net.doubts, 2);
}

static void a_window_that_shrinks_is_obeyed_and_loses_nothing(void **state UNUSED)
{
    accept_with_sack();
    write_segments(4);
    skip_sent();
    PEER(.flags = TCP_ACK, .ack = MSS);
    write_segments(1);
    expect_silence();
    for (int round = 0; round < 10; round++) {
        rig_wait(rig, 4000);
        assert_true(skip_sent() > 0);
        PEER(.flags = TCP_ACK, .ack = MSS);
    }
    PEER(.flags = TCP_ACK, .ack = 4 * MSS, .window = 0x8000);
    expect(TCP_ACK, 4 * MSS, MSS);
}

static void a_sliver_of_window_waits_while_data_is_in_flight(void **state UNUSED)
{
    accept_with_sack();
    PEER(.flags = TCP_ACK, .window = MSS + 10);
    write_segments(3);
    expect(TCP_ACK, 0, MSS);
    expect_silence();
    PEER(.flags = TCP_ACK, .ack = MSS, .window = MSS);
    expect(TCP_ACK, MSS, MSS);
}

static void a_short_write_leaves_at_once_and_is_pushed(void **state UNUSED)
{
    accept_with_sack();
    for (int i = 0; i < 2; i++) {
        assert_true(tcp_write(&rig->conn, payload, 10));
        tcp_flush(&rig->stack);
        assert_true(((const struct tcp_header *)rig_take(rig)->bytes)->flags & TCP_PSH);
    }
}

static void one_acknowledgement_covers_a_round(void **state UNUSED)
{
    accept_with_sack();
    is_mid_round = true;
    for (uint32_t i = 0; i < 5; i++)
        PEER_ACK(.seq = i * MSS, .length = MSS);
    expect_silence();
    tcp_flush(&rig->stack);
    expect_ack(5 * MSS);
    expect_silence();
}

static void a_reset_gets_through_a_closed_window(void **state UNUSED)
{
    rig->stack.receive_window = 0;
    accept_with_sack();
    PEER_ACK(.length = 1);
    assert_int_equal(take_sent().window, 0);
    PEER(.flags = TCP_RST);
    expect_end(TCP_END_RESET);
}

/* Plays a path that loses segments of more than `largest` bytes, until all is acknowledged. */
static void carry_up_to(uint32_t largest)
{
    for (uint32_t arrived = 0; arrived != rig->conn.queue_end - base; rig_wait(rig, 1)) {
        assert_false(rig->has_ended);
        while (rig->net.taken != rig->net.sent) {
            struct tcp_fields out = take_sent();
            if (out.length > largest)
                continue;
            if (out.seq <= arrived)
                arrived = MAX(arrived, out.seq + out.length);
            PEER_ACK(.ack = arrived);
        }
    }
}

static void a_black_hole_is_found_in_steps_and_forgotten(void **state UNUSED)
{
    accept_with((struct tcp_options){.mss = 1460, .permits_sack = true});
    write_segments(8);
    carry_up_to(900);
    assert_int_equal(rig->conn.mss, 536);
    assert_int_equal(rig->counters.of[COUNT_TCP_BLACK_HOLES], 2);
    assert_true(rig->timers.now < 1000 + 4000);
    for (int minute = 0; minute < 11; minute++) {
        rig_wait(rig, 60000);
        PEER_ACK(.ack = 8 * MSS);
    }
    assert_int_equal(rig->conn.mss, 1460);
}

static void neither_an_outage_nor_a_full_peer_is_a_black_hole(void **state UNUSED)
{
    accept_with((struct tcp_options){.mss = 1460});
    write_segments(2);
    for (int ms = 0; ms < 5000; ms++, rig_wait(rig, 1))
        if (skip_sent() > 0)
            PEER_ACK();
    rig_wait(rig, 5000);
    skip_sent();
    carry_up_to(1460);
    assert_int_equal(rig->conn.mss, 1460);
}

static void a_quiet_peer_keeps_no_gaps(void **state UNUSED)
{
    accept_with_sack();
    PEER_ACK(.seq = 5, .length = 1);
    assert_int_not_equal(pool_in_use(&rig->chunks), 0);
    rig_wait(rig, 60000);
    assert_int_equal(pool_in_use(&rig->chunks), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(options_are_read_wherever_they_lie_and_unknown_ones_skipped),
        TEST(an_option_of_an_illegal_length_ends_the_list),
        TEST(options_that_are_sent_fill_the_header_exactly),
        TEST(a_segment_fits_the_port_with_its_options),
        TEST(first_numbers_follow_the_clock_and_the_secret),
        TEST(a_reset_in_a_passive_handshake_leaves_the_listener),
        TEST(a_reset_in_a_simultaneous_handshake_ends_the_dial),
        TEST(a_segment_sent_twice_is_not_timed),
        TEST(timeouts_put_the_neighbour_in_doubt),
        TEST(a_window_that_shrinks_is_obeyed_and_loses_nothing),
        TEST(a_sliver_of_window_waits_while_data_is_in_flight),
        TEST(a_short_write_leaves_at_once_and_is_pushed),
        TEST(one_acknowledgement_covers_a_round),
        TEST(a_reset_gets_through_a_closed_window),
        TEST(a_black_hole_is_found_in_steps_and_forgotten),
        TEST(neither_an_outage_nor_a_full_peer_is_a_black_hole),
        TEST(a_quiet_peer_keeps_no_gaps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

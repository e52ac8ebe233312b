/* Two stacks exchange streams over a link that loses, repeats and reorders. */
#include "seeded.h"
#include "tcp_rig.h"
#include "unit.h"

enum {
    SEEDS = 60,
    STREAM = 300000,
    HELD = 2048,
    TIME_LIMIT_MS = 600000,
};

struct direction {
    struct rig *from;
    struct rig *to;
    uint32_t written;
    uint8_t stream[STREAM];
    unsigned held_count;
    struct {
        uint64_t due;
        struct wire_segment segment;
    } held[HELD];
};

struct weather {
    struct seeded random;
    uint32_t loss_percent;
    uint32_t jitter_ms;
};

static bool chance(struct weather *weather, uint32_t percent)
{
    return seeded_below(&weather->random, 100) < percent;
}

static void carry(struct direction *way, struct weather *weather)
{
    uint64_t now = way->from->timers.now;
    for (struct wire_segment *segment; (segment = rig_take(way->from));) {
        int copies = chance(weather, weather->loss_percent) ? 0 : 1 + chance(weather, 2);
        for (; copies > 0 && way->held_count < HELD; copies--) {
            way->held[way->held_count].due =
                now + 2 + seeded_below(&weather->random, weather->jitter_ms);
            way->held[way->held_count++].segment = *segment;
        }
    }
    unsigned kept = 0;
    for (unsigned i = 0; i < way->held_count; i++) {
        if (way->held[i].due <= now)
            rig_deliver(way->to, &way->held[i].segment);
        else if (kept++ != i)
            way->held[kept - 1] = way->held[i];
    }
    way->held_count = kept;
}

static void act(struct direction *way, struct weather *weather)
{
    struct rig *rig = way->from;
    struct tcp_conn *conn = &rig->conn;
    rig->net.is_backed_up = chance(weather, 2);
    rig->appetite = chance(weather, 1) ? seeded_below(&weather->random, 1000) : UINT32_MAX;
    if (!rig->is_established || rig->has_ended)
        return;
    if (chance(weather, 3))
        tcp_withhold(conn, chance(weather, 30) ? TCP_MAX_WINDOW : 0);
    while (way->written < STREAM && tcp_has_room(conn)) {
        uint32_t length = 1 + seeded_below(&weather->random, 5000);
        length = MIN(length, STREAM - way->written);
        assert_true(tcp_write(conn, way->stream + way->written, length));
        way->written += length;
    }
    if (way->written == STREAM)
        tcp_shutdown(conn);
}

static bool is_over(const struct rig *rig)
{
    return rig->has_ended || rig->conn.state == TCP_STATE_TIME_WAIT;
}

/* A clock at which the dialler's sequence numbers wrap a third of the way through. */
static uint64_t time_before_wrap(const struct ip_endpoint *server)
{
    struct rig *rig = rig_create("192.0.2.1", 1, 1);
    assert_true(tcp_connect(&rig->stack, &rig->conn, &rig_handler, server));
    uint32_t distance = 0U - STREAM / 3 - rig->conn.snd_una;
    rig_free(rig);
    return 1 + distance / 250;
}

static void exchange(uint32_t seed, uint64_t *retransmitted)
{
    static struct direction ways[2];
    struct weather weather = {seeded_from(seed), seed % 4 * 2, seed % 3 * 3};
    struct ip_endpoint server = {.port = 4022};
    assert_true(ip_parse("192.0.2.2", &server.address));
    uint64_t start = time_before_wrap(&server);
    struct rig *rigs[] = {rig_create("192.0.2.1", start, 1),
                          rig_create("192.0.2.2", start, seed % 7 == 0 ? 0 : 1)};
    for (int i = 0; i < 2; i++) {
        ways[i].from = rigs[i];
        ways[i].to = rigs[1 - i];
        ways[i].written = ways[i].held_count = 0;
        seeded_fill(&weather.random, ways[i].stream, STREAM);
    }
    assert_true(tcp_connect(&rigs[0]->stack, &rigs[0]->conn, &rig_handler, &server));
    uint32_t first_seq = rigs[0]->conn.snd_una;
    rigs[0]->conn.has_sack = seed % 5 != 1;
    rigs[0]->conn.has_timestamps = seed % 5 != 2;
    rigs[0]->conn.has_scaling = seed % 5 != 3;

    /* A lost last step of the handshake is past mending when the listener kept no state. */
    struct weather calm = {seeded_from(seed), 0, 0};
    for (int ms = 0; ms < TIME_LIMIT_MS && !(is_over(rigs[0]) && is_over(rigs[1])); ms++) {
        for (int i = 0; i < 2; i++) {
            act(&ways[i], &weather);
            rig_wait(rigs[i], 1);
            carry(&ways[i], seed % 7 == 0 && !rigs[1]->is_established ? &calm : &weather);
        }
    }
    assert_true(rigs[0]->conn.snd_una < first_seq);
    for (int i = 0; i < 2; i++) {
        if (!ways[i].to->peer_finished || ways[i].to->received != STREAM)
            fail_msg("seed %u: %u bytes arrived", seed, ways[i].to->received);
        assert_memory_equal(ways[i].to->stream, ways[i].stream, STREAM);
        *retransmitted += rigs[i]->counters.of[COUNT_TCP_RETRANSMITTED];
    }
    rig_free(rigs[0]);
    rig_free(rigs[1]);
}

static void streams_arrive_whole_in_any_weather(void **state UNUSED)
{
    uint64_t retransmitted = 0;
    for (uint32_t seed = 0; seed < SEEDS; seed++)
        exchange(seed, &retransmitted);
    assert_true(retransmitted > SEEDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(streams_arrive_whole_in_any_weather)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

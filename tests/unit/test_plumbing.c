/* Byte queues, timers, checksums, the scoreboard and addresses, each against a plain model. */
#include "base/byte_queue.h"
#include "base/key_table.h"
#include "base/timer.h"
#include "net/checksum.h"
#include "seeded.h"
#include "tcp/scoreboard.h"
#include "unit.h"

static void a_byte_queue_is_a_window_on_what_was_appended(void **state UNUSED)
{
    static uint8_t model[1 << 22];
    static uint8_t out[20000];
    struct seeded random = seeded_from(1);
    struct arena arena = arena_on_heap();
    struct pool chunks;
    struct byte_queue queue = {0};
    pool_init(&chunks, &arena, CHUNK_SIZE, 12);
    seeded_fill(&random, model, sizeof model);

    unsigned refusals = 0;
    for (uint32_t first = 0, last = 0; last + sizeof out < sizeof model;) {
        uint32_t length = seeded_below(&random, seeded_below(&random, 2) ? 100 : sizeof out);
        struct byte_queue aside = {0};
        bool fits = byte_queue_append(seeded_below(&random, 4) ? &queue : &aside, &chunks,
                                      model + last, length);
        byte_queue_splice(&queue, &aside);
        last += fits ? length : 0;
        refusals += !fits;
        assert_int_equal(queue.length, last - first);

        uint32_t offset = seeded_below(&random, last - first);
        length = seeded_below(&random, MIN(last - first - offset, (uint32_t)sizeof out));
        byte_queue_read(&queue, offset, out, length);
        assert_memory_equal(out, model + first + offset, length);
        length = seeded_below(&random, 12) ? 0 : seeded_below(&random, last - first + 1);
        byte_queue_drop(&queue, &chunks, length);
        first += length;
    }
    assert_true(refusals > 0);
    byte_queue_clear(&queue, &chunks);
    assert_int_equal(pool_in_use(&chunks), 0);
    arena_release(&arena);
}

static struct timer_wheel wheel;
static struct timer timers[200];
static uint64_t due[ARRAY_SIZE(timers)];

static void fire(struct timer *timer)
{
    assert_in_range(due[timer - timers], 1, wheel.now);
    due[timer - timers] = 0;
}

static void timers_fire_once_and_never_early_or_late(void **state UNUSED)
{
    struct seeded random = seeded_from(2);
    timer_wheel_init(&wheel, 1);
    for (int step = 0; step < 20000; step++) {
        uint32_t which = seeded_below(&random, ARRAY_SIZE(timers));
        timers[which].expire = fire;
        due[which] = wheel.now + 1 + seeded_below(&random, 3 * TIMER_SLOTS);
        timer_set(&wheel, &timers[which], due[which]);
        if (step % 5 == 0) {
            timer_cancel(&timers[which]);
            due[which] = 0;
        }
        timer_wheel_advance(&wheel, wheel.now + seeded_below(&random, step % 999 ? 40 : 9000));
        for (size_t i = 0; i < ARRAY_SIZE(timers); i++)
            assert_true(due[i] == 0 || due[i] > wheel.now);
    }
}

static uint16_t plain_checksum(const uint8_t *bytes, uint32_t length)
{
    uint64_t sum = 0;
    for (uint32_t i = 0; i < length; i++)
        sum += (uint32_t)bytes[i] << (i % 2 ? 0 : 8);
    while (sum >> 16)
        sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t)~sum;
}

static void checksums_match_rfc_1071_at_every_length_and_alignment(void **state UNUSED)
{
    static uint8_t bytes[65535];
    struct seeded random = seeded_from(3);
    seeded_fill(&random, bytes, sizeof bytes);
    for (uint32_t length = 0; length < 2000; length++) {
        const uint8_t *start = bytes + length % 37;
        assert_int_equal(ntohs(checksum_finish(checksum_sum(start, length))),
                         plain_checksum(start, length));
        uint8_t room[2100] = {0};
        uint8_t *copy = room + 1 + length % 67;
        assert_int_equal(ntohs(checksum_finish(checksum_copy(copy, start, length))),
                         plain_checksum(start, length));
        assert_memory_equal(copy, start, length);
        assert_int_equal(copy[-1] | copy[length], 0);
    }
    memset(bytes, 0xff, sizeof bytes);
    assert_int_equal(ntohs(checksum_finish(checksum_sum(bytes, sizeof bytes))),
                     plain_checksum(bytes, sizeof bytes));
}

static void the_scoreboard_never_claims_more_than_it_was_told(void **state UNUSED)
{
    enum {
        SPAN = 400,
        BASE = -200
    };
    for (uint32_t seed = 0; seed < 200; seed++) {
        struct seeded random = seeded_from(seed);
        struct scoreboard board = {0};
        bool told[SPAN + 8] = {0};
        bool was_full = false;
        for (uint32_t count = seed % 60; count > 0; count--) {
            uint32_t start = seeded_below(&random, SPAN);
            uint32_t length = 1 + seeded_below(&random, 8);
            memset(told + start, true, length);
            was_full |= board.count == SCOREBOARD_RANGES;
            scoreboard_add(&board, (struct seq_range){start + (uint32_t)BASE,
                                                      start + length + (uint32_t)BASE});
        }
        for (uint32_t at = 0; at < SPAN; at++) {
            struct seq_range byte = {at + (uint32_t)BASE, at + 1 + (uint32_t)BASE};
            struct seq_range hole = scoreboard_first_hole(&board, byte);
            uint32_t covered = scoreboard_covered(&board, byte);
            assert_int_equal(hole.end - hole.start, 1 - covered);
            assert_true(was_full ? covered <= told[at] : covered == told[at]);
        }
    }
}

static bool contains(const char *prefix_text, const char *address_text)
{
    struct ip_prefix prefix;
    struct ip_address address;
    assert_true(ip_prefix_parse(prefix_text, &prefix));
    assert_true(ip_parse(address_text, &address));
    return ip_prefix_contains(&prefix, &address);
}

static void prefixes_hold_their_own_family_only(void **state UNUSED)
{
    assert_true(contains("192.0.2.10/25", "192.0.2.127"));
    assert_false(contains("192.0.2.10/25", "192.0.2.128"));
    assert_false(contains("192.0.2.10", "192.0.2.11"));
    assert_true(contains("0.0.0.0/0", "203.0.113.1"));
    assert_true(contains("2001:db8::/33", "2001:db8:7fff::1"));
    assert_false(contains("2001:db8::/33", "2001:db8:8000::1"));
    assert_false(contains("::/0", "203.0.113.1"));
    assert_true(contains("::ffff:192.0.2.0/120", "192.0.2.1"));
    /* That would be all of IPv4, and not what it seems to say. */
    assert_false(ip_prefix_parse("::ffff:192.0.2.0/24", &(struct ip_prefix){0}));
    static const char *const bad[] = {"",           "1.2.3",      "1.2.3.4/",
                                      "1.2.3.4/33", "1.2.3.4/-1", "::/129"};
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_false(ip_prefix_parse(bad[i], &(struct ip_prefix){0}));
}

static void keys_chosen_to_collide_in_one_table_spread_in_the_next(void **state UNUSED)
{
    struct arena arena = arena_on_heap();
    struct key_table known;
    key_table_init(&known, &arena, 1);
    uint64_t keys[16];
    struct seeded random = seeded_from(1);
    for (size_t count = 0; count < ARRAY_SIZE(keys);) {
        seeded_fill(&random, (uint8_t *)&keys[count], sizeof *keys);
        count += key_table_bucket(&known, keys[count]) == known.buckets;
    }
    struct key_table fresh;
    key_table_init(&fresh, &arena, 1);
    unsigned together = 0;
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        together += key_table_bucket(&fresh, keys[i]) == key_table_bucket(&fresh, keys[0]);
    assert_in_range(together, 1, 6);
    arena_release(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_byte_queue_is_a_window_on_what_was_appended),
        cmocka_unit_test(timers_fire_once_and_never_early_or_late),
        cmocka_unit_test(checksums_match_rfc_1071_at_every_length_and_alignment),
        cmocka_unit_test(the_scoreboard_never_claims_more_than_it_was_told),
        cmocka_unit_test(keys_chosen_to_collide_in_one_table_spread_in_the_next),
        cmocka_unit_test(prefixes_hold_their_own_family_only),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

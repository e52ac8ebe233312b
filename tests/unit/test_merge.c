#include "net/checksum.h"
#include "net/merge.h"
#include "seeded.h"
#include "unit.h"

enum {
    COUNT = 30,
    HEADER = 32,
    FIRST_SEQUENCE = -2000, /* so that the numbers wrap */
};

static uint8_t stream[COUNT * 1500];
static uint8_t packets[COUNT][HEADER + 1500];
static struct segment segments[COUNT];
static uint32_t offsets[COUNT + 1];
static struct merged merged;

static void seal(const struct segment *segment)
{
    segment->header->checksum = 0;
    segment->header->checksum =
        checksum_finish(checksum_tcp_pseudo_header(&segment->key, segment->length) +
                        checksum_sum(segment->header, segment->length));
}

/* Consecutive segments of `stream`, of odd and even lengths up to `longest`. */
static void cut_stream(uint32_t shortest, uint32_t longest)
{
    struct seeded random = seeded_from(longest);
    seeded_fill(&random, stream, sizeof stream);
    for (unsigned i = 0; i < COUNT; i++) {
        uint32_t length = shortest + seeded_below(&random, longest - shortest + 1);
        struct tcp_header *header = (struct tcp_header *)packets[i];
        *header = (struct tcp_header){.sequence = htonl((uint32_t)FIRST_SEQUENCE + offsets[i]),
                                      .data_offset = HEADER / 4 << 4,
                                      .flags = TCP_ACK | (i % 3 ? 0 : TCP_PSH)};
        memset(header + 1, 1, HEADER - sizeof *header);
        memcpy(packets[i] + HEADER, stream + offsets[i], length);
        segments[i] = (struct segment){.key = {ip_from_v4(1), ip_from_v4(2), 0, 0},
                                       .length = (uint16_t)(HEADER + length),
                                       .header = header};
        seal(&segments[i]);
        offsets[i + 1] = offsets[i] + length;
    }
}

static void expect_merged(unsigned count)
{
    assert_int_equal(merge_segments(&merged, segments, COUNT), count);
    if (count == 0)
        return;
    assert_int_equal(merged.segment.length, HEADER + offsets[count]);
    assert_memory_equal(merged.segment.header, packets[0], HEADER);
    assert_memory_equal((uint8_t *)merged.segment.header + HEADER, stream, offsets[count]);
}

static void segments_of_any_length_become_one(void **state UNUSED)
{
    for (uint32_t longest = 1; longest < 1000; longest += 37) {
        cut_stream(1, longest);
        expect_merged(COUNT);
    }
}

static void merging_stops_when_the_room_is_full(void **state UNUSED)
{
    cut_stream(1448, 1448);
    expect_merged((MERGE_ROOM - HEADER) / 1448);
}

static void merging_stops_before_a_damaged_segment(void **state UNUSED)
{
    for (unsigned damaged = 0; damaged < 4; damaged++) {
        cut_stream(600, 700);
        packets[damaged][HEADER + 599] ^= 0x40;
        expect_merged(damaged);
    }
}

static void merging_stops_before_a_header_with_news(void **state UNUSED)
{
    for (unsigned at = offsetof(struct tcp_header, sequence); at < HEADER; at++) {
        if (at >= offsetof(struct tcp_header, checksum) && at < sizeof(struct tcp_header))
            continue;
        cut_stream(600, 700);
        packets[2][at] ^= 1;
        seal(&segments[2]);
        expect_merged(2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(segments_of_any_length_become_one),
        cmocka_unit_test(merging_stops_when_the_room_is_full),
        cmocka_unit_test(merging_stops_before_a_damaged_segment),
        cmocka_unit_test(merging_stops_before_a_header_with_news),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

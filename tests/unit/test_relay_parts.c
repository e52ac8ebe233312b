/* The framer and the backlog, on their own. */
#include "relay/backlog.h"
#include "relay/framer.h"
#include "seeded.h"
#include "unit.h"

enum {
    LIMIT = 1 << 20,
};

static struct arena arena;
static struct frame_buffers buffers;
static struct timer_wheel timers;
static struct counters counters;
static struct store store;
static uint8_t stream[1 << 20];

static struct frame_message *make_frame(uint8_t *at, uint32_t length, uint64_t sequence)
{
    struct frame_message *frame = memset(at, (int)(sequence & 0xff), length);
    *frame = (struct frame_message){.header = {.length = length, .type = FRAME_DATA},
                                    .time_to_live_ms = 60000,
                                    .sequence = sequence,
                                    .to_service_length = 1};
    return frame;
}

static uint8_t *greet(void)
{
    struct frame_hello hello = frame_make_hello(0, 0);
    return mempcpy(stream, &hello, sizeof hello);
}

static void frames_are_the_same_however_the_stream_is_cut(void **state UNUSED)
{
    for (uint32_t seed = 0; seed < 40; seed++) {
        struct seeded random = seeded_from(seed);
        uint8_t *end = greet();
        for (uint32_t i = 0; i < 15; i++) {
            uint32_t length = i == 7 ? FRAME_MAX_LENGTH : 81 + seeded_below(&random, 1U << i);
            end += make_frame(end, length, i)->header.length;
        }
        struct framer framer = {0};
        const uint8_t *expected = stream;
        for (uint8_t *next = stream; next < end;) {
            const uint8_t *cut = next + 1 + seeded_below(&random, 1U << seed % 14);
            struct framer_output out;
            while (framer_next(&framer, &buffers, &next, MIN(cut, end), &out) == FRAMER_FRAME) {
                assert_memory_equal(out.frame, expected, out.frame->length);
                expected += out.frame->length;
                framer_release(&out);
            }
            assert_ptr_equal(next, MIN(cut, end));
        }
        assert_ptr_equal(expected, end);
    }
}

static enum frame_fault first_fault(const uint8_t *end)
{
    struct framer framer = {0};
    struct framer_output out = {0};
    uint8_t *next = stream;
    enum framer_result result;
    while ((result = framer_next(&framer, &buffers, &next, end, &out)) == FRAMER_FRAME)
        framer_release(&out);
    framer_reset(&framer, &buffers);
    return result == FRAMER_FAULT ? out.fault : FRAME_OK;
}

static void each_fault_is_named(void **state UNUSED)
{
    static const struct {
        size_t offset;
        uint8_t value;
        enum frame_fault fault;
    } cases[] = {
        {5, 0xff, FRAME_OK},
        {2, 1, FRAME_BAD_LENGTH},
        {1, 0, FRAME_BAD_LENGTH},
        {4, 0, FRAME_UNKNOWN_TYPE},
        {4, 8, FRAME_UNKNOWN_TYPE},
        {4, 1, FRAME_OUT_OF_PLACE},
        {7, 1, FRAME_RESERVED_SET},
        {72, 0, FRAME_BAD_NAME_LENGTH},
        {73, 3, FRAME_BAD_NAME_LENGTH},
        {79, 4, FRAME_BAD_NAME_LENGTH},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        uint8_t *frame = (uint8_t *)make_frame(greet(), 1024, 0);
        frame[cases[i].offset] = cases[i].value;
        assert_int_equal(first_fault(frame + 1024), cases[i].fault);
    }
    make_frame(stream, 1024, 0);
    assert_int_equal(first_fault(stream + sizeof(struct frame_header)), FRAME_NOT_HELLO);
}

static void a_frame_without_a_buffer_is_left_for_later(void **state UNUSED)
{
    struct pool *largest = &buffers.classes[FRAME_BUFFER_CLASSES - 1];
    struct framer framer = {.greeted = true};
    struct framer_output out;
    uint8_t *next = stream;
    make_frame(stream, FRAME_MAX_LENGTH, 1);
    framer_next(&framer, &buffers, &next, stream + 3, &out);
    largest->available = 0;
    assert_int_equal(framer_next(&framer, &buffers, &next, stream + 100, &out), FRAMER_EXHAUSTED);
    assert_ptr_equal(next, stream + 3);
    largest->available = largest->capacity;
    assert_int_equal(framer_next(&framer, &buffers, &next, stream + FRAME_MAX_LENGTH, &out),
                     FRAMER_FRAME);
    assert_memory_equal(out.frame, stream, FRAME_MAX_LENGTH);
    framer_release(&out);
}

static void half_frames_leave_a_quarter_of_the_buffers_to_proven_framers(void **state UNUSED)
{
    static struct framer crowd[300];
    struct framer proven = {.greeted = true};
    struct framer_output out;
    uint8_t *next = stream;
    make_frame(stream, FRAME_MAX_LENGTH, 1);
    framer_next(&proven, &buffers, &next, stream + 100, &out);
    assert_false(framer_holds_scarce_buffer(&proven, &buffers));
    framer_next(&proven, &buffers, &next, stream + FRAME_MAX_LENGTH, &out);
    framer_release(&out);

    for (size_t i = 0; i < ARRAY_SIZE(crowd); i++) {
        crowd[i].greeted = true;
        next = stream;
        framer_next(&crowd[i], &buffers, &next, stream + 100, &out);
        assert_int_equal(framer_holds_scarce_buffer(&crowd[i], &buffers), i >= 128 && i < 192);
    }
    next = stream;
    framer_next(&proven, &buffers, &next, stream + 100, &out);
    assert_ptr_equal(next, stream + 100);
    framer_reset(&proven, &buffers);
    for (size_t i = 0; i < ARRAY_SIZE(crowd); i++)
        framer_reset(&crowd[i], &buffers);
}

static bool offer(struct backlog *backlog, uint64_t sequence, uint8_t type, uint32_t time_to_live)
{
    struct message message = {make_frame(stream, 1024, sequence),
                              {.since = (uint32_t)timers.now, .length = 1024}};
    message.frame->header.type = type;
    message.frame->time_to_live_ms = time_to_live;
    backlog->is_stalled = true;
    return backlog_make_room(backlog, &message) && backlog_push(backlog, &message);
}

static unsigned fill(struct backlog *backlog, uint8_t type)
{
    unsigned count = 0;
    while (offer(backlog, count, type, 60000))
        count++;
    return count;
}

static void wait_ms(uint32_t ms)
{
    while (ms-- > 0)
        timer_wheel_advance(&timers, timers.now + 1);
}

static void stalled_backlogs_share_evenly_and_leave_room_for_acks(void **state UNUSED)
{
    struct backlog first;
    struct backlog second;
    backlog_init(&first, &store);
    backlog_init(&second, &store);
    assert_int_equal(fill(&first, FRAME_DATA), 768);
    assert_int_equal(fill(&second, FRAME_DATA), 384);
    assert_int_equal(first.bytes, second.bytes);
    assert_int_equal(counters.of[COUNT_DROP_QUEUE_FULL], 384);
    assert_int_equal(fill(&first, FRAME_ACK), 64);
    wait_ms(60000);
    assert_int_equal(counters.of[COUNT_DROP_EXPIRED], 832);
}

static void a_flowing_backlog_is_never_cut(void **state UNUSED)
{
    struct backlog flowing;
    struct backlog stalled;
    backlog_init(&flowing, &store);
    backlog_init(&stalled, &store);
    fill(&flowing, FRAME_DATA);
    flowing.is_stalled = false;
    assert_int_equal(fill(&stalled, FRAME_DATA), 0);
    wait_ms(60000);
}

static void messages_expire_out_of_turn_and_the_rest_keep_their_order(void **state UNUSED)
{
    struct backlog backlog;
    backlog_init(&backlog, &store);
    for (uint64_t i = 0; i < 700; i++)
        assert_true(offer(&backlog, i, FRAME_DATA, i % 2 ? 500 : 60000));
    wait_ms(499);
    assert_int_equal(store_backlog_messages(&store), 700);
    wait_ms(60);
    assert_int_equal(store_backlog_messages(&store), 350);
    struct message message;
    for (uint64_t i = 0; i < 700; i += 2) {
        assert_true(backlog_peek(&backlog, &message));
        assert_int_equal(message.frame->sequence, i);
        backlog_pop(&backlog);
    }
}

static int set_up(void **state UNUSED)
{
    arena = arena_on_heap();
    counters = (struct counters){{0}};
    store = (struct store){0};
    /* The notes' clock wraps during each test. */
    timer_wheel_init(&timers, UINT32_MAX - 100);
    frame_buffers_init(&buffers, &arena);
    store_init(&store, &arena, LIMIT, 64, &timers, &counters);
    return 0;
}

static int tear_down(void **state UNUSED)
{
    assert_int_equal(pool_in_use(&store.chunks), 0);
    assert_int_equal(store_bytes(&store), 0);
    for (int i = 0; i < FRAME_BUFFER_CLASSES; i++)
        assert_int_equal(pool_in_use(&buffers.classes[i]), 0);
    arena_release(&arena);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(frames_are_the_same_however_the_stream_is_cut),
        TEST(each_fault_is_named),
        TEST(a_frame_without_a_buffer_is_left_for_later),
        TEST(half_frames_leave_a_quarter_of_the_buffers_to_proven_framers),
        TEST(stalled_backlogs_share_evenly_and_leave_room_for_acks),
        TEST(a_flowing_backlog_is_never_cut),
        TEST(messages_expire_out_of_turn_and_the_rest_keep_their_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

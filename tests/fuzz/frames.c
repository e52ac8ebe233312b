/*
 * Four segment sizes of a byte each, then a stream of frames. However the stream is cut, the framer
 * must give the same frames, byte for byte, and the same fault.
 */
#include "fuzz.h"
#include "relay/framer.h"

enum {
    SIZES = 4,
};

struct outcome {
    size_t framed_bytes;
    enum frame_fault fault;
};

static struct frame_buffers buffers;

int LLVMFuzzerInitialize(int *argc UNUSED, char ***argv UNUSED)
{
    static struct arena arena;
    arena = arena_on_heap();
    frame_buffers_init(&buffers, &arena);
    return 0;
}

/* What the framer's users take for granted. */
static void check_frame(const struct frame_header *frame, bool is_first)
{
    REQUIRE(frame->length <= FRAME_MAX_LENGTH && is_first == (frame->type == FRAME_HELLO));
    if (frame_is_message(frame)) {
        const struct frame_message *message = (const struct frame_message *)frame;
        REQUIRE(message->to_service_length > 0 && message->to_service_length <= FRAME_MAX_NAME);
        REQUIRE(frame_body_offset(message) <= frame->length);
    } else if (is_first) {
        const struct frame_hello *hello = (const struct frame_hello *)frame;
        REQUIRE(sizeof *hello + hello->database_length <= frame->length);
    } else {
        REQUIRE(frame->type == FRAME_ROLE_QUERY || frame->type == FRAME_ROLE);
        REQUIRE(frame_role_service_length((const struct frame_role *)frame) <= FRAME_MAX_NAME);
    }
}

static void feed(struct framer *framer, struct input segment, struct input stream,
                 struct outcome *outcome)
{
    uint8_t *start = input_copy(segment);
    uint8_t *next = start;
    struct framer_output out;
    enum framer_result result;
    while ((result = framer_next(framer, &buffers, &next, start + segment.size, &out)) ==
           FRAMER_FRAME) {
        check_frame(out.frame, outcome->framed_bytes == 0);
        REQUIRE(memcmp(out.frame, stream.bytes + outcome->framed_bytes, out.frame->length) == 0);
        outcome->framed_bytes += out.frame->length;
        framer_release(&out);
    }
    if (result == FRAMER_FAULT)
        outcome->fault = out.fault;
    REQUIRE(result == FRAMER_FAULT ? out.fault != FRAME_OK : next == start + segment.size);
    free(start);
}

static struct outcome cut(struct input stream, const size_t sizes[SIZES])
{
    struct framer framer = {0};
    struct outcome outcome = {0};
    struct input rest = stream;
    for (size_t i = 0; rest.size > 0 && outcome.fault == FRAME_OK; i++)
        feed(&framer, input_take(&rest, sizes[i % SIZES]), stream, &outcome);
    framer_reset(&framer, &buffers);
    for (size_t i = 0; i < FRAME_BUFFER_CLASSES; i++)
        REQUIRE(pool_in_use(&buffers.classes[i]) == 0);
    return outcome;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct input input = {bytes, size};
    size_t sizes[SIZES];
    for (size_t i = 0; i < SIZES; i++)
        sizes[i] = (size_t)(1 + input_number(&input, 1)) << 2 * i;
    struct outcome whole = cut(input, (size_t[SIZES]){SIZE_MAX});
    struct outcome in_pieces = cut(input, sizes);
    REQUIRE(whole.framed_bytes == in_pieces.framed_bytes && whole.fault == in_pieces.fault);
    return 0;
}

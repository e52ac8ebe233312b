/* The workload as Shunt's frames. */
#include "protocol.h"

enum {
    TIME_TO_LIVE_MS = 3600 * 1000,
    LONGEST_WAIT_MS = 60 * 1000, /* that a forwarder may take off it */
};

static void greet(const struct workload *workload UNUSED, uint32_t hop UNUSED, FILE *out)
{
    struct frame_hello hello = frame_make_hello(0, 0);
    (void)fwrite(&hello, sizeof hello, 1, out);
}

static uint32_t header_length(const struct workload *workload)
{
    return (uint32_t)sizeof(struct frame_message) + 2 * workload->name_length;
}

/*
 * struct frame_message, in pieces that stay in registers. Storing its fields one by one and then
 * copying or comparing them stalls the processor.
 */
struct header {
    two_words start, conversation, to_instance, from_instance, end;
};

static_assert(sizeof(struct header) == sizeof(struct frame_message), "they are the same bytes");

static ALWAYS_INLINE struct header make_header(const struct workload *workload,
                                               const struct stamp *stamp, bool has_instance,
                                               uint64_t hops_left, uint32_t time_to_live_ms)
{
    uint64_t length = header_length(workload) + workload->body_length;
    return (struct header){
        .start = {length | (uint64_t)FRAME_DATA << 32 | hops_left << 48, time_to_live_ms},
        .conversation = workload_instance_words(stamp->target ^ stamp->connection << 16),
        .to_instance = workload_instance_words(stamp->target) & -(uint64_t)has_instance,
        .from_instance = workload_instance_words(~stamp->connection),
        .end = {stamp->sequence, workload->name_length | workload->name_length << 16},
    };
}

static ALWAYS_INLINE struct header header_as_sent(const struct workload *workload,
                                                  const struct stamp *stamp)
{
    bool has_instance = workload_target(workload, stamp->target).message_has_instance;
    return make_header(workload, stamp, has_instance, FRAME_INITIAL_HOPS, TIME_TO_LIVE_MS);
}

static uint32_t write_frame(const struct workload *workload, const struct stamp *stamp,
                            uint8_t *out)
{
    struct header header = header_as_sent(workload, stamp);
    two_words *words = (two_words *)out;
    words[0] = header.start;
    words[1] = header.conversation;
    words[2] = header.to_instance;
    words[3] = header.from_instance;
    words[4] = header.end;
    workload_write_names(workload, stamp->target, (char *)out + sizeof header,
                         2 * workload->name_length);
    workload_write_body(workload, stamp, out + header_length(workload));
    return header_length(workload) + workload->body_length;
}

static uint64_t measure(const uint8_t *bytes, uint32_t length)
{
    const struct frame_header *header = (const struct frame_header *)bytes;
    return length < sizeof *header ? sizeof *header : MAX(header->length, sizeof *header);
}

static enum unit_kind open_frame(const struct workload *workload, struct unit unit,
                                 const uint8_t **body)
{
    if (unit.length == header_length(workload) + workload->body_length &&
        frame_is_message((const struct frame_header *)unit.bytes)) {
        *body = unit.bytes + header_length(workload);
        return UNIT_MESSAGE;
    }
    bool is_hello = frame_check_hello((const struct frame_hello *)unit.bytes) == FRAME_OK;
    return is_hello ? UNIT_GREETING : UNIT_UNEXPECTED;
}

static ALWAYS_INLINE bool has_header(struct header header, const uint8_t *bytes)
{
    const two_words *words = (const two_words *)bytes;
    two_words unlike = (words[0] ^ header.start) | (words[1] ^ header.conversation) |
                       (words[2] ^ header.to_instance) | (words[3] ^ header.from_instance) |
                       (words[4] ^ header.end);
    return (unlike[0] | unlike[1]) == 0;
}

static bool has_names(const struct workload *workload, uint32_t target, const uint8_t *bytes)
{
    const char *names = ((const struct frame_message *)bytes)->names;
    const char *expected = workload_names(workload, target);
    uint64_t digits = workload_name_digits(target);
    size_t length = workload->name_length;
    return memcmp(names, expected, length - sizeof digits) == 0 &&
           memcmp(names + length - sizeof digits, &digits, sizeof digits) == 0 &&
           memcmp(names + length, expected + length, length) == 0;
}

static bool is_untouched(const struct workload *workload, const struct stamp *stamp,
                         struct unit unit)
{
    return has_header(header_as_sent(workload, stamp), unit.bytes) &&
           has_names(workload, stamp->target, unit.bytes);
}

static bool is_rewritten(const struct workload *workload, const struct stamp *stamp,
                         struct unit unit)
{
    struct target target = workload_target(workload, stamp->target);
    uint32_t time_to_live_ms = ((const struct frame_message *)unit.bytes)->time_to_live_ms;
    struct header expected =
        make_header(workload, stamp, target.message_has_instance | target.route_has_instance,
                    FRAME_INITIAL_HOPS - 1, time_to_live_ms);
    return TIME_TO_LIVE_MS - time_to_live_ms <= LONGEST_WAIT_MS &&
           has_header(expected, unit.bytes) && has_names(workload, stamp->target, unit.bytes);
}

const struct protocol protocol_shunt = {
    .name = "shunt",
    .routes = true,
    .greet = greet,
    .write = write_frame,
    .measure = measure,
    .open = open_frame,
    .has_right_header = is_rewritten,
};

const struct protocol protocol_relay = {
    .name = "relay",
    .greet = greet,
    .write = write_frame,
    .measure = measure,
    .open = open_frame,
    .has_right_header = is_untouched,
};

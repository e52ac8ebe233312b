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

static ALWAYS_INLINE struct frame_message make_header(const struct workload *workload,
                                                      const struct stamp *stamp, bool has_instance)
{
    return (struct frame_message){
        .header = {.length = header_length(workload) + workload->body_length,
                   .type = FRAME_DATA,
                   .hops_left = FRAME_INITIAL_HOPS},
        .time_to_live_ms = TIME_TO_LIVE_MS,
        .conversation = workload_instance(stamp->target ^ stamp->connection << 16),
        .to_broker_instance = workload_instance_if(has_instance, stamp->target),
        .from_broker_instance = workload_instance(~stamp->connection),
        .sequence = stamp->sequence,
        .to_service_length = (uint16_t)workload->name_length,
        .from_service_length = (uint16_t)workload->name_length,
    };
}

static uint32_t write_frame(const struct workload *workload, const struct stamp *stamp,
                            uint8_t *out)
{
    struct frame_message *message = (struct frame_message *)out;
    *message =
        make_header(workload, stamp, workload_target(workload, stamp->target).message_has_instance);
    workload_write_names(workload, stamp->target, message->names, 2 * workload->name_length);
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

/* By words, which stay in registers: memcmp would stall on what was only just stored. */
static ALWAYS_INLINE bool has_header(const struct frame_message *expected, const uint8_t *bytes)
{
    uint64_t words[2][sizeof *expected / sizeof(uint64_t)];
    memcpy(words[0], expected, sizeof *expected);
    memcpy(words[1], bytes, sizeof *expected);
    uint64_t unlike = 0;
    for (size_t i = 0; i < ARRAY_SIZE(words[0]); i++)
        unlike |= words[0][i] ^ words[1][i];
    return unlike == 0;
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
    struct frame_message expected =
        make_header(workload, stamp, workload_target(workload, stamp->target).message_has_instance);
    return has_header(&expected, unit.bytes) && has_names(workload, stamp->target, unit.bytes);
}

static bool is_rewritten(const struct workload *workload, const struct stamp *stamp,
                         struct unit unit)
{
    struct target target = workload_target(workload, stamp->target);
    struct frame_message expected =
        make_header(workload, stamp, target.message_has_instance | target.route_has_instance);
    expected.header.hops_left--;
    uint32_t waited = TIME_TO_LIVE_MS - ((const struct frame_message *)unit.bytes)->time_to_live_ms;
    if (waited <= LONGEST_WAIT_MS)
        expected.time_to_live_ms -= waited;
    return has_header(&expected, unit.bytes) && has_names(workload, stamp->target, unit.bytes);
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

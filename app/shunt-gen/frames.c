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

static struct frame_message *write_header(const struct workload *workload,
                                          const struct stamp *stamp, uint8_t *out)
{
    struct frame_message *message = (struct frame_message *)out;
    *message = (struct frame_message){
        .header = {.length = header_length(workload) + workload->body_length,
                   .type = FRAME_DATA,
                   .hops_left = FRAME_INITIAL_HOPS},
        .time_to_live_ms = TIME_TO_LIVE_MS,
        .conversation = workload_instance(stamp->target ^ stamp->connection << 16),
        .from_broker_instance = workload_instance(~stamp->connection),
        .sequence = stamp->sequence,
        .to_service_length = (uint16_t)workload->name_length,
        .from_service_length = (uint16_t)workload->name_length,
    };
    if (workload_target(workload, stamp->target).message_has_instance)
        message->to_broker_instance = workload_instance(stamp->target);
    workload_write_name(workload, stamp->target, message->names);
    memset(message->names + workload->name_length, 'f', workload->name_length);
    return message;
}

static uint32_t write_frame(const struct workload *workload, const struct stamp *stamp,
                            uint8_t *out)
{
    workload_write_body(workload, stamp, out + header_length(workload));
    return write_header(workload, stamp, out)->header.length;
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

static bool is_untouched(const struct workload *workload, const struct stamp *stamp,
                         struct unit unit)
{
    uint8_t room[PROTOCOL_MAX_OVERHEAD];
    return memcmp(write_header(workload, stamp, room), unit.bytes, header_length(workload)) == 0;
}

static bool is_rewritten(const struct workload *workload, const struct stamp *stamp,
                         struct unit unit)
{
    uint8_t room[PROTOCOL_MAX_OVERHEAD];
    struct frame_message *expected = write_header(workload, stamp, room);
    expected->header.hops_left--;
    if (workload_target(workload, stamp->target).route_has_instance)
        expected->to_broker_instance = workload_instance(stamp->target);
    uint32_t waited = TIME_TO_LIVE_MS - ((const struct frame_message *)unit.bytes)->time_to_live_ms;
    if (waited <= LONGEST_WAIT_MS)
        expected->time_to_live_ms -= waited;
    return memcmp(expected, unit.bytes, header_length(workload)) == 0;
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

#include "traffic.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/text.h"
#include "seconds.h"

enum {
    QUOTED_BYTES = 64,
};

struct lane {
    uint64_t sent;
    uint64_t verified;
};

struct traffic *traffic_create(const struct workload *workload, const struct protocol *protocol,
                               struct error *error)
{
    struct traffic *traffic = calloc(1, sizeof *traffic);
    if (traffic) {
        traffic->lanes = calloc(workload->connections, workload->hops * sizeof(struct lane));
        traffic->write = calloc(workload->per_write, workload->body_length + PROTOCOL_MAX_OVERHEAD);
    }
    if (!traffic || !traffic->lanes || !traffic->write) {
        traffic_destroy(traffic);
        error_set(error, "out of memory");
        return NULL;
    }
    traffic->workload = workload;
    traffic->protocol = protocol;
    traffic->write_length =
        workload->per_write * protocol->write(workload, &(struct stamp){0}, traffic->write);
    return traffic;
}

void traffic_destroy(struct traffic *traffic)
{
    if (!traffic)
        return;
    latency_destroy(traffic->latency);
    free(traffic->lanes);
    free(traffic->write);
    free(traffic);
}

bool traffic_fail(struct traffic *traffic, const char *format, ...)
{
    if (traffic->has_failed)
        return false;
    traffic->has_failed = true;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(traffic->fault.text, sizeof traffic->fault.text, format, arguments);
    va_end(arguments);
    return false;
}

bool traffic_time_arrivals(struct traffic *traffic)
{
    const struct workload *workload = traffic->workload;
    size_t lanes_each = workload->flows ? 1 : workload->hops;
    traffic->latency = latency_create(workload_senders(workload) * lanes_each);
    return traffic->latency || traffic_fail(traffic, "out of memory");
}

inline void traffic_count_sent(struct traffic *traffic, size_t lane)
{
    traffic->sent++;
    if (UNLIKELY(traffic->latency) && !latency_depart(traffic->latency, lane, traffic->due))
        traffic_fail(traffic, "out of memory");
}

inline void traffic_count_verified(struct traffic *traffic, size_t lane)
{
    traffic->verified++;
    if (UNLIKELY(traffic->latency) && !traffic->has_failed)
        latency_arrive(traffic->latency, lane, seconds_now());
}

char *traffic_greeting(struct traffic *traffic, uint32_t hop, size_t *length)
{
    char *bytes = NULL;
    FILE *out = open_memstream(&bytes, length);
    if (out)
        traffic->protocol->greet(traffic->workload, hop, out);
    if (out && fclose(out) == 0)
        return bytes;
    free(bytes);
    traffic_fail(traffic, "out of memory");
    return NULL;
}

static size_t lane_of(const struct workload *workload, uint32_t connection, uint32_t hop)
{
    return (size_t)connection * workload->hops + hop;
}

const uint8_t *traffic_next_write(struct traffic *traffic, uint32_t connection)
{
    const struct workload *workload = traffic->workload;
    uint8_t *end = traffic->write;
    for (uint32_t i = 0; i < workload->per_write; i++) {
        uint32_t target = workload_pick_target(workload, &traffic->random);
        size_t lane = lane_of(workload, connection, workload_target(workload, target).hop);
        struct stamp stamp = {connection, target, traffic->lanes[lane].sent++};
        end += traffic->protocol->write(workload, &stamp, end);
        traffic_count_sent(traffic, lane);
    }
    return traffic->write;
}

/* What is wrong with a message, or NULL, in which case it is counted. */
static const char *judge(struct traffic *traffic, uint32_t arrived_at, struct unit unit,
                         const struct stamp *stamp, const uint8_t *body)
{
    const struct workload *workload = traffic->workload;
    if (stamp->connection >= workload->connections ||
        stamp->target >= workload_target_count(workload) ||
        !workload_is_body(workload, stamp, body))
        return "its body is corrupt";
    if (!traffic->protocol->has_right_header(workload, stamp, unit))
        return "its header is corrupt, or not rewritten as it should be";
    uint32_t hop = workload_target(workload, stamp->target).hop;
    if (traffic->protocol->routes && hop != arrived_at)
        return "it was misrouted";
    struct lane *lane = &traffic->lanes[lane_of(workload, stamp->connection, hop)];
    if (stamp->sequence >= lane->sent)
        return "it was never sent";
    if (stamp->sequence < lane->verified)
        return "it is a repeat";
    if (stamp->sequence > lane->verified)
        return "the one before it was lost or overtaken";
    lane->verified++;
    traffic_count_verified(traffic, (size_t)(lane - traffic->lanes));
    return NULL;
}

static void verify_unit(struct traffic *traffic, struct inbox *inbox, struct unit unit)
{
    const uint8_t *body;
    enum unit_kind kind = traffic->protocol->open(traffic->workload, unit, &body);
    if (kind == UNIT_MESSAGE && inbox->is_greeted) {
        struct stamp stamp;
        memcpy(&stamp, body, sizeof stamp);
        const char *fault = judge(traffic, inbox->hop, unit, &stamp, body);
        if (fault)
            traffic_fail(traffic, "hop %u: message %" PRIu64 " of connection %u to target %u: %s",
                         inbox->hop, stamp.sequence, stamp.connection, stamp.target, fault);
    } else if (kind == UNIT_GREETING && !inbox->is_greeted) {
        inbox->is_greeted = true;
        traffic->greetings++;
    } else if (kind != UNIT_CHATTER) {
        traffic_fail(traffic, "hop %u: unexpected bytes: \"%s\"", inbox->hop,
                     text_escape((const char *)unit.bytes, MIN(unit.length, QUOTED_BYTES)).text);
    }
}

/* Gathers a unit that is cut. Returns how many bytes it took. */
static uint32_t gather(struct traffic *traffic, struct inbox *inbox, const uint8_t *bytes,
                       uint32_t length)
{
    uint32_t taken = 0;
    for (;;) {
        uint64_t needed = traffic->protocol->measure(inbox->bytes, inbox->held);
        if (needed > sizeof inbox->bytes) {
            traffic_fail(traffic, "hop %u: unexpected bytes: a length of %" PRIu64, inbox->hop,
                         needed);
        } else if (needed == inbox->held) {
            verify_unit(traffic, inbox, (struct unit){inbox->bytes, inbox->held});
            inbox->held = 0;
        } else if (taken < length) {
            uint32_t piece = MIN((uint32_t)needed - inbox->held, length - taken);
            memcpy(inbox->bytes + inbox->held, bytes + taken, piece);
            inbox->held += piece;
            taken += piece;
            continue;
        }
        return taken;
    }
}

void traffic_receive(struct traffic *traffic, struct inbox *inbox, const uint8_t *bytes,
                     uint32_t length)
{
    while (length > 0 && !traffic->has_failed) {
        uint64_t whole = inbox->held ? UINT64_MAX : traffic->protocol->measure(bytes, length);
        uint32_t taken = whole <= length ? (uint32_t)whole : gather(traffic, inbox, bytes, length);
        if (whole <= length)
            verify_unit(traffic, inbox, (struct unit){bytes, taken});
        bytes += taken;
        length -= taken;
    }
}

void traffic_finish(struct traffic *traffic)
{
    if (traffic->verified < traffic->sent)
        traffic_fail(traffic, "%" PRIu64 " of %" PRIu64 " %s were lost",
                     traffic->sent - traffic->verified, traffic->sent,
                     workload_units(traffic->workload));
}

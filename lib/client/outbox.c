#include "client/outbox.h"

enum {
    FIRST_ALLOWANCE = 128 << 10,
    LEAST_PATIENCE_MS = 200,
    USUAL_MOST_PATIENCE_MS = 2000,
    MOST_PATIENCE_MS = 30000,
};

void outbox_init(struct outbox *outbox)
{
    *outbox = (struct outbox){.allowance = FIRST_ALLOWANCE, .room = WIRE_WINDOW};
}

bool outbox_add(struct outbox *outbox, const struct frame_message *model, enum frame_type type,
                const char *message_type, const char *body, size_t length)
{
    size_t model_length = frame_body_offset(model);
    size_t type_length = strlen(message_type);
    size_t overhead = model_length + type_length;
    size_t most = FRAME_MAX_LENGTH - overhead;
    uint32_t count = length <= most ? 1 : (uint32_t)howmany(length, most);
    char *room = buffer_extend(&outbox->frames, count * overhead + length);
    if (!room)
        return false;

    for (uint32_t fragment = 0; fragment < count; fragment++) {
        struct frame_message *frame = (struct frame_message *)room;
        size_t piece = MIN(length - fragment * most, most);
        room = mempcpy(mempcpy(room, model, model_length), message_type, type_length);
        room = mempcpy(room, body + fragment * most, piece);
        frame->header.length = (uint32_t)(overhead + piece);
        frame->header.type = (uint8_t)type;
        frame->header.flags = fragment + 1 < count ? FRAME_MORE_FRAGMENTS : 0;
        frame->sequence = outbox->count;
        frame->fragment = fragment;
        frame->message_type_length = (uint16_t)type_length;
    }
    outbox->count += type == FRAME_DATA;
    return true;
}

void outbox_drop(struct outbox *outbox, size_t length)
{
    buffer_drop(&outbox->frames, length);
    outbox->in_flight -= MIN(length, outbox->in_flight);
}

static size_t bytes_before(const struct outbox *outbox, struct wire_position position)
{
    size_t length = 0;
    while (length < buffer_length(&outbox->frames)) {
        const struct frame_message *frame = (const void *)(buffer_front(&outbox->frames) + length);
        if (!wire_is_before(wire_position_of(frame), position))
            break;
        length += frame->header.length;
    }
    return length;
}

/* A frame that was sent twice counts from the first time, which errs towards patience. */
static void time_round_trip(struct outbox *outbox, uint64_t now)
{
    if (outbox->timed_since == 0 || !wire_is_before(outbox->timed, outbox->received))
        return;
    uint64_t sample = MIN(now - outbox->timed_since, USUAL_MOST_PATIENCE_MS);
    outbox->round_trip_ms = (3 * outbox->round_trip_ms + sample) / 4;
    outbox->timed_since = 0;
}

bool outbox_take_ack(struct outbox *outbox, struct wire_position awaited,
                     const struct wire_ack *ack, uint64_t now)
{
    if (wire_is_before(awaited, outbox->received))
        return false;
    bool is_news = wire_is_before(outbox->received, awaited);
    outbox->room = ack->room;
    if (is_news) {
        size_t length = bytes_before(outbox, awaited);
        outbox_drop(outbox, length);
        outbox->allowance = MIN(outbox->allowance + length, WIRE_WINDOW);
        outbox->received = awaited;
        outbox->has_gone_back = false;
        time_round_trip(outbox, now);
    }
    /* Everything that was on its way behind the gap reports it again. */
    if (ack->flags & WIRE_GAP && !outbox->has_gone_back) {
        outbox->allowance = MAX(outbox->in_flight / 2, 1);
        outbox->in_flight = 0;
        outbox->has_gone_back = true;
    }
    return is_news;
}

void outbox_go_back(struct outbox *outbox)
{
    if (outbox->in_flight > 0)
        outbox->allowance = 1;
    outbox->in_flight = 0;
}

/* Waiting as long as the silence has lasted doubles each wait. Past 2 s they grow more slowly. */
uint64_t outbox_patience_ms(const struct outbox *outbox, uint64_t silent_ms)
{
    uint64_t backed_off = MAX(MIN(silent_ms, USUAL_MOST_PATIENCE_MS), silent_ms / 16);
    return MAX(LEAST_PATIENCE_MS + 2 * outbox->round_trip_ms, MIN(backed_off, MOST_PATIENCE_MS));
}

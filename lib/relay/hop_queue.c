#include "relay/hop.h"

enum {
    /* A hop that is this far behind stops pausing its senders. */
    STALLED_WAIT_MS = 1000,
    /* So does one that takes nothing, and sooner, or the forwarder before this one would stall. */
    STALLED_SILENCE_MS = 400,
    FULL_BACKLOG_BYTES = 65536,
    ACK_BACKLOG_FACTOR = 2,
};

static uint64_t full_backlog(const struct hop *hop)
{
    return MIN(FULL_BACKLOG_BYTES, hop_allowance(hop));
}

static bool is_stalled(const struct hop *hop)
{
    if (hop->is_down || !hop_has_messages(hop))
        return hop->is_down;
    uint64_t now = relay_now(hop->relay);
    uint32_t waited = 0;
    if (hop->sent_notes.length > 0)
        waited = message_waited(message_notes_first(&hop->sent_notes), now);
    /* The backlog's first may be the older, since sending a message starts its clock anew. */
    if (hop->backlog.bytes > 0)
        waited = MAX(waited, message_waited(backlog_first_note(&hop->backlog), now));
    return waited >= STALLED_WAIT_MS ||
           (waited >= STALLED_SILENCE_MS && now - hop->progress_at >= STALLED_SILENCE_MS);
}

void hop_note_stall(struct hop *hop)
{
    hop->backlog.is_stalled = is_stalled(hop);
}

bool hop_is_full(struct hop *hop)
{
    const struct store *store = &hop->relay->store;
    hop_note_stall(hop);
    return !hop->backlog.is_stalled &&
           (hop->backlog.bytes >= full_backlog(hop) ||
            (store_bytes(store) >= store->limit && hop_has_messages(hop)));
}

enum admission hop_admit(struct hop *hop, const struct message *message, enum urgency urgency)
{
    bool is_full = hop_is_full(hop);
    bool is_behind_others = urgency == URGENCY_NEW && !list_is_empty(&hop->paused_senders);
    /* Holding up an acknowledgement could hold up the very hop that the others wait for. */
    bool goes_as_ack = message->frame->header.type == FRAME_ACK &&
                       hop->backlog.bytes < ACK_BACKLOG_FACTOR * full_backlog(hop);

    if (!hop->backlog.is_stalled && urgency < URGENCY_OVERDUE && !goes_as_ack &&
        (is_full || is_behind_others))
        return ADMIT_LATER;
    if (hop_can_send(hop, message))
        return ADMIT_TO_SEND;
    if (hop->backlog.is_stalled && urgency != URGENCY_MOVED)
        return backlog_make_room(&hop->backlog, message) ? ADMIT_TO_BACKLOG : ADMIT_NEVER;
    if (urgency < URGENCY_OVERDUE && !backlog_has_chunks_for(&hop->backlog, message))
        return ADMIT_LATER;
    return ADMIT_TO_BACKLOG;
}

bool hop_queue(struct hop *hop, const struct message *message, enum urgency urgency)
{
    if (hop->backlog.bytes == 0 || backlog_is_stale(&hop->backlog))
        hop_stir(hop);
    hop->wanted_at = relay_now(hop->relay);
    return (urgency == URGENCY_MOVED ? backlog_push_moved : backlog_push)(&hop->backlog, message);
}

void hop_send_backlog(struct hop *hop)
{
    struct message message;
    while (hop->state == HOP_UP && tcp_has_room(&hop->conn) &&
           backlog_peek(&hop->backlog, &message) && !backlog_is_first_stale(&hop->backlog) &&
           hop_link_has_room(hop, &message)) {
        message_charge(&message, relay_now(hop->relay));
        hop_send(hop, &message);
        backlog_pop(&hop->backlog);
    }
}

/* Counts the whole messages among the first `bytes`, drops their notes and returns their length. */
static uint32_t count_crossed(struct hop *hop, uint32_t bytes)
{
    struct relay *relay = hop->relay;
    uint32_t total = 0;
    while (hop->sent_notes.length > 0) {
        uint32_t count;
        const struct message_note *notes = message_notes_front(&hop->sent_notes, &count);
        uint32_t crossed = 0;
        uint32_t forwarded = 0;
        for (; crossed < count && total + notes[crossed].length <= bytes; crossed++) {
            total += notes[crossed].length;
            forwarded += notes[crossed].hop_spent;
        }
        relay->with.counters->of[COUNT_MESSAGES_FORWARDED] += forwarded;
        relay->with.counters->of[COUNT_MESSAGES_DELIVERED] += crossed - forwarded;
        byte_queue_drop(&hop->sent_notes, &relay->store.chunks, crossed * sizeof *notes);
        if (crossed < count)
            break;
    }
    return total;
}

void hop_take_acknowledged(struct hop *hop)
{
    uint32_t acknowledged = stream_acknowledged(&hop->conn);
    uint32_t hello = MIN(acknowledged, hop->hello_unacknowledged);
    uint32_t crossed = count_crossed(hop, acknowledged - hello);
    stream_release(&hop->conn, hello + crossed);
    hop->hello_unacknowledged -= hello;
    hop->relay->store.unacknowledged_bytes -= crossed;
    hop->has_carried |= crossed > 0;
    /* Part of a long frame is progress too. */
    if (acknowledged - hello != hop->partly_acknowledged)
        hop->progress_at = relay_now(hop->relay);
    hop->partly_acknowledged = acknowledged - hello - crossed;
}

void hop_requeue(struct hop *hop)
{
    struct store *store = &hop->relay->store;
    byte_queue_drop(&hop->conn.send_queue, &store->chunks, hop->hello_unacknowledged);
    struct message_queue messages = {hop->conn.send_queue, hop->sent_notes};
    hop->conn.send_queue = hop->sent_notes = (struct byte_queue){0};
    hop->hello_unacknowledged = hop->partly_acknowledged = 0;
    store->unacknowledged_bytes -= messages.frames.length;
    store->counters->of[COUNT_MESSAGES_REQUEUED] += message_notes_count(&messages.notes);
    backlog_put_back(&hop->backlog, &messages);
}

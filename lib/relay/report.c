#include "relay/report.h"

#include "relay/sender.h"

static const char *sender_state(const struct sender *sender)
{
    if (sender->is_paused)
        return "paused";
    if (sender->is_dismissed || sender->conn.state != TCP_STATE_ESTABLISHED)
        return "closing";
    return sender->framer.greeted ? "open" : "connecting";
}

static struct sender_row describe_sender(const struct sender *sender, uint64_t now)
{
    return (struct sender_row){
        .state = sender_state(sender),
        .client = flow_remote(&sender->conn.flow.key),
        .endpoint = flow_local(&sender->conn.flow.key),
        .database = sender->database,
        .parked_messages = message_notes_count(&sender->parked.notes),
        .age_seconds = (uint32_t)((now - sender->began_at) / 1000),
        .idle_seconds = (uint32_t)((now - MAX(sender->conn.heard_at, sender->began_at)) / 1000),
    };
}

void relay_report_senders(const struct relay *relay, struct sender_slice *slice)
{
    const struct sender *sender;
    while (
        slice->row_count < RELAY_SLICE_ROWS &&
        (sender = pool_walk_next(&slice->walk, &relay->sender_pool, offsetof(struct sender, link))))
        if (!sender->conn.is_half_open)
            slice->rows[slice->row_count++] = describe_sender(sender, relay_now(relay));
}

static const char *hop_state(struct hop *hop)
{
    if (hop->is_down)
        return "down";
    if (hop->state == HOP_IS_SELF)
        return "loop";
    if (hop->state == HOP_IS_SQL_SERVER)
        return "wrong_protocol";
    if (hop->state != HOP_UP)
        return "connecting";
    hop_note_stall(hop);
    if (hop->backlog.is_stalled)
        return "stalled";
    return list_is_empty(&hop->paused_senders) ? "up" : "slow";
}

static void describe_hop(struct hop *hop, struct hop_row *row)
{
    route_address_copy(&row->address, &hop->own_copy.address);
    row->state = hop_state(hop);
    row->is_connected = hop->state == HOP_UP;
    row->messages = message_notes_count(&hop->sent_notes) +
                    message_notes_count(&hop->backlog.swept.notes) +
                    message_notes_count(&hop->backlog.unswept.notes);
    row->bytes = hop->backlog.bytes;
    if (hop->sent_notes.length > 0)
        row->bytes += stream_written(&hop->conn)->length - hop->hello_unacknowledged;
    memcpy(row->last_error, hop->last_error, sizeof row->last_error);
}

void relay_report_hops(const struct relay *relay, struct hop_slice *slice)
{
    struct hop *hop;
    while (
        slice->row_count < RELAY_SLICE_ROWS &&
        (hop = pool_walk_next(&slice->walk, &relay->hops.pool, offsetof(struct hop, entry.link))))
        describe_hop(hop, &slice->rows[slice->row_count++]);
}

size_t relay_report_down(const struct relay *relay, uint64_t *hashes, size_t capacity)
{
    size_t count = 0;
    LIST_EACH (link, &relay->hops.by_address.entries)
        if (KEY_OWNER(link, struct hop)->is_down && count < capacity)
            hashes[count++] = KEY_OWNER(link, struct hop)->entry.key;
    return count;
}

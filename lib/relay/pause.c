/*
 * Slows a sender to the pace of a next hop. What it had on the way is parked in order, and its
 * window narrows by as much, so that nothing is lost.
 */
#include "relay/dispatch.h"
#include "relay/hop.h"

enum {
    /* After this long, a sender's first parked message goes on whether or not there is room. */
    PAUSE_LIMIT_MS = 200,
    PARKING_BYTES = 48 << 20,
    SMALLEST_WINDOW = 32768,
};

void pause_init(struct relay *relay, struct arena *arena)
{
    pool_init(&relay->parking_chunks, arena, CHUNK_SIZE, PARKING_BYTES / CHUNK_SIZE);
}

uint32_t pause_receive_window(const struct relay *relay)
{
    /* Several dozen senders can fill their windows at once. */
    uint32_t window = relay->parking_chunks.available * (CHUNK_SIZE / 32);
    return MIN(MAX(window, SMALLEST_WINDOW), TCP_MAX_WINDOW);
}

void pause_park(struct sender *sender, const struct message *message)
{
    struct relay *relay = sender_relay(sender);
    message_queue_push(&sender->parked, &relay->parking_chunks, message);
    relay->parked_messages++;
    relay->parked_bytes += message->note.length;
    tcp_withhold(&sender->conn, (uint32_t)sender->parked.frames.length);
}

/* Returns whether any message went on. The sender may be freed. */
static bool resume(struct sender *sender, enum urgency urgency)
{
    struct relay *relay = sender_relay(sender);
    struct list *full = NULL;
    bool has_moved = false;
    list_remove(&sender->waiting);
    while (!message_queue_is_empty(&sender->parked)) {
        struct message message = message_queue_peek(&sender->parked, relay->scratch);
        full = dispatch_one(relay, &message, has_moved ? URGENCY_ITS_TURN : urgency);
        if (full)
            break;
        relay->parked_bytes -= message_queue_pop(&sender->parked, &relay->parking_chunks);
        relay->parked_messages--;
        has_moved = true;
    }

    tcp_withhold(&sender->conn, (uint32_t)sender->parked.frames.length);
    /* Taking its turn ends a pause only if the sender can tell. */
    if (!full || (has_moved && tcp_is_window_open(&sender->conn)))
        timer_cancel(&sender->pause_timer);
    if (full) {
        pause_in_line(sender, full);
    } else {
        sender->is_paused = false;
        sender_free_if_done(sender);
    }
    return has_moved;
}

static void end_pause(struct timer *timer)
{
    struct sender *sender = CONTAINER_OF(timer, struct sender, pause_timer);
    /* A forwarder that saw no progress here would take this one for stalled. */
    tcp_let_some_in(&sender->conn);
    resume(sender, URGENCY_OVERDUE);
}

void pause_in_line(struct sender *sender, struct list *line)
{
    struct relay *relay = sender_relay(sender);
    relay_count(relay, COUNT_SENDER_PAUSES);
    sender->is_paused = true;
    sender->pause_timer.expire = end_pause;
    list_append(line, &sender->waiting);
    timer_set_by(relay->with.timers, &sender->pause_timer, relay_now(relay) + PAUSE_LIMIT_MS);
}

void pause_resume_senders(struct hop *hop)
{
    while (!list_is_empty(&hop->paused_senders) && !hop_is_full(hop))
        if (!resume(CONTAINER_OF(hop->paused_senders.next, struct sender, waiting),
                    URGENCY_ITS_TURN))
            break;
}

void pause_resume_all(struct list *line)
{
    struct list turns;
    list_init(&turns);
    list_move_all(&turns, line);
    while (!list_is_empty(&turns))
        resume(CONTAINER_OF(turns.next, struct sender, waiting), URGENCY_ITS_TURN);
}

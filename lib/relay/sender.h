/* A connection that came in to the endpoint, and the pausing of it. The owning worker only. */
#pragma once

#include "relay/relay.h"

struct hop;

struct sender {
    struct framer framer;
    const struct route_database *database; /* that it speaks as, or NULL */
    uint16_t origin;
    bool is_paused;
    bool is_dismissed; /* nothing more is taken from it */
    bool has_ended;
    bool is_watched; /* `watch_timer` is set; this is in a line that receiving touches anyway */
    struct tcp_conn conn;

    struct message_queue parked;
    struct list waiting; /* in a line of paused senders */
    struct timer pause_timer;
    struct timer watch_timer;
    struct list link;
    uint64_t began_at;
    uint32_t held_at_last_look;
    uint8_t unread_looks;
};

static inline struct relay *sender_relay(const struct sender *sender)
{
    return CONTAINER_OF(sender->conn.stack, struct relay, tcp);
}

/* sender.c */
extern const struct tcp_listener sender_listener;
/* Closes it if the policy no longer allows it. Call after origins_carry_over. */
void sender_review(struct sender *sender);
/* Frees a sender whose connection has ended, once nothing of it is parked. */
void sender_free_if_done(struct sender *sender);

/* pause.c */
void pause_init(struct relay *relay, struct arena *arena);
/* Keeps a message behind the sender's other parked ones, and narrows its window to match. */
void pause_park(struct sender *sender, const struct message *message);
/* `line` is the paused senders of a hop, or of the rerouting. */
void pause_in_line(struct sender *sender, struct list *line);
void pause_resume_all(struct list *line);
/* Lets the hop's paused senders go on in turn, for as long as it has room. */
void pause_resume_senders(struct hop *hop);
/* The receive window that the memory left for parking allows. */
uint32_t pause_receive_window(const struct relay *relay);

/*
 * Whether one more segment could be parked, with a whole batch of the longest frames before it.
 * Paused senders are turned away first, so that the others still get through.
 */
static inline bool pause_can_take_segment(const struct relay *relay, const struct sender *sender)
{
    enum {
        HEADROOM = (ROUTE_MAX_BATCH + 2) * (FRAME_MAX_LENGTH / CHUNK_CAPACITY + 2)
    };
    return relay->parking_chunks.available >= (sender->is_paused ? 2 * HEADROOM : HEADROOM);
}

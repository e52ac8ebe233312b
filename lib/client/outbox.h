/*
 * The sending half of a dialog: the frames that the other side has not received, how many of them
 * may be on their way, and when to go back and send them again. One thread only.
 */
#pragma once

#include "client/buffer.h"
#include "client/wire.h"

struct outbox {
    struct buffer frames;
    size_t in_flight; /* bytes at the front of `frames` */
    size_t allowance; /* for `in_flight`; it collapses on a time-out and grows with each ACK */
    size_t room;      /* at the other side */
    uint64_t count;   /* of messages */
    uint64_t taken;
    struct wire_position received;
    bool has_gone_back; /* since `received` last moved */

    uint64_t timed_since; /* 0 unless a frame's round trip is being timed */
    struct wire_position timed;
    uint64_t round_trip_ms;
};

void outbox_init(struct outbox *outbox);

/*
 * Cuts a message into frames. `model` has the first three names, and the fields that never change.
 * False, with nothing added, when out of memory.
 */
bool outbox_add(struct outbox *outbox, const struct frame_message *model, enum frame_type type,
                const char *message_type, const char *body, size_t length);

/* The frame to send now, or NULL. */
static inline const struct frame_message *outbox_next(const struct outbox *outbox)
{
    if (outbox->in_flight >=
        MIN(buffer_length(&outbox->frames), MIN(outbox->allowance, outbox->room)))
        return NULL;
    return (const struct frame_message *)(buffer_front(&outbox->frames) + outbox->in_flight);
}

static inline void outbox_mark_sent(struct outbox *outbox, const struct frame_message *frame,
                                    uint64_t now)
{
    outbox->in_flight += frame->header.length;
    if (outbox->timed_since == 0) {
        outbox->timed_since = now;
        outbox->timed = wire_position_of(frame);
    }
}

/* Returns whether the ACK told of anything newly received. */
bool outbox_take_ack(struct outbox *outbox, struct wire_position awaited,
                     const struct wire_ack *ack, uint64_t now);

/* Starts again from the first frame, and sends only that until it is acknowledged. */
void outbox_go_back(struct outbox *outbox);

/* Gives up the first `length` bytes, which are whole frames. */
void outbox_drop(struct outbox *outbox, size_t length);

/* How long to wait for an ACK, when none has come for `silent_ms`. */
uint64_t outbox_patience_ms(const struct outbox *outbox, uint64_t silent_ms);

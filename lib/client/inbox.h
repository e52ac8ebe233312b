/*
 * The receiving half of a dialog: it joins fragments that come in order, and holds whole messages
 * until the application asks for them. One thread only.
 */
#pragma once

#include "client/buffer.h"
#include "client/shunt.h"
#include "client/wire.h"

struct inbox {
    struct buffer messages;
    size_t unfinished; /* bytes at the end of `messages` */
    struct wire_position awaited;
    uint64_t delivered; /* to the application */
    uint64_t taken;
};

/* Bytes of whole messages. A message does not count against the window while it is being joined. */
static inline size_t inbox_waiting(const struct inbox *inbox)
{
    return buffer_length(&inbox->messages) - inbox->unfinished;
}

static inline uint32_t inbox_room(const struct inbox *inbox)
{
    return (uint32_t)(WIRE_WINDOW - MIN(inbox_waiting(inbox), WIRE_WINDOW));
}

/*
 * Takes the DATA frame that is awaited. With no room or memory it is left for the sender to repeat.
 * False if it makes its message too large.
 */
bool inbox_add(struct inbox *inbox, const struct frame_message *frame);

/* Puts the first message, which must be whole, in the event. */
void inbox_deliver(struct inbox *inbox, struct shunt_event *event);

/* What was delivered last stays readable. */
void inbox_discard(struct inbox *inbox);

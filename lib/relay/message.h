/* A message on its way through a worker, and a queue of them. One thread only. */
#pragma once

#include "base/byte_queue.h"
#include "frame/frame.h"

enum {
    MESSAGE_LENGTH_MASK = 2 * FRAME_MAX_LENGTH - 1,
};

/* What the worker must remember of a message beside its frame. */
struct message_note {
    uint32_t since; /* the worker's clock, cut to 32 bits, up to which time to live is charged */
    uint32_t length : 17;
    uint32_t origin : 12; /* see relay/origin.h */
    /* What was done to the frame, so that it can be undone to route it again. */
    uint32_t hop_spent : 1;
    uint32_t instance_added : 1;
    uint32_t is_counted : 1; /* for its route */
};

struct message {
    struct frame_message *frame;
    struct message_note note;
};

/* Frames lie back to back, apart from their notes, so that they can serve as a TCP stream. */
struct message_queue {
    struct byte_queue frames;
    struct byte_queue notes;
};

static inline uint32_t message_waited(struct message_note note, uint64_t now)
{
    return (uint32_t)now - note.since;
}

static inline bool message_has_expired(const struct message *message, uint64_t now)
{
    return message->frame->time_to_live_ms <= message_waited(message->note, now);
}

/* Takes the time waited off the time to live, down to zero. */
static inline void message_charge(struct message *message, uint64_t now)
{
    uint32_t left = message->frame->time_to_live_ms;
    message->frame->time_to_live_ms = left - MIN(left, message_waited(message->note, now));
    message->note.since = (uint32_t)now;
}

/* The most chunks that queueing a message takes. */
static inline uint32_t message_chunks(const struct message *message)
{
    return byte_queue_chunks_for(message->note.length) + 1;
}

static inline uint64_t message_notes_count(const struct byte_queue *notes)
{
    return notes->length / sizeof(struct message_note);
}

/* Notes never straddle chunks, since a chunk holds a whole number of them. */
static inline const struct message_note *message_notes_front(const struct byte_queue *notes,
                                                             uint32_t *count)
{
    static_assert(CHUNK_CAPACITY % sizeof(struct message_note) == 0, "see above");
    const void *front = byte_queue_front(notes, count);
    *count /= (uint32_t)sizeof(struct message_note);
    return front;
}

static inline struct message_note message_notes_first(const struct byte_queue *notes)
{
    uint32_t count;
    return *message_notes_front(notes, &count);
}

static inline void message_notes_push(struct byte_queue *notes, struct pool *chunks,
                                      struct message_note note)
{
    /* As one word, which stays in a register. */
    uint64_t word;
    memcpy(&word, &note, sizeof word);
    byte_queue_append(notes, chunks, &word, sizeof word);
}

static inline bool message_queue_is_empty(const struct message_queue *queue)
{
    return queue->notes.length == 0;
}

/* The pool must have message_chunks() to spare. */
static inline void message_queue_push(struct message_queue *queue, struct pool *chunks,
                                      const struct message *message)
{
    assert(chunks->available >= message_chunks(message));
    byte_queue_append(&queue->frames, chunks, message->frame, message->note.length);
    message_notes_push(&queue->notes, chunks, message->note);
}

/* The first message, valid until it is popped. `scratch` holds FRAME_MAX_LENGTH bytes. */
static inline struct message message_queue_peek(struct message_queue *queue, void *scratch)
{
    struct message_note note = message_notes_first(&queue->notes);
    return (struct message){byte_queue_peek(&queue->frames, note.length, scratch), note};
}

/* Returns the length of the frame that it removed. */
static inline uint32_t message_queue_pop(struct message_queue *queue, struct pool *chunks)
{
    uint32_t length = message_notes_first(&queue->notes).length;
    byte_queue_drop(&queue->frames, chunks, length);
    byte_queue_drop(&queue->notes, chunks, sizeof(struct message_note));
    return length;
}

/* Moves all of `from` to the end of `queue`. */
static inline void message_queue_splice(struct message_queue *queue, struct message_queue *from)
{
    byte_queue_splice(&queue->frames, &from->frames);
    byte_queue_splice(&queue->notes, &from->notes);
}

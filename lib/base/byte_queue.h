/*
 * A first-in, first-out run of bytes in a chain of pooled chunks. A zeroed queue is empty, and an
 * empty one holds no chunk. One thread only.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/pool.h"

enum {
    CHUNK_SIZE = 8192,
    CHUNK_CAPACITY = CHUNK_SIZE - 16,
};

struct chunk {
    struct chunk *next;
    uint32_t begin;
    uint32_t end;
    uint8_t bytes[CHUNK_CAPACITY];
};

struct byte_queue {
    struct chunk *head;
    struct chunk *tail;
    /* Where the last read ended, so that reading in order never walks the chain. */
    struct chunk *mark;
    uint64_t bytes_before_mark;
    uint64_t length;
};

/* The most chunks that adding `length` bytes to any queue can take. */
static inline uint32_t byte_queue_chunks_for(uint32_t length)
{
    return howmany(length, CHUNK_CAPACITY);
}

bool byte_queue_append_across(struct byte_queue *queue, struct pool *chunks, const void *bytes,
                              uint32_t length);

/* Adds all of the bytes, or none if the pool is too low. */
static inline bool byte_queue_append(struct byte_queue *queue, struct pool *chunks,
                                     const void *bytes, uint32_t length)
{
    struct chunk *tail = queue->tail;
    if (UNLIKELY(!tail || length > CHUNK_CAPACITY - tail->end))
        return byte_queue_append_across(queue, chunks, bytes, length);
    uint8_t *end = tail->bytes + tail->end;
    tail->end += length;
    queue->length += length;
    memcpy(end, bytes, length);
    return true;
}

/* The bytes from `offset` on, which the queue must hold, as far as they lie in one piece. */
static inline const uint8_t *byte_queue_piece(struct byte_queue *queue, uint64_t offset,
                                              uint32_t *length)
{
    if (!queue->mark || offset < queue->bytes_before_mark) {
        queue->mark = queue->head;
        queue->bytes_before_mark = 0;
    }
    for (;;) {
        const struct chunk *chunk = queue->mark;
        uint32_t held = chunk->end - chunk->begin;
        uint64_t skip = offset - queue->bytes_before_mark;
        if (LIKELY(skip < held)) {
            *length = held - (uint32_t)skip;
            return chunk->bytes + chunk->begin + skip;
        }
        queue->bytes_before_mark += held;
        queue->mark = chunk->next;
    }
}

/* Copies a range that the queue holds. */
void byte_queue_read(struct byte_queue *queue, uint64_t offset, void *out, uint32_t length);

/* The bytes at the front that lie in one piece. The queue must not be empty. */
static inline uint8_t *byte_queue_front(const struct byte_queue *queue, uint32_t *length)
{
    *length = queue->head->end - queue->head->begin;
    return queue->head->bytes + queue->head->begin;
}

/* The first `length` bytes in one piece: in place if they lie so, else copied to `scratch`. */
static inline void *byte_queue_peek(struct byte_queue *queue, uint32_t length, void *scratch)
{
    uint32_t contiguous;
    uint8_t *front = byte_queue_front(queue, &contiguous);
    if (LIKELY(contiguous >= length))
        return front;
    byte_queue_read(queue, 0, scratch, length);
    return scratch;
}

/* Removes `length` bytes from the front. */
void byte_queue_drop(struct byte_queue *queue, struct pool *chunks, uint64_t length);

static inline void byte_queue_clear(struct byte_queue *queue, struct pool *chunks)
{
    byte_queue_drop(queue, chunks, queue->length);
}

/* Moves all of `from` to the end of `queue` without copying. Both must use one pool. */
void byte_queue_splice(struct byte_queue *queue, struct byte_queue *from);

#include "base/byte_queue.h"

#include <assert.h>

static void link_chunks(struct byte_queue *queue, struct chunk *first, struct chunk *last)
{
    if (queue->tail)
        queue->tail->next = first;
    else
        queue->head = first;
    queue->tail = last;
}

bool byte_queue_append_across(struct byte_queue *queue, struct pool *chunks, const void *bytes,
                              uint32_t length)
{
    uint32_t room = queue->tail ? CHUNK_CAPACITY - queue->tail->end : 0;
    if (length > room && byte_queue_chunks_for(length - room) > chunks->available)
        return false;

    queue->length += length;
    for (const uint8_t *next = bytes; length > 0;) {
        if (!queue->tail || queue->tail->end == CHUNK_CAPACITY) {
            struct chunk *chunk = pool_get(chunks);
            assert(chunk);
            chunk->next = NULL;
            chunk->begin = chunk->end = 0;
            link_chunks(queue, chunk, chunk);
        }
        struct chunk *tail = queue->tail;
        uint32_t piece = MIN(length, CHUNK_CAPACITY - tail->end);
        memcpy(tail->bytes + tail->end, next, piece);
        tail->end += piece;
        next += piece;
        length -= piece;
    }
    return true;
}

void byte_queue_read(struct byte_queue *queue, uint64_t offset, void *out, uint32_t length)
{
    assert(offset + length <= queue->length);
    for (uint32_t done = 0, piece; done < length; done += piece) {
        const uint8_t *bytes = byte_queue_piece(queue, offset + done, &piece);
        piece = MIN(piece, length - done);
        memcpy((uint8_t *)out + done, bytes, piece);
    }
}

void byte_queue_drop(struct byte_queue *queue, struct pool *chunks, uint64_t length)
{
    assert(length <= queue->length);
    queue->length -= length;
    if (length < queue->bytes_before_mark) {
        queue->bytes_before_mark -= length;
    } else {
        queue->mark = NULL;
        queue->bytes_before_mark = 0;
    }
    while (length > 0) {
        struct chunk *head = queue->head;
        uint32_t held = head->end - head->begin;
        if (length < held) {
            head->begin += (uint32_t)length;
            return;
        }
        length -= held;
        queue->head = head->next;
        pool_put(chunks, head);
    }
    if (!queue->head)
        queue->tail = NULL;
}

void byte_queue_splice(struct byte_queue *queue, struct byte_queue *from)
{
    if (from->length == 0)
        return;
    link_chunks(queue, from->head, from->tail);
    queue->length += from->length;
    *from = (struct byte_queue){0};
}

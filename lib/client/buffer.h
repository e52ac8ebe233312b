/*
 * A first-in, first-out run of bytes in one piece of heap memory, which grows as needed. Bytes move
 * only when room is reserved. A zeroed buffer is empty. One thread only.
 */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/compiler.h"

struct buffer {
    char *bytes;
    size_t begin;
    size_t end;
    size_t capacity;
};

static inline size_t buffer_length(const struct buffer *buffer)
{
    return buffer->end - buffer->begin;
}

static inline char *buffer_front(const struct buffer *buffer)
{
    return buffer->bytes + buffer->begin;
}

bool buffer_make_room(struct buffer *buffer, size_t length);

/* Room for `length` bytes, above 0, after the end. NULL when out of memory. */
static inline char *buffer_reserve(struct buffer *buffer, size_t length)
{
    if (UNLIKELY(buffer->capacity - buffer->end < length) && !buffer_make_room(buffer, length))
        return NULL;
    return buffer->bytes + buffer->end;
}

/* The same, counting the room as filled. */
static inline char *buffer_extend(struct buffer *buffer, size_t length)
{
    char *room = buffer_reserve(buffer, length);
    buffer->end += room ? length : 0;
    return room;
}

static inline bool buffer_append(struct buffer *buffer, const void *bytes, size_t length)
{
    char *room = length > 0 ? buffer_extend(buffer, length) : NULL;
    if (room)
        memcpy(room, bytes, length);
    return room || length == 0;
}

static inline void buffer_drop(struct buffer *buffer, size_t length)
{
    buffer->begin += length;
    if (buffer->begin == buffer->end)
        buffer->begin = buffer->end = 0;
}

static inline void buffer_clear(struct buffer *buffer)
{
    buffer_drop(buffer, buffer_length(buffer));
}

/* Leaves it empty and usable. */
void buffer_free(struct buffer *buffer);

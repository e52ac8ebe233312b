#include "client/buffer.h"

#include <stdlib.h>

/* Moves bytes down only when as many were dropped, so that each is moved once on average. */
bool buffer_make_room(struct buffer *buffer, size_t length)
{
    size_t held = buffer_length(buffer);
    if (buffer->begin > 0 && buffer->begin >= held) {
        memcpy(buffer->bytes, buffer_front(buffer), held);
        buffer->begin = 0;
        buffer->end = held;
    }
    if (buffer->capacity - buffer->end >= length)
        return true;

    size_t capacity = MAX(buffer->end + length, 2 * buffer->capacity);
    char *bytes = realloc(buffer->bytes, capacity);
    if (!bytes)
        return false;
    buffer->bytes = bytes;
    buffer->capacity = capacity;
    return true;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}

/*
 * Cuts a byte stream into frames and checks them. A frame that lies within one segment is not
 * copied; any other is put together in a buffer. One thread only.
 */
#pragma once

#include "base/pool.h"
#include "frame/frame.h"

enum {
    FRAME_BUFFER_CLASSES = 3,
};

/*
 * A frame gets all its room with its first bytes, so frames never wait for each other's. The last
 * quarter of each class is for proven framers, whom a crowd of half frames then cannot hold up.
 */
struct frame_buffers {
    struct pool classes[FRAME_BUFFER_CLASSES];
};

/* A zeroed framer awaits a HELLO. */
struct framer {
    bool greeted;
    bool is_proven; /* it has finished a frame in a buffer */
    uint8_t buffer_class;
    uint8_t
        age; /* of the unfinished frame: the owner counts it up, and the frame's end clears it */
    uint32_t held;   /* bytes of an unfinished frame */
    uint8_t *buffer; /* NULL while they fit in `header` */
    struct frame_header header;
};

enum framer_result {
    FRAMER_FRAME,
    FRAMER_EXHAUSTED, /* took all that it could; if bytes are left, buffers are short */
    FRAMER_FAULT,
};

struct framer_output {
    struct frame_header *frame;
    struct pool *home; /* where to put the frame afterwards, or NULL if it lies in the input */
    enum frame_fault fault;
};

void frame_buffers_init(struct frame_buffers *buffers, struct arena *arena);

enum framer_result framer_next_slowly(struct framer *framer, struct frame_buffers *buffers,
                                      uint8_t **next, const uint8_t *end,
                                      struct framer_output *out);

/* Takes bytes from `*next`, up to `end` or the end of a frame. */
static inline enum framer_result framer_next(struct framer *framer, struct frame_buffers *buffers,
                                             uint8_t **next, const uint8_t *end,
                                             struct framer_output *out)
{
    struct frame_message *message = (struct frame_message *)*next;
    size_t available = (size_t)(end - *next);
    if (available == 0)
        return FRAMER_EXHAUSTED;
    if (LIKELY(framer->held == 0 && available >= sizeof *message &&
               message->header.length <= available && framer->greeted &&
               frame_is_message(&message->header) &&
               frame_check_header(&message->header) == FRAME_OK &&
               frame_check_message(message) == FRAME_OK)) {
        out->frame = &message->header;
        out->home = NULL;
        *next += message->header.length;
        return FRAMER_FRAME;
    }
    return framer_next_slowly(framer, buffers, next, end, out);
}

static inline void framer_release(const struct framer_output *out)
{
    if (out->home)
        pool_put(out->home, out->frame);
}

/* Whether it holds a buffer of a class that is more than half in use. */
bool framer_holds_scarce_buffer(const struct framer *framer, const struct frame_buffers *buffers);

/* Gives up an unfinished frame, and awaits a HELLO again. */
void framer_reset(struct framer *framer, struct frame_buffers *buffers);

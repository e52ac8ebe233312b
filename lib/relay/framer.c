#include "relay/framer.h"

static const struct {
    uint32_t size;
    uint32_t count;
} buffer_classes[FRAME_BUFFER_CLASSES] = {{1024, 8192}, {8192, 1024}, {FRAME_MAX_LENGTH, 256}};

void frame_buffers_init(struct frame_buffers *buffers, struct arena *arena)
{
    for (int i = 0; i < FRAME_BUFFER_CLASSES; i++)
        pool_init(&buffers->classes[i], arena, buffer_classes[i].size, buffer_classes[i].count);
}

void framer_reset(struct framer *framer, struct frame_buffers *buffers)
{
    if (framer->buffer)
        pool_put(&buffers->classes[framer->buffer_class], framer->buffer);
    *framer = (struct framer){0};
}

bool framer_holds_scarce_buffer(const struct framer *framer, const struct frame_buffers *buffers)
{
    const struct pool *pool = &buffers->classes[framer->buffer_class];
    return framer->buffer && pool->available < pool->capacity / 2;
}

static bool take_buffer(struct framer *framer, struct frame_buffers *buffers)
{
    for (uint8_t i = 0; i < FRAME_BUFFER_CLASSES && !framer->buffer; i++) {
        uint32_t kept_back = framer->is_proven ? 0 : buffer_classes[i].count / 4;
        if (framer->header.length <= buffer_classes[i].size &&
            buffers->classes[i].available > kept_back) {
            framer->buffer = pool_get(&buffers->classes[i]);
            framer->buffer_class = i;
        }
    }
    return framer->buffer != NULL;
}

static enum framer_result finish(struct framer *framer, struct framer_output *out)
{
    framer->held = 0;
    framer->buffer = NULL;
    framer->age = 0;
    out->fault = frame_check_whole(out->frame);
    if (out->fault != FRAME_OK) {
        framer_release(out);
        return FRAMER_FAULT;
    }
    framer->greeted = true;
    return FRAMER_FRAME;
}

/* Leaves the header's last bytes untaken until the frame has a place, so that a retry is clean. */
static enum framer_result begin(struct framer *framer, struct frame_buffers *buffers,
                                uint8_t **next, uint32_t available, struct framer_output *out)
{
    uint32_t piece = MIN(available, (uint32_t)sizeof framer->header - framer->held);
    if (LIKELY(piece == sizeof framer->header))
        memcpy(&framer->header, *next, sizeof framer->header);
    else
        memcpy((uint8_t *)&framer->header + framer->held, *next, piece);
    if (framer->held + piece < sizeof framer->header) {
        framer->held += piece;
        *next += piece;
        return FRAMER_EXHAUSTED;
    }

    out->fault = frame_check_start(&framer->header, framer->greeted);
    if (out->fault != FRAME_OK)
        return FRAMER_FAULT;
    if (framer->held == 0 && framer->header.length <= available) {
        *out = (struct framer_output){.frame = (struct frame_header *)*next};
        *next += framer->header.length;
        return finish(framer, out);
    }
    if (take_buffer(framer, buffers))
        memcpy(framer->buffer, &framer->header, sizeof framer->header);
    return FRAMER_EXHAUSTED;
}

enum framer_result framer_next_slowly(struct framer *framer, struct frame_buffers *buffers,
                                      uint8_t **next, const uint8_t *end, struct framer_output *out)
{
    uint32_t available = (uint32_t)(end - *next);
    if (!framer->buffer) {
        enum framer_result result = begin(framer, buffers, next, available, out);
        if (!framer->buffer)
            return result;
    }
    uint32_t piece = MIN(available, framer->header.length - framer->held);
    memcpy(framer->buffer + framer->held, *next, piece);
    framer->held += piece;
    *next += piece;
    if (framer->held < framer->header.length)
        return FRAMER_EXHAUSTED;
    out->frame = (struct frame_header *)framer->buffer;
    framer->is_proven = true;
    out->home = &buffers->classes[framer->buffer_class];
    return finish(framer, out);
}

/*
 * What dialogs add to frames: one flag, and the bodies of ACK, END and ERROR (docs/frames.md).
 * Any thread.
 */
#pragma once

#include "frame/frame.h"

enum {
    /* The dialog was opened with a ticket, so this frame must not open it anew. */
    WIRE_TICKETED = 8,
    WIRE_TIME_TO_LIVE_MS = 60000,
    WIRE_WINDOW = 2 << 20,
};

enum wire_ack_flag {
    WIRE_ASKS = 1,   /* for an ACK in return */
    WIRE_GAP = 2,    /* a later fragment came before the one awaited */
    WIRE_CLOSED = 4, /* `taken` is final, and the ending says why */
    WIRE_OFFERS = 8, /* a ticket, from a target that keeps nothing yet */
    WIRE_OPENS = 16, /* the dialog, with that ticket */
};

/* The body of END and ERROR. A description fills the rest of the frame. */
struct WIRE_LAYOUT wire_ending {
    uint64_t taken;
    int32_t code;
};

/* The header's sequence and fragment numbers are those awaited next. */
struct WIRE_LAYOUT wire_ack {
    uint64_t ticket;
    uint64_t lifetime_ms; /* what is left of it */
    uint32_t room;        /* for bytes of frames beyond those received */
    uint32_t flags;
    struct wire_ending ending;
};

/* Where a fragment stands in its direction of a dialog. */
struct wire_position {
    uint64_t sequence;
    uint32_t fragment;
};

static inline struct wire_position wire_position_of(const struct frame_message *frame)
{
    return (struct wire_position){frame->sequence, frame->fragment};
}

static inline bool wire_is_before(struct wire_position a, struct wire_position b)
{
    return a.sequence < b.sequence || (a.sequence == b.sequence && a.fragment < b.fragment);
}

static inline const char *wire_body(const struct frame_message *frame)
{
    return (const char *)frame + frame_body_offset(frame);
}

static inline uint32_t wire_body_length(const struct frame_message *frame)
{
    return frame->header.length - frame_body_offset(frame);
}

/* NULL for any other frame, and for an ACK that is too short to be a dialog's. */
static inline const struct wire_ack *wire_ack_of(const struct frame_message *frame)
{
    bool is_ack =
        frame->header.type == FRAME_ACK && wire_body_length(frame) >= sizeof(struct wire_ack);
    return is_ack ? (const struct wire_ack *)wire_body(frame) : NULL;
}

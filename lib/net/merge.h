/*
 * Joins segments that follow each other in one connection, as a kernel's GRO does. Their payloads
 * are copied while they are summed, which costs little more than the sum. TCP then runs once for
 * all of them, and frames that spanned them lie whole. The owning worker only.
 */
#pragma once

#include <stdalign.h>

#include "net/segment.h"

enum {
    /* Small enough to stay in the first-level cache. */
    MERGE_ROOM = 32768,
    /* Shorter segments are whole writes, and seldom cut a frame. */
    MERGE_LEAST_LENGTH = 512,
};

struct merged {
    struct segment segment;
    alignas(CACHE_LINE) uint8_t bytes[MERGE_ROOM];
};

/*
 * Joins the first of `count` segments of one flow with as many as continue it and have good
 * checksums. Returns how many `merged` then holds: none if the first is no such segment.
 */
unsigned merge_segments(struct merged *merged, const struct segment *segments, unsigned count);

/* Sequence arithmetic, and the ranges that a peer has selectively acknowledged. No shared state. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    SCOREBOARD_RANGES = 16,
};

static inline bool seq_before(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) < 0;
}

static inline uint32_t seq_max(uint32_t a, uint32_t b)
{
    return seq_before(a, b) ? b : a;
}

static inline uint32_t seq_min(uint32_t a, uint32_t b)
{
    return seq_before(a, b) ? a : b;
}

struct seq_range {
    uint32_t start;
    uint32_t end;
};

/* Ascending, with gaps between. When it is full the highest is forgotten, which is always safe. */
struct scoreboard {
    uint32_t count;
    struct seq_range ranges[SCOREBOARD_RANGES];
};

/* Returns whether the range held anything new. */
bool scoreboard_add(struct scoreboard *board, struct seq_range range);

void scoreboard_drop_before(struct scoreboard *board, uint32_t seq);

/* How many bytes of `range` are acknowledged. */
uint32_t scoreboard_covered(const struct scoreboard *board, struct seq_range range);

/* The first part of `range` that is not acknowledged; empty if there is none. */
struct seq_range scoreboard_first_hole(const struct scoreboard *board, struct seq_range range);

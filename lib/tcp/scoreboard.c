#include "tcp/scoreboard.h"

#include <string.h>

#include "base/compiler.h"

/* Puts `range` in place of the ranges from `first` up to `last`. */
static void replace(struct scoreboard *board, uint32_t first, uint32_t last, struct seq_range range)
{
    uint32_t kept = MIN(board->count - last, SCOREBOARD_RANGES - first - 1);
    memmove(&board->ranges[first + 1], &board->ranges[last], kept * sizeof range);
    board->ranges[first] = range;
    board->count = first + 1 + kept;
}

bool scoreboard_add(struct scoreboard *board, struct seq_range range)
{
    if (scoreboard_covered(board, range) == range.end - range.start)
        return false;
    uint32_t first = 0;
    while (first < board->count && seq_before(board->ranges[first].end, range.start))
        first++;
    uint32_t last = first;
    for (; last < board->count && !seq_before(range.end, board->ranges[last].start); last++) {
        range.start = seq_min(range.start, board->ranges[last].start);
        range.end = seq_max(range.end, board->ranges[last].end);
    }
    if (first < SCOREBOARD_RANGES)
        replace(board, first, last, range);
    return true;
}

void scoreboard_drop_before(struct scoreboard *board, uint32_t seq)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < board->count; i++) {
        struct seq_range range = board->ranges[i];
        if (seq_before(seq, range.end))
            board->ranges[kept++] = (struct seq_range){seq_max(seq, range.start), range.end};
    }
    board->count = kept;
}

uint32_t scoreboard_covered(const struct scoreboard *board, struct seq_range range)
{
    uint32_t covered = 0;
    for (uint32_t i = 0; i < board->count; i++) {
        uint32_t start = seq_max(range.start, board->ranges[i].start);
        uint32_t end = seq_min(range.end, board->ranges[i].end);
        if (seq_before(start, end))
            covered += end - start;
    }
    return covered;
}

struct seq_range scoreboard_first_hole(const struct scoreboard *board, struct seq_range range)
{
    for (uint32_t i = 0; i < board->count; i++) {
        if (seq_before(range.start, board->ranges[i].start)) {
            range.end = seq_min(range.end, board->ranges[i].start);
            break;
        }
        range.start = seq_max(range.start, board->ranges[i].end);
    }
    range.end = seq_max(range.start, range.end);
    return range;
}

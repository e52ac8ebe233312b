/*
 * Records every load and store that a thread makes to writable memory other than its own stack and
 * thread-local data. All that memory is protected; a fault notes the address and opens its page for
 * one instruction. So it also sees a lock that is taken and given back, which comparing memory
 * before and after would miss. One thread at a time, while all others sleep.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    WATCH_MAX_ACCESSES = 1 << 21,
    WATCH_MAX_RANGES = 4096,
    WATCH_MAX_OPEN_PAGES = 64,
};

struct access {
    uintptr_t line;
    uintptr_t instruction;
    bool is_write;
};

/* Lives on the stack of the thread that is watched. Set `count` to zero to start. */
struct watch {
    size_t count; /* may pass the array's length */
    struct access accesses[WATCH_MAX_ACCESSES];
    size_t range_count;
    struct {
        char *start;
        size_t length;
    } ranges[WATCH_MAX_RANGES];
    size_t open_count;
    char *open_pages[WATCH_MAX_OPEN_PAGES];
};

/* Waits until the other threads sleep. They must go on sleeping until watch_end. */
void watch_begin(struct watch *watch);
void watch_end(struct watch *watch);

/* Leaves one access for each line, in order of address, and a write if there was any. */
void watch_condense(struct watch *watch);

/* After watch_condense. NULL if the line was not touched. */
const struct access *watch_find(const struct watch *watch, uintptr_t line);

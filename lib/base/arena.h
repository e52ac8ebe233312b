/*
 * Reserves a worker's memory at start. A request that fails is still added up, so that the error
 * can say how much is needed in all. One thread at a time.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    ARENA_MAX_BLOCKS = 48,
};

struct arena {
    /* Returns zeroed memory, aligned to a cache line. */
    void *(*allocate)(size_t size, int numa_node);
    void (*release)(void *block, size_t size);
    int numa_node;
    size_t requested;
    bool exhausted;
    unsigned block_count;
    struct {
        void *start;
        size_t size;
        const struct pool *pool; /* that deals it out, or NULL */
    } blocks[ARENA_MAX_BLOCKS];
};

/* An arena in ordinary memory, whose pages cost nothing until they are touched. */
struct arena arena_on_heap(void);

/* NULL on failure. Callers store the result untouched, and their owner checks `exhausted` once. */
void *arena_reserve(struct arena *arena, size_t size);

/* The bytes that its pools have dealt out. For the thread that uses them. */
size_t arena_in_use(const struct arena *arena);

void arena_release(struct arena *arena);

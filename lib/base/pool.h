/*
 * A fixed number of equal objects. The one freed last is reused first, while it is still in the
 * cache. One thread only, which is why this is not an rte_mempool.
 */
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/compiler.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
#endif

struct pool_link {
    struct pool_link *next;
} __attribute__((may_alias));

struct pool {
    struct pool_link *freed;
    char *untouched;
    uint32_t object_size;
    uint32_t available;
    uint32_t capacity;
    char *first;
};

static inline void pool_init(struct pool *pool, struct arena *arena, size_t object_size,
                             uint32_t capacity)
{
    /* At a round distance from each other, like fields would compete for the same cache sets. */
    size_t lines = howmany(object_size, CACHE_LINE);
    size_t size = (lines < 8 ? lines : lines | 1) * CACHE_LINE;
    *pool = (struct pool){.untouched = arena_reserve(arena, size * MAX(capacity, 1)),
                          .object_size = (uint32_t)size,
                          .available = capacity,
                          .capacity = capacity};
    pool->first = pool->untouched;
    if (pool->untouched)
        arena->blocks[arena->block_count - 1].pool = pool;
}

/* NULL when none is left. The object is not cleared. */
static inline void *pool_get(struct pool *pool)
{
    if (UNLIKELY(pool->available == 0))
        return NULL;
    pool->available--;
    struct pool_link *object = pool->freed;
    if (UNLIKELY(!object)) {
        pool->untouched += pool->object_size;
        return pool->untouched - pool->object_size;
    }
    ASAN_UNPOISON_MEMORY_REGION(object, pool->object_size);
    pool->freed = object->next;
    return object;
}

static inline void pool_put(struct pool *pool, void *object)
{
    struct pool_link *link = object;
    link->next = pool->freed;
    pool->freed = link;
    pool->available++;
    ASAN_POISON_MEMORY_REGION(object, pool->object_size);
}

static inline uint32_t pool_in_use(const struct pool *pool)
{
    return pool->capacity - pool->available;
}

/*
 * Visits a pool's objects by position, so that a walk can rest and go on later. An object that is
 * in use throughout is met exactly once. The pool's own thread only.
 */
#pragma once

#include "base/list.h"
#include "base/pool.h"

struct pool_walk {
    uint32_t next; /* start at zero */
    bool has_ended;
    uint32_t visits; /* since it last rested; the caller sets it to zero */
};

enum {
    POOL_WALK_VISITS = 2048,
};

/*
 * The next object in use, or NULL at the end and when it is time to rest. Objects must be in a list
 * while in use, by a link at `link_offset` that lies beyond the pool's own.
 */
__attribute__((no_sanitize_address)) static inline void *
pool_walk_next(struct pool_walk *walk, const struct pool *pool, size_t link_offset)
{
    while (walk->visits++ < POOL_WALK_VISITS) {
        size_t offset = (size_t)walk->next * pool->object_size;
        walk->has_ended = offset >= (size_t)(pool->untouched - pool->first);
        if (walk->has_ended)
            break;
        walk->next++;
        if (((const struct list *)(pool->first + offset + link_offset))->next)
            return pool->first + offset;
    }
    return NULL;
}

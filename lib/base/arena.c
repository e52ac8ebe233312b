#include "base/arena.h"

#include <stdlib.h>
#include <string.h>

#include "base/pool.h"

static void *allocate_on_heap(size_t size, int numa_node UNUSED)
{
    void *block;
    return posix_memalign(&block, CACHE_LINE, size) == 0 ? memset(block, 0, size) : NULL;
}

struct arena arena_on_heap(void)
{
    return (struct arena){.allocate = allocate_on_heap, .release = free};
}

void *arena_reserve(struct arena *arena, size_t size)
{
    if (arena->block_count == ARENA_MAX_BLOCKS)
        abort();
    arena->requested += size;
    void *block = arena->allocate(size, arena->numa_node);
    if (!block) {
        arena->exhausted = true;
        return NULL;
    }
    arena->blocks[arena->block_count].start = block;
    arena->blocks[arena->block_count++].size = size;
    return block;
}

void arena_release(struct arena *arena)
{
    for (unsigned i = 0; i < arena->block_count; i++) {
        ASAN_UNPOISON_MEMORY_REGION(arena->blocks[i].start, arena->blocks[i].size);
        arena->release(arena->blocks[i].start);
    }
    arena->block_count = 0;
}

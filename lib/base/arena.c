#include "base/arena.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/pool.h"

static void *map_pages(size_t size, int numa_node UNUSED)
{
    void *block = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return block == MAP_FAILED ? NULL : block;
}

static void unmap_pages(void *block, size_t size)
{
    munmap(block, size);
}

struct arena arena_on_heap(void)
{
    return (struct arena){.allocate = map_pages, .release = unmap_pages};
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
    arena->blocks[arena->block_count].pool = NULL;
    arena->blocks[arena->block_count++].size = size;
    return block;
}

size_t arena_in_use(const struct arena *arena)
{
    size_t bytes = 0;
    for (unsigned i = 0; i < arena->block_count; i++) {
        const struct pool *pool = arena->blocks[i].pool;
        bytes += pool ? (size_t)pool_in_use(pool) * pool->object_size : 0;
    }
    return bytes;
}

void arena_release(struct arena *arena)
{
    for (unsigned i = 0; i < arena->block_count; i++) {
        ASAN_UNPOISON_MEMORY_REGION(arena->blocks[i].start, arena->blocks[i].size);
        arena->release(arena->blocks[i].start, arena->blocks[i].size);
    }
    arena->block_count = 0;
}

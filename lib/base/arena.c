#include "base/arena.h"

#include <stdalign.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

enum {
    SMALLEST_CHUNK = 64 << 10,
    LARGEST_USUAL_CHUNK = 16 << 20,
};

struct arena_chunk {
    struct arena_chunk *next;
    size_t size;
};

static bool add_chunk(struct arena *arena, size_t needed)
{
    size_t size = MIN(MAX(arena->size, SMALLEST_CHUNK), LARGEST_USUAL_CHUNK);
    size = MAX(size, sizeof(struct arena_chunk) + needed);
    struct arena_chunk *chunk =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (chunk == MAP_FAILED)
        return false;
    /* Large tables are read at random, where misses of the TLB cost as much as the cache's. */
    (void)madvise(chunk, size, MADV_HUGEPAGE);

    *chunk = (struct arena_chunk){arena->chunks, size};
    *arena = (struct arena){chunk, (char *)(chunk + 1), size - sizeof *chunk, arena->size + size};
    return true;
}

void *arena_alloc(struct arena *arena, size_t size, size_t alignment)
{
    if (arena->room < size + alignment && !add_chunk(arena, size + alignment))
        return NULL;
    size_t padding = -(uintptr_t)arena->free & (alignment - 1);
    char *start = arena->free + padding;
    arena->free = start + size;
    arena->room -= padding + size;
    return start;
}

char *arena_copy_string(struct arena *arena, const char *string)
{
    size_t size = strlen(string) + 1;
    char *copy = arena_alloc(arena, size, 1);
    return copy ? memcpy(copy, string, size) : NULL;
}

void *arena_grow_array(struct arena *arena, void *items, size_t count, size_t item_size)
{
    /* The capacity is the count rounded up to a power of two, so it need not be stored. */
    if (!powerof2(count))
        return items;
    void *larger = arena_alloc(arena, MAX(2 * count, 1) * item_size, alignof(void *));
    return larger && count ? memcpy(larger, items, count * item_size) : larger;
}

void arena_free(struct arena *arena)
{
    for (struct arena_chunk *chunk = arena->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        munmap(chunk, chunk->size);
    }
    *arena = (struct arena){0};
}

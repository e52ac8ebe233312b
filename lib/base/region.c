#include "base/region.h"

#include <stdalign.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/pool.h"

enum {
    SMALLEST_CHUNK = 64 << 10,
    LARGEST_USUAL_CHUNK = 16 << 20,
};

struct region_chunk {
    struct region_chunk *next;
    size_t size;
};

static bool add_chunk(struct region *region, size_t needed)
{
    size_t size = MIN(MAX(region->size, SMALLEST_CHUNK), LARGEST_USUAL_CHUNK);
    size = MAX(size, sizeof(struct region_chunk) + needed);
    struct region_chunk *chunk =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (chunk == MAP_FAILED)
        return false;
    /* Large tables are read at random, where misses of the TLB cost as much as the cache's. */
    (void)madvise(chunk, size, MADV_HUGEPAGE);

    *chunk = (struct region_chunk){region->chunks, size};
    *region =
        (struct region){chunk, (char *)(chunk + 1), size - sizeof *chunk, region->size + size};
    ASAN_POISON_MEMORY_REGION(region->free, region->room);
    return true;
}

void *region_alloc(struct region *region, size_t size, size_t alignment)
{
    if (region->room < size + alignment && !add_chunk(region, size + alignment))
        return NULL;
    size_t padding = -(uintptr_t)region->free & (alignment - 1);
    char *start = region->free + padding;
    region->free = start + size;
    region->room -= padding + size;
    ASAN_UNPOISON_MEMORY_REGION(start, size);
    return start;
}

char *region_copy_string(struct region *region, const char *string)
{
    size_t size = strlen(string) + 1;
    char *copy = region_alloc(region, size, 1);
    return copy ? memcpy(copy, string, size) : NULL;
}

void *region_grow_array(struct region *region, void *items, size_t count, size_t item_size)
{
    /* The capacity is the count rounded up to a power of two, so it need not be stored. */
    if (!powerof2(count))
        return items;
    void *larger = region_alloc(region, MAX(2 * count, 1) * item_size, alignof(void *));
    return larger && count ? memcpy(larger, items, count * item_size) : larger;
}

void region_free(struct region *region)
{
    for (struct region_chunk *chunk = region->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        ASAN_UNPOISON_MEMORY_REGION(chunk, chunk->size);
        munmap(chunk, chunk->size);
    }
    *region = (struct region){0};
}

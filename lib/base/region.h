/*
 * Memory for many small things that are freed together. What it hands out is zeroed and never
 * moves. An all-zero region is empty. One thread at a time.
 */
#pragma once

#include <stddef.h>

struct region {
    struct region_chunk *chunks;
    char *free;
    size_t room;
    size_t size; /* of all chunks */
};

/* These return NULL when memory runs out. `alignment` is a power of two, up to a page. */
void *region_alloc(struct region *region, size_t size, size_t alignment);
char *region_copy_string(struct region *region, const char *string);

/*
 * Makes room for one more item in an array of `count` items that only this function has sized.
 * Returns the array, which may have been copied; the old one stays readable.
 */
void *region_grow_array(struct region *region, void *items, size_t count, size_t item_size);

/* Leaves the region empty. */
void region_free(struct region *region);

/*
 * Memory for many small things that are freed together. What it hands out is zeroed and never
 * moves. An all-zero arena is empty. One thread at a time.
 */
#pragma once

#include <stddef.h>

struct arena {
    struct arena_chunk *chunks;
    char *free;
    size_t room;
    size_t size; /* of all chunks */
};

/* These return NULL when memory runs out. `alignment` is a power of two, up to a page. */
void *arena_alloc(struct arena *arena, size_t size, size_t alignment);
char *arena_copy_string(struct arena *arena, const char *string);

/*
 * Makes room for one more item in an array of `count` items that only this function has sized.
 * Returns the array, which may have been copied; the old one stays readable.
 */
void *arena_grow_array(struct arena *arena, void *items, size_t count, size_t item_size);

/* Leaves the arena empty. */
void arena_free(struct arena *arena);

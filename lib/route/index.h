/*
 * A hash index of pointers, private to lib/route. A bucket is one cache line: seven items, a byte
 * of each one's hash, and a note of the hashes that spilled into the next bucket. The index yields
 * candidates; the caller compares keys. Any thread may read an index that nobody is adding to.
 */
#pragma once

#include <stdalign.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/compiler.h"
#include "base/region.h"

enum {
    INDEX_SLOTS = 7,
};

union index_bucket {
    struct {
        alignas(CACHE_LINE) void *items[INDEX_SLOTS];
        uint8_t tags[INDEX_SLOTS]; /* 0 marks a free slot */
        uint8_t spilled;
    };
    uintptr_t words[INDEX_SLOTS + 1];
};

/* Random, so that nobody can choose keys that collide. */
struct index_secret {
    uint64_t words[24];
};

typedef uint64_t index_hash_function(const void *item, const struct index_secret *secret);

struct index {
    union index_bucket *buckets;
    size_t mask;
    size_t count;
    index_hash_function *hash_of;
    const struct index_secret *secret;
    struct region region;
};

struct index_cursor {
    const struct index *index;
    const union index_bucket *bucket;
    uint64_t hash;
    uint64_t matches;
};

/* These two fail only for lack of memory. `hash_of` is how the index finds an item's hash. */
bool index_init(struct index *index, index_hash_function *hash_of,
                const struct index_secret *secret);
bool index_add(struct index *index, void *item);
void index_free(struct index *index);

static inline const union index_bucket *index_home(const struct index *index, uint64_t hash)
{
    return &index->buckets[hash & index->mask];
}

static inline uint8_t index_tag(uint64_t hash)
{
    uint8_t tag = (uint8_t)(hash >> 56);
    return (uint8_t)(tag + (tag == 0));
}

static inline uint8_t index_spill_bit(uint64_t hash)
{
    return (uint8_t)(1U << (hash >> 53 & 7));
}

/* Compares all seven tags at once. The top bit of byte N is set if slot N may hold the key. */
static inline uint64_t index_matches(const union index_bucket *bucket, uint64_t hash)
{
    const uint64_t low_bits = 0x7f7f7f7f7f7f7f7f;
    uint64_t differences = bucket->words[INDEX_SLOTS] ^ index_tag(hash) * 0x0101010101010101U;
    return ~(((differences & low_bits) + low_bits) | differences) & 0x0080808080808080;
}

static inline struct index_cursor index_search(const struct index *index, uint64_t hash)
{
    const union index_bucket *bucket = index_home(index, hash);
    return (struct index_cursor){index, bucket, hash, index_matches(bucket, hash)};
}

/* The next candidate, or NULL. */
static inline void *index_next(struct index_cursor *cursor)
{
    while (!cursor->matches) {
        if (!(cursor->bucket->spilled & index_spill_bit(cursor->hash)))
            return NULL;
        size_t position = (size_t)(cursor->bucket - cursor->index->buckets);
        cursor->bucket = index_home(cursor->index, position + 1);
        cursor->matches = index_matches(cursor->bucket, cursor->hash);
    }
    int slot = __builtin_ctzll(cursor->matches) / 8;
    cursor->matches &= cursor->matches - 1;
    return cursor->bucket->items[slot];
}

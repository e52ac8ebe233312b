#include "route/index.h"

#include <string.h>

enum {
    /* Low enough that 99 keys in 100 are settled by the first tag that matches in one bucket. */
    MAX_MEAN_LOAD = 3,
};

static void place(struct index *index, void *item)
{
    uint64_t hash = index->hash_of(item, index->secret);
    for (size_t position = hash;; position++) {
        union index_bucket *bucket = &index->buckets[position & index->mask];
        size_t slot = strnlen((const char *)bucket->tags, INDEX_SLOTS);
        if (slot < INDEX_SLOTS) {
            bucket->items[slot] = item;
            bucket->tags[slot] = index_tag(hash);
            return;
        }
        bucket->spilled |= index_spill_bit(hash);
    }
}

static bool resize(struct index *index, size_t bucket_count)
{
    struct index larger = *index;
    larger.region = (struct region){0};
    larger.mask = bucket_count - 1;
    larger.buckets = region_alloc(&larger.region, bucket_count * sizeof(union index_bucket),
                                  alignof(union index_bucket));
    if (!larger.buckets)
        return false;

    for (size_t i = 0; index->buckets && i <= index->mask; i++)
        for (size_t slot = 0; slot < INDEX_SLOTS && index->buckets[i].tags[slot]; slot++)
            place(&larger, index->buckets[i].items[slot]);
    index_free(index);
    *index = larger;
    return true;
}

bool index_init(struct index *index, index_hash_function *hash_of,
                const struct index_secret *secret)
{
    *index = (struct index){.hash_of = hash_of, .secret = secret};
    return resize(index, 64);
}

bool index_add(struct index *index, void *item)
{
    size_t bucket_count = index->mask + 1;
    if (index->count == bucket_count * MAX_MEAN_LOAD && !resize(index, 2 * bucket_count))
        return false;
    place(index, item);
    index->count++;
    return true;
}

void index_free(struct index *index)
{
    region_free(&index->region);
    index->buckets = NULL;
}

#include "route/dictionary.h"

#define XXH_INLINE_ALL
#include <stdlib.h>
#include <string.h>
#include <unicase.h>
#include <unistr.h>
#include <xxhash.h>

enum {
    FOLDED_BYTES = 1024, /* holds any name within the limits */
};

struct entry {
    uint64_t hash;
    const void *scope;
    void *value;
    size_t length;
    uint8_t key[];
};

struct search {
    const void *key;
    size_t length;
    uint64_t hash;
    uint8_t folded[FOLDED_BYTES];
};

/* A key too long to fold stays as it is. */
static void fold(struct search *search)
{
    const uint8_t *key = search->key;
    size_t length = 0;
    for (size_t at = 0; at < search->length;) {
        if (length > FOLDED_BYTES - 4)
            return;
        if (key[at] < 0x80) {
            uint8_t letter = key[at++];
            search->folded[length++] = letter >= 'A' && letter <= 'Z' ? letter | 0x20 : letter;
            continue;
        }
        ucs4_t character;
        at += (size_t)u8_mbtouc(&character, key + at, search->length - at);
        length += (size_t)u8_uctomb(search->folded + length, uc_tolower(character), 4);
    }
    search->key = search->folded;
    search->length = length;
}

static struct entry *find(const struct dictionary *dictionary, const void *scope, const void *key,
                          size_t length, struct search *search)
{
    search->key = key;
    search->length = length;
    if (dictionary->ignores_case)
        fold(search);
    search->hash = XXH3_64bits_withSeed(search->key, search->length,
                                        dictionary->secret.words[0] ^ (uintptr_t)scope);
    struct index_cursor cursor = index_search(&dictionary->index, search->hash);
    for (struct entry *entry; (entry = index_next(&cursor));)
        if (entry->scope == scope && entry->length == search->length &&
            memcmp(entry->key, search->key, search->length) == 0)
            return entry;
    return NULL;
}

void *dictionary_find(const struct dictionary *dictionary, const void *scope, const void *key,
                      size_t length)
{
    if (!dictionary->index.buckets)
        return NULL;
    struct search search;
    struct entry *entry = find(dictionary, scope, key, length, &search);
    return entry ? entry->value : NULL;
}

static uint64_t hash_of_entry(const void *item, const struct index_secret *secret UNUSED)
{
    return ((const struct entry *)item)->hash;
}

void **dictionary_enter(struct dictionary *dictionary, const void *scope, const void *key,
                        size_t length)
{
    if (!dictionary->index.buckets) {
        arc4random_buf(dictionary->secret.words, sizeof dictionary->secret.words[0]);
        if (!index_init(&dictionary->index, hash_of_entry, &dictionary->secret))
            return NULL;
    }
    struct search search;
    struct entry *entry = find(dictionary, scope, key, length, &search);
    if (entry)
        return &entry->value;
    entry = region_alloc(&dictionary->region, sizeof *entry + search.length, alignof(struct entry));
    if (!entry)
        return NULL;
    *entry = (struct entry){.hash = search.hash, .scope = scope, .length = search.length};
    memcpy(entry->key, search.key, search.length);
    return index_add(&dictionary->index, entry) ? &entry->value : NULL;
}

void dictionary_free(struct dictionary *dictionary)
{
    index_free(&dictionary->index);
    region_free(&dictionary->region);
}

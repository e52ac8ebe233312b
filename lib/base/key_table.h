/*
 * Finds entries by a 64-bit key. Buckets are dealt by a secret, so peers cannot choose unequal keys
 * that share one. Entries live inside their owners, and the owner bounds their number.
 * One thread only.
 */
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/list.h"

struct key_entry {
    uint64_t key;
    struct key_entry *next;
    struct list link;
};

struct key_table {
    struct key_entry **buckets;
    uint64_t multiplier;
    uint32_t shift;
    uint32_t mask;
    uint32_t count;
    struct list entries; /* in the order added */
};

/* The owner of a member of `entries`, for a type whose key_entry is called `entry`. */
#define KEY_OWNER(member, type) CONTAINER_OF(member, type, entry.link)

void key_table_init(struct key_table *table, struct arena *arena, uint32_t capacity);
void key_table_add(struct key_table *table, struct key_entry *entry, uint64_t key);
void key_table_remove(struct key_table *table, struct key_entry *entry);

/* Puts the first entry last and returns it, for a search that goes on where the last one ended. */
struct key_entry *key_table_rotate(struct key_table *table);

/* Multiply-shift hashing (Dietzfelbinger). */
static inline struct key_entry **key_table_bucket(const struct key_table *table, uint64_t key)
{
    return &table->buckets[key * table->multiplier >> table->shift];
}

static inline struct key_entry *key_entry_find(struct key_entry *entry, uint64_t key)
{
    while (entry && entry->key != key)
        entry = entry->next;
    return entry;
}

/* The entry, as its owner if it comes first there, or NULL. */
static inline void *key_table_find(const struct key_table *table, uint64_t key)
{
    return key_entry_find(*key_table_bucket(table, key), key);
}

/* Where keys may repeat: the next entry with this one's key. */
static inline void *key_table_find_next(const struct key_entry *entry)
{
    return key_entry_find(entry->next, entry->key);
}

#include "base/key_table.h"

#include <stdlib.h>

void key_table_init(struct key_table *table, struct arena *arena, uint32_t capacity)
{
    uint32_t bucket_count = 1024;
    while (bucket_count < 2 * capacity)
        bucket_count *= 2;
    table->buckets = arena_reserve(arena, bucket_count * sizeof(struct key_entry *));
    table->mask = bucket_count - 1;
    table->shift = 64 - (uint32_t)__builtin_ctz(bucket_count);
    arc4random_buf(&table->multiplier, sizeof table->multiplier);
    table->multiplier |= 1;
    table->count = 0;
    list_init(&table->entries);
}

void key_table_add(struct key_table *table, struct key_entry *entry, uint64_t key)
{
    entry->key = key;
    entry->next = *key_table_bucket(table, key);
    *key_table_bucket(table, key) = entry;
    list_append(&table->entries, &entry->link);
    table->count++;
}

void key_table_remove(struct key_table *table, struct key_entry *entry)
{
    struct key_entry **link = key_table_bucket(table, entry->key);
    while (*link != entry)
        link = &(*link)->next;
    *link = entry->next;
    list_remove(&entry->link);
    table->count--;
}

struct key_entry *key_table_rotate(struct key_table *table)
{
    struct list *first = list_take(&table->entries);
    list_append(&table->entries, first);
    return CONTAINER_OF(first, struct key_entry, link);
}

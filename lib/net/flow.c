#include "net/flow.h"

void flow_table_init(struct flow_table *table, struct arena *arena, uint32_t capacity,
                     const struct flow_secret *secret)
{
    uint32_t bucket_count = 64;
    while (bucket_count < 2 * capacity)
        bucket_count *= 2;
    table->buckets = arena_reserve(arena, bucket_count * sizeof(struct flow_entry *));
    table->mask = bucket_count - 1;
    table->secret = *secret;
}

void flow_insert(struct flow_table *table, struct flow_entry *entry)
{
    struct flow_entry **bucket = flow_bucket(table, &entry->key);
    entry->next = *bucket;
    *bucket = entry;
    table->changes++;
}

void flow_remove(struct flow_table *table, struct flow_entry *entry)
{
    struct flow_entry **link = flow_bucket(table, &entry->key);
    while (*link != entry)
        link = &(*link)->next;
    *link = entry->next;
    table->changes++;
}

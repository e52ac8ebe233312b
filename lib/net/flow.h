/*
 * Finds a connection by its addresses and ports. Entries live inside their owners. The hash is
 * keyed and universal, so peers cannot choose ports that share a bucket. One thread only.
 */
#pragma once

#include "base/address.h"
#include "base/arena.h"
#include "base/compiler.h"

struct flow_key {
    struct ip_address remote;
    struct ip_address local;
    uint16_t remote_port; /* network byte order, as they come off the wire */
    uint16_t local_port;
};

enum flow_kind {
    FLOW_TCP, /* a connection that ends on this worker */
    /* One side of a connection that passes through. The two share an aligned pair of lines. */
    FLOW_TRANSLATED,
};

struct flow_entry {
    struct flow_key key;
    uint8_t kind;     /* enum flow_kind */
    uint8_t spare[3]; /* for the owner */
    struct flow_entry *next;
};

struct flow_secret {
    uint64_t words[11];
};

struct flow_table {
    struct flow_entry **buckets;
    uint32_t mask;
    uint32_t changes; /* what was found holds for as long as this stays the same */
    struct flow_secret secret;
};

void flow_table_init(struct flow_table *table, struct arena *arena, uint32_t capacity,
                     const struct flow_secret *secret);
void flow_insert(struct flow_table *table, struct flow_entry *entry);
void flow_remove(struct flow_table *table, struct flow_entry *entry);

/* Pair-multiply-shift hashing (Dietzfelbinger, Thorup): one multiplication for two words. */
static inline struct flow_entry **flow_bucket(const struct flow_table *table,
                                              const struct flow_key *key)
{
    const uint64_t *secret = table->secret.words;
    uint64_t sum = secret[10] + (secret[8] + key->remote_port) * (secret[9] + key->local_port);
    for (int i = 0; i < 4; i++)
        sum += (secret[i] + key->remote.words[i]) * (secret[4 + i] + key->local.words[i]);
    return &table->buckets[(sum >> 32) & table->mask];
}

/* Unlike memcmp, it has no branch. */
static inline bool flow_key_equal(const struct flow_key *a, const struct flow_key *b)
{
    typedef uint64_t address __attribute__((vector_size(16), aligned(4), may_alias));
    address unlike = (*(const address *)&a->remote ^ *(const address *)&b->remote) |
                     (*(const address *)&a->local ^ *(const address *)&b->local);
    uint32_t ports[2];
    memcpy(&ports[0], &a->remote_port, sizeof ports[0]);
    memcpy(&ports[1], &b->remote_port, sizeof ports[1]);
    return (unlike[0] | unlike[1] | (ports[0] ^ ports[1])) == 0;
}

static inline struct flow_entry *flow_find_in(struct flow_entry *const *bucket,
                                              const struct flow_key *key)
{
    struct flow_entry *entry = *bucket;
    while (entry && !flow_key_equal(&entry->key, key))
        entry = entry->next;
    return entry;
}

static inline struct flow_entry *flow_find(const struct flow_table *table,
                                           const struct flow_key *key)
{
    return flow_find_in(flow_bucket(table, key), key);
}

static inline struct ip_endpoint flow_remote(const struct flow_key *key)
{
    return (struct ip_endpoint){key->remote, ntohs(key->remote_port)};
}

static inline struct ip_endpoint flow_local(const struct flow_key *key)
{
    return (struct ip_endpoint){key->local, ntohs(key->local_port)};
}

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

enum {
    FLOW_TCP_HOT_LINES = 4, /* from the entry on: what taking data and acknowledging it touch */
};

struct flow_secret {
    uint64_t words[10];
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

/* One comparison, since no IPv6 address that a flow may have begins with a zero word. */
static inline bool flow_is_v6(const struct flow_key *key)
{
    return key->remote.words[0] != 0;
}

/* Both ports as they lie in a received header. */
static inline uint32_t flow_key_ports(const struct flow_key *key)
{
    uint32_t ports;
    memcpy(&ports, &key->remote_port, sizeof ports);
    return ports;
}

/* Whole addresses at a time, so that reading them back whole does not stall. */
static inline void flow_key_set_v4(struct flow_key *key, uint32_t remote, uint32_t local,
                                   uint32_t ports)
{
    typedef uint32_t address __attribute__((vector_size(16), aligned(4), may_alias));
    *(address *)&key->remote = (address){0, 0, htonl(0xffff), remote};
    *(address *)&key->local = (address){0, 0, htonl(0xffff), local};
    memcpy(&key->remote_port, &ports, sizeof ports);
}

/* Pair-multiply-shift hashing (Dietzfelbinger, Thorup): one multiplication for two words. */
static inline struct flow_entry **flow_bucket_with(const struct flow_table *table, uint64_t sum,
                                                   uint32_t remote, uint32_t local, uint32_t ports)
{
    const uint64_t *secret = table->secret.words;
    sum += (secret[0] + remote) * (secret[1] + local) + secret[2] * ports + secret[3];
    return &table->buckets[(sum >> 32) & table->mask];
}

static inline struct flow_entry **flow_bucket_v4(const struct flow_table *table, uint32_t remote,
                                                 uint32_t local, uint32_t ports)
{
    return flow_bucket_with(table, 0, remote, local, ports);
}

static inline struct flow_entry **flow_bucket(const struct flow_table *table,
                                              const struct flow_key *key)
{
    const uint64_t *secret = table->secret.words;
    uint64_t sum = 0;
    if (!ip_is_v4(&key->remote) || !ip_is_v4(&key->local))
        for (int i = 0; i < 3; i++)
            sum += (secret[4 + i] + key->remote.words[i]) * (secret[7 + i] + key->local.words[i]);
    return flow_bucket_with(table, sum, key->remote.words[3], key->local.words[3],
                            flow_key_ports(key));
}

/* Unlike memcmp, it has no branch. */
static inline bool flow_key_equal(const struct flow_key *a, const struct flow_key *b)
{
    typedef uint64_t address __attribute__((vector_size(16), aligned(4), may_alias));
    address unlike = (*(const address *)&a->remote ^ *(const address *)&b->remote) |
                     (*(const address *)&a->local ^ *(const address *)&b->local);
    return (unlike[0] | unlike[1] | (flow_key_ports(a) ^ flow_key_ports(b))) == 0;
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

/*
 * A worker's cache of MAC addresses, with the packets that wait for one. Entries in use are
 * checked again as they age, and the others are forgotten. The owning worker only.
 */
#pragma once

#include <rte_ether.h>

#include "base/timer.h"
#include "net/segment.h"

enum {
    NEIGHBOUR_CAPACITY = 4096,
    NEIGHBOUR_MAX_WAITING = 32, /* packets */
    NEIGHBOUR_TOTAL_WAITING = 1024,
};

struct neighbour {
    /* Changes when paths must look again. Never zero, and its low bits are the entry's index. */
    _Alignas(CACHE_LINE) uint32_t generation;
    bool is_known;
    bool was_used;
    bool is_doubted; /* it will be checked within a second of its last answer */
    /* One more than the port's MTU. Zero for IPv6, so that IPv4 pays for no test of the family. */
    uint16_t too_large_for_ipv4;
    struct rte_ether_addr mac;
    uint8_t unanswered; /* requests since the last answer */
    uint8_t waiting_count;
    uint16_t port;
    struct flow_entry entry; /* keyed by remote address and port index */
    struct net *net;
    uint64_t confirmed_at;
    struct timer timer;
    struct list unresolved;
    struct list link; /* in `used` or `unused` */
    struct rte_mbuf *waiting[NEIGHBOUR_MAX_WAITING];
};

/* Entries are never given back to a pool, because paths keep pointers to them. */
struct neighbour_table {
    struct flow_table by_address;
    struct neighbour *entries;
    uint32_t fresh; /* the first entry that was never used */
    struct list used;
    struct list unused;
    struct list unresolved; /* those of `used` that have never answered */
    uint32_t waiting_count;
};

void neighbour_table_init(struct neighbour_table *table, struct arena *arena,
                          const struct flow_secret *secret);
void neighbour_forget_all(struct net *net);

/* Makes every path choose its port and neighbour again. The entries stay. */
void neighbour_unsettle_paths(struct net *net);

/* Whether the address is known under another MAC address. */
bool neighbour_is_elsewhere(struct net *net, uint16_t port, const struct ip_address *address,
                            const struct rte_ether_addr *mac);

/* Records what a packet said. An address that nobody asked about is added only if `may_add`. */
void neighbour_learn(struct net *net, uint16_t port, const struct ip_address *address,
                     const struct rte_ether_addr *mac, bool may_add);

/* Sends a packet whose path has no known neighbour, as soon as it has one. Takes the packet. */
void neighbour_resolve_and_send(struct net *net, struct net_path *path,
                                const struct ip_address *remote, struct rte_mbuf *mbuf);

/* Has the MAC address checked soon, since packets to it seem to get lost. */
void neighbour_doubt(struct neighbour *neighbour);

/* The entry that had this generation, if it still has, and knows its MAC address. Else NULL. */
static inline struct neighbour *neighbour_recall(const struct neighbour_table *table,
                                                 uint32_t generation)
{
    struct neighbour *neighbour = &table->entries[generation % NEIGHBOUR_CAPACITY];
    return LIKELY(neighbour->generation == generation && neighbour->is_known) ? neighbour : NULL;
}

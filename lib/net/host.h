/*
 * What all workers share of the network: the ports, their queues, and the rule that gives each
 * connection to one worker. One thread opens and closes it; in between any thread may read it.
 */
#pragma once

#include <rte_ether.h>

#include "base/error.h"
#include "net/flow.h"

enum {
    HOST_MAX_PORTS = 32,
    HOST_MAX_WORKERS = 64,
    HOST_RSS_KEY_LENGTH = 256,
    HOST_RSS_SLOTS = 128,
    HOST_RING_SIZE = 2048,
};

struct port_settings {
    const char *device; /* a PCI address or vdev name that EAL knows */
    const char *place;  /* for errors */
    struct ip_prefix address;
    struct ip_address gateway;
    uint16_t mtu;
};

struct port {
    uint16_t id; /* DPDK's */
    uint16_t mtu;
    uint16_t queue_count;
    bool started;
    bool needs_whole_pages;    /* no packet buffer may straddle two */
    bool offloads_ip_checksum; /* on transmit; on receive each packet's flags tell */
    bool offloads_tcp_checksum;
    struct rte_ether_addr mac;
    struct ip_prefix address;
    struct ip_address gateway;
    struct rte_mempool *packets;
    /* Carries the packets of workers that have no queue; NULL when each has one. */
    struct rte_ring *shared_transmit;
};

struct host {
    unsigned port_count;
    unsigned worker_count;
    struct port ports[HOST_MAX_PORTS];
    struct rte_ring *handover[HOST_MAX_WORKERS]; /* packets for each worker from the others */
    uint8_t rss_key[HOST_RSS_KEY_LENGTH] __attribute__((aligned(4)));
};

/*
 * Opening takes three steps, so that the caller can report missing devices first and then all the
 * memory that is needed. Call host_close however far they got.
 */
bool host_find(struct host *host, const struct port_settings *ports, unsigned port_count,
               unsigned worker_count, struct error *error);
bool host_reserve(struct host *host); /* false if there is less than host_memory_needed */
bool host_start(struct host *host, const struct port_settings *ports, struct error *error);
void host_close(struct host *host);

size_t host_memory_needed(const struct host *host);

/* The worker that RSS picks for packets received under `key`, whether or not the device has it. */
unsigned host_flow_owner(const struct host *host, const struct flow_key *key);

/*
 * A worker polls this queue and every `worker_count`th after it, as far as the port has them.
 * Each port starts at another worker, which spreads the ports that have few queues.
 */
static inline unsigned host_first_queue(const struct host *host, unsigned port, unsigned worker)
{
    return (worker + host->worker_count - port % host->worker_count) % host->worker_count;
}

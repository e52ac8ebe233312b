/*
 * What all workers share of the network: the ports, their queues, and the rule that gives each
 * connection to one worker. One thread opens and closes it; in between any thread may read it.
 */
#pragma once

#include <rte_ether.h>

#include "base/error.h"
#include "net/flow.h"

enum {
    HOST_MAX_PORTS = 16,
    HOST_MAX_WORKERS = 64,
    HOST_RSS_KEY_LENGTH = 64,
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

/* Bytes of DPDK memory that host_open takes, rounded up. */
size_t host_memory_needed(const struct port_settings *ports, unsigned port_count,
                          unsigned worker_count);

/* Configures and starts the ports. Call host_close whether or not it succeeds. */
bool host_open(struct host *host, const struct port_settings *ports, unsigned port_count,
               unsigned worker_count, struct error *error);
void host_close(struct host *host);

/* The worker that RSS picks for packets received under `key`, whether or not the device has it. */
unsigned host_flow_owner(const struct host *host, const struct flow_key *key);

/* A worker's queue on a port, or -1. Ports start at different workers, to spread few queues. */
int host_queue_of(const struct host *host, unsigned port, unsigned worker);

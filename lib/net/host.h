/*
 * What all workers share of the network: the ports, their queues, and the rule that gives each
 * connection to one worker. One thread opens and closes it; in between any thread may read it.
 */
#pragma once

#include <stdatomic.h>

#include "base/interface.h"
#include "net/driver.h"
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
    struct interface ip;
    uint16_t mtu;
    uint16_t vlan; /* zero for untagged */
};

/* A device, or one VLAN on it. */
struct port {
    uint16_t id; /* DPDK's */
    uint16_t mtu;
    uint16_t vlan;
    uint16_t queue_count;
    struct rte_ether_addr mac;
    uint8_t first_on_device; /* index of the port that receives for all of them */
    struct driver_traits driver;
    unsigned if_index; /* of the kernel interface that the device stands on, or zero */
    struct rte_mempool *packets;
    /* Carries the packets of workers that have no queue; NULL when each has one. */
    struct rte_ring *shared_transmit;

    /* Only in the first port on a device. */
    uint16_t device_mtu;
    bool device_has_vlans;
    bool device_has_ipv6;
    bool started;
    atomic_bool has_failed; /* the driver says that it works no more until it is reset */

    struct interface ip;
};

struct host {
    unsigned port_count;
    unsigned worker_count;
    unsigned rss_slots;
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

/* Asks the device, which may take milliseconds. For the thread that opened the host. */
bool host_has_link(const struct host *host, unsigned index);

static inline bool host_is_first_on_device(const struct host *host, unsigned port)
{
    return host->ports[port].first_on_device == port;
}

/* The worker that RSS picks for packets received under `key`, whether or not the device has it. */
unsigned host_flow_owner(const struct host *host, const struct flow_key *key);

/*
 * A worker polls this queue and every `worker_count`th after it, as far as the port has them.
 * Each device starts at another worker, which spreads the devices that have few queues.
 */
static inline unsigned host_first_queue(const struct host *host, unsigned port, unsigned worker)
{
    unsigned shift = host->ports[port].first_on_device % host->worker_count;
    return (worker + host->worker_count - shift) % host->worker_count;
}

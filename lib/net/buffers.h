/* The pools and rings that hold packets. For net/host.c, on the thread that opens the host. */
#pragma once

#include "net/host.h"

enum {
    BUFFERS_PER_QUEUE = 2048, /* the descriptors asked of a device, in each direction */
};

/* Refuses an MTU whose buffers the device could not reach. */
bool buffers_check(const struct port *port, struct error *error);

/* Each of these is for the first port on a device. */
size_t buffers_memory_needed(const struct host *host, const struct port *port);
struct rte_mempool *buffers_create_pool(const struct host *host, const struct port *port);

/* A ring of packets with one reader, and the means to free it with what it holds. */
struct rte_ring *buffers_create_ring(int numa_node);
void buffers_free_ring(struct rte_ring *ring);

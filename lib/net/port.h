/* Sets up one DPDK device. For net/host.c, on the thread that opens the host. */
#pragma once

#include "net/host.h"

/* Finds the device and decides on its queues, without changing it. */
bool port_find(struct port *port, const struct port_settings *settings, unsigned worker_count,
               struct error *error);

size_t port_memory_needed(const struct port *port, unsigned worker_count);

/* False if DPDK has too little memory. */
bool port_reserve(struct port *port, unsigned worker_count);

bool port_start(struct host *host, unsigned index, struct error *error);
void port_close(struct port *port);

/* A ring of packets with one reader, and the means to free it with what it holds. */
struct rte_ring *packet_ring_create(int numa_node);
void packet_ring_free(struct rte_ring *ring);

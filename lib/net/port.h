/*
 * Sets up the DPDK device under a port. For net/host.c, on the thread that opens the host. Of
 * several ports on one device, only the first is checked, started and closed.
 */
#pragma once

#include "net/host.h"

/* Finds the device and decides on its queues. */
bool port_find(struct port *port, const struct port_settings *settings, unsigned worker_count,
               struct error *error);

/* Whether the device can do what all its ports ask. */
bool port_check(const struct port *port, struct error *error);

bool port_start(struct host *host, struct port *port, struct error *error);

/* Makes RSS agree with host_flow_owner. Where it cannot, packets are handed over instead. */
void port_align_rss(const struct host *host, unsigned index);

/* Of a started device; zero if it has no RSS table or no use for one. */
unsigned port_rss_table_size(const struct port *port);

void port_close(struct port *port);

/*
 * The daemon's own worker at one end of a ring device, for a generator on the same core to take
 * turns with. All the time inside worker_poll is the forwarder's, and none of the rest. One thread.
 */
#pragma once

#include "base/error.h"
#include "workload.h"

/* DPDK puts "net_ring_" before the name of a ring device. */
#define TURNS_FORWARDER_DEVICE "net_ring_forwarder"
#define TURNS_GENERATOR_DEVICE "net_ring_generator"

struct turns;

/* After rte_eal_init. The forwarder has the workload's configuration. */
struct turns *turns_open(const struct workload *workload, struct error *error);

/* After the generator has closed its device. A run that failed has the counters logged. */
void turns_close(struct turns *turns, bool has_failed);

/* Returns the seconds that it worked. */
double turns_run_worker(struct turns *turns);

/*
 * The thread that runs all workers' TLS handshakes. It shares the control core's CPU and gives way
 * to it, so a storm of handshakes delays only other handshakes.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "net/host.h"
#include "stream/handshake.h"

/* One worker's jobs, there and back. */
struct handshake_rings {
    struct rte_ring *to_do;
    struct rte_ring *done;
};

struct handshaker {
    bool is_running;
    pthread_t thread;
    atomic_bool must_stop;
    unsigned worker_count;
    const struct handshake_rings *rings[HOST_MAX_WORKERS];
};

/* Before the worker runs. */
void handshake_rings_init(struct handshake_rings *rings, struct arena *arena);

/* These two are for the thread that creates the workers. It fills in `rings` first. */
bool handshaker_start(struct handshaker *handshaker, struct error *error);
/* Finishes the jobs that it has been given. */
void handshaker_stop(struct handshaker *handshaker);

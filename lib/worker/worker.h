/* One poll-mode core: the loop that joins the network, the relay and passthrough. */
#pragma once

#include <rte_ring.h>
#include <stdatomic.h>

#include "base/log.h"
#include "config/config.h"
#include "net/net.h"
#include "passthrough/passthrough.h"
#include "relay/relay.h"
#include "worker/handshaker.h"
#include "worker/link.h"
#include "worker/routing.h"

/* What a worker tells the control core. */
struct worker_event {
    enum {
        WORKER_LOG,
        WORKER_REQUEST
    } kind;
    union {
        struct log_line line;
        struct relay_request request;
    };
};

struct worker;

struct worker_call {
    void (*function)(struct worker *worker, void *argument);
    void *argument;
};

/* Other threads touch only `call`, `events`, `handshakes`, `links.has_news` and `must_stop`. */
struct worker {
    struct counters counters;
    uint64_t cycles_per_ms;
    uint64_t next_tick; /* in cycles */
    struct log_sink log_sink;
    struct rte_ring *events;
    struct net net;
    struct timer_wheel timers;
    struct principals principals;
    struct tls_layer tls;
    struct handshake_rings handshakes;
    struct links links; /* of the first worker only */
    bool has_relay;     /* without an <endpoint>, `relay` is never set up */
    struct relay relay;
    struct passthrough passthrough;

    /* Set by the control core; the worker runs the call and clears it. */
    _Alignas(CACHE_LINE) _Atomic(const struct worker_call *) call;
    atomic_bool must_stop;
};

/* Before it runs. NULL, with `arena->exhausted` set, if memory is short. */
struct worker *worker_create(struct arena *arena, const struct host *host, unsigned index,
                             const struct routing *routing);

/* The rest are for the worker's own thread. */

/* One round: timers, a few bursts run to completion, then all that is owed. False when idle. */
bool worker_poll(struct worker *worker);

/* Keeps no pointer into what it routed by before. */
void worker_set_routing(struct worker *worker, const struct routing *routing,
                        enum routing_change change);

void worker_change_principals(struct worker *worker, const struct principal_change *changes,
                              size_t count);

/* Takes back the handshake steps that have been run. Returns whether there were any. */
bool worker_take_handshakes(struct worker *worker);

/* Polls until `must_stop`. An lcore function, whose argument is the worker. */
int worker_run(void *argument);

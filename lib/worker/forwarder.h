/*
 * The whole data plane: the ports and the workers that poll them. Every function is for the one
 * thread that created the forwarder, after rte_eal_init.
 */
#pragma once

#include "base/counters.h"
#include "base/error.h"
#include "config/config.h"
#include "worker/worker.h"

enum {
    FORWARDER_STUCK_SECONDS = 3,
};

struct forwarder;

/*
 * Opens the ports and reserves all memory, for one worker on each of `lcores`. `config` must
 * outlive the forwarder. An error names the missing device, or the memory that is needed.
 */
struct forwarder *forwarder_create(const struct config *config, const unsigned *lcores,
                                   unsigned worker_count, struct error *error);

/* Stops the workers if they run, prints their last log lines and closes the ports. */
void forwarder_destroy(struct forwarder *forwarder);

/* The same, but leaves the workers' memory to EAL's end: freeing it would write zeros to it all. */
void forwarder_destroy_at_exit(struct forwarder *forwarder);

/* Launches each worker's loop on its lcore. Without this the caller may run worker_poll itself. */
void forwarder_start(struct forwarder *forwarder);

/* Afterwards they touch neither routes nor the configuration. */
void forwarder_stop(struct forwarder *forwarder);

unsigned forwarder_worker_count(const struct forwarder *forwarder);
struct worker *forwarder_worker(const struct forwarder *forwarder, unsigned index);

/*
 * Runs `function` on each worker's own thread in turn, between two rounds, and waits for it: up to
 * a millisecond for each idle worker. This is the only way to read or change a worker's state.
 */
void forwarder_call(struct forwarder *forwarder,
                    void (*function)(struct worker *worker, void *argument), void *argument);

void forwarder_call_one(struct forwarder *forwarder, unsigned index,
                        void (*function)(struct worker *worker, void *argument), void *argument);

/* Hears of a call that a worker has left unanswered for FORWARDER_STUCK_SECONDS. */
struct forwarder_watcher {
    /* About each millisecond from then on, inside forwarder_call. It must call no worker. */
    void (*while_stuck)(void *owner, unsigned worker);
    void (*recovered)(void *owner, unsigned worker);
    void *owner;
};

void forwarder_watch(struct forwarder *forwarder, const struct forwarder_watcher *watcher);

/* The clock that the workers' timers follow. */
uint64_t forwarder_now_ms(void);

/* What the workers route by. The forwarder owns the counts, and its creator the rest. */
const struct routing *forwarder_routing(const struct forwarder *forwarder);

/*
 * Switches each worker between two rounds. The counts that it replaces become the caller's.
 * Requests may point into the old routers until the next forwarder_collect has returned.
 */
void forwarder_set_routing(struct forwarder *forwarder, const struct routing *routing,
                           enum routing_change change);

/* Prints what the workers logged and passes on what they ask for. Call it every few ms. */
void forwarder_collect(struct forwarder *forwarder,
                       void (*handle)(const struct relay_request *request, void *argument),
                       void *argument);

/* What the control thread counts itself, by enum counter. */
uint64_t *forwarder_own_counts(struct forwarder *forwarder);

/* The sum over all workers and the control thread. */
struct counters forwarder_counters(struct forwarder *forwarder);

/* Answers RELAY_RESOLVE: the host's addresses, or none and the reason. */
void forwarder_resolved(struct forwarder *forwarder, const struct relay_resolution *resolution);

/* Refuses new connections, closes the senders' and sends on what waits. */
void forwarder_drain(struct forwarder *forwarder);

/* Whether a drain has left nothing to do. The caller bounds the wait by `drain_seconds`. */
bool forwarder_is_drained(struct forwarder *forwarder);

/*
 * Logs the links that have changed, and tells the workers. Call it every few ms. Returns the name
 * of a device that has failed for good, or NULL.
 */
const char *forwarder_watch_ports(struct forwarder *forwarder);

struct forwarder_port {
    const char *device;
    unsigned vlan;
    struct interface_text addresses;
    uint8_t mac[6];
    bool link_up;
    unsigned queues;
    uint64_t missed; /* packets that the device dropped before a worker saw them */
};

/* `index` counts the configuration's ports. */
struct forwarder_port forwarder_port(const struct forwarder *forwarder, unsigned index);

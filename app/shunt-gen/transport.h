/*
 * What carries the traffic to a forwarder and back to the hops. A transport passes what hops
 * receive to traffic_receive, and its own troubles to traffic_fail. One thread only.
 */
#pragma once

#include <time.h>

#include "traffic.h"

enum {
    TRANSPORT_MTU = 1500,
    TRANSPORT_SEGMENT = TRANSPORT_MTU - 52, /* less IPv4, TCP and timestamps */
};

struct transport_settings {
    double patience;    /* seconds to wait for the forwarder */
    uint32_t window_kb; /* of messages sent and not yet verified */
    uint32_t cpu_of;    /* the forwarder's process id, or 0 */
    const char *device;
};

struct transport {
    bool (*is_connected)(struct transport *transport);
    /* Whether all earlier writes of the connection have left. */
    bool (*has_room)(struct transport *transport, uint32_t connection);
    void (*write)(struct transport *transport, uint32_t connection, const uint8_t *bytes);
    /* Ends a turn of writes, and takes what has arrived. */
    void (*poll)(struct transport *transport, bool may_sleep);
    /* The time that the forwarder has worked so far. NULL if only the wall clock is known. */
    double (*busy_seconds)(struct transport *transport);
    void (*close)(struct transport *transport);
};

/* Each returns NULL after traffic_fail. All but the first need rte_eal_init. */
struct transport *sockets_open(struct traffic *traffic, const struct transport_settings *settings);
struct transport *stack_open(struct traffic *traffic, const struct transport_settings *settings);
struct transport *ring_open(struct traffic *traffic, const struct transport_settings *settings);

/* Zero for the clock of a process that has ended. */
static inline double transport_seconds(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static inline double transport_now(void)
{
    return transport_seconds(CLOCK_MONOTONIC);
}

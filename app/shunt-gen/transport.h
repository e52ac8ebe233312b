/*
 * What carries the traffic to a forwarder and back to the hops. A transport opens the connections
 * as it is polled, passes what hops receive to traffic_receive, and its own troubles to
 * traffic_fail. One thread only.
 */
#pragma once

#include "traffic.h"

enum {
    TRANSPORT_MTU = 1500,
    TRANSPORT_SEGMENT = TRANSPORT_MTU - 52, /* less IPv4, TCP and timestamps */
};

struct transport_settings {
    double patience;       /* seconds to wait for the forwarder */
    uint32_t window_kb;    /* of messages sent and not yet verified */
    uint32_t turn_packets; /* how much is written between two polls */
    const char *device;
    SSL_CTX *tls; /* or NULL */
};

struct transport {
    /* Makes a sender's next write, unless its earlier ones have not left yet. */
    bool (*write)(struct transport *transport, uint32_t sender);
    /* Ends a turn of writes, and takes what has arrived. Under load it may not sleep, or the
     * forwarder would pay for waking it. */
    void (*poll)(struct transport *transport, bool may_sleep);
    void (*close)(struct transport *transport);
    /* The time that the forwarder has worked so far, if it runs in this process. */
    double busy_seconds;
};

/* Each returns NULL after traffic_fail. All but the first need rte_eal_init. */
struct transport *sockets_open(struct traffic *traffic, const struct transport_settings *settings);
struct transport *ring_open(struct traffic *traffic, const struct transport_settings *settings);
struct transport *stack_open(struct traffic *traffic, const struct transport_settings *settings);
struct transport *flows_open(struct traffic *traffic, const struct transport_settings *settings);

static inline struct transport *transport_on_device(struct traffic *traffic,
                                                    const struct transport_settings *settings)
{
    return (traffic->workload->flows ? flows_open : stack_open)(traffic, settings);
}

/* How many may be dialled by now. The first goes alone, while the forwarder may still be starting
 * and MAC addresses are unknown. */
static inline uint32_t transport_may_dial(const struct traffic *traffic, uint32_t at_once)
{
    return MIN(traffic->opened ? traffic->opened + at_once : 1,
               workload_to_open(traffic->workload));
}

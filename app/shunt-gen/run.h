/* One run: connect, warm up, measure, then wait for the last message. One thread only. */
#pragma once

#include "transport.h"

struct run_settings {
    double warm_up;
    double seconds;
    uint32_t rate;   /* messages a second, or 0 for as many as pass */
    uint32_t cpu_of; /* the forwarder's process id, or 0 */
    struct transport_settings transport;
};

/* How much was done in one part of a run. */
struct run_span {
    uint64_t count;
    double seconds;
    double busy_seconds; /* of the forwarder; 0 if unknown */
};

struct run_result {
    struct run_span opening;  /* connections or flows, after the first */
    struct run_span measured; /* messages or packets */
    double waited_seconds;    /* in the measured part, with nothing to write or verify */
    uint64_t verified;        /* in the whole run */
    double p50, p99, p999;    /* latency in seconds, if there is a rate */
};

/* False after traffic_fail. */
bool run_traffic(struct traffic *traffic, struct transport *transport,
                 const struct run_settings *settings, struct run_result *result);

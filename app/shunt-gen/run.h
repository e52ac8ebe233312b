/* One run: connect, warm up, measure, then wait for the last message. One thread only. */
#pragma once

#include "transport.h"

struct run_settings {
    double warm_up;
    double seconds;
    uint32_t turn_packets; /* how much is written between two polls */
    struct transport_settings transport;
};

/* Of the measured part. */
struct run_result {
    uint64_t messages; /* or packets */
    double seconds;
    double busy_seconds; /* 0 if unknown */
    uint64_t verified;   /* in the whole run */
};

/* False after traffic_fail. */
bool run_traffic(struct traffic *traffic, struct transport *transport,
                 const struct run_settings *settings, struct run_result *result);

/* A real forwarder on one ring device, polled by the fuzzer's thread under a clock that it moves.
 */
#pragma once

#include "fuzz.h"
#include "worker/forwarder.h"

struct station {
    struct config *config;
    struct forwarder *forwarder;
    struct rte_ring *incoming, *outgoing;
    uint64_t now_ms;
};

extern struct station station;

/* Its worker is never launched. The log is thrown away. */
void station_open(void);

/* A real forwarder on one ring device, polled by the fuzzer's thread under a clock that it moves.
 */
#pragma once

#include "fuzz.h"
#include "worker/forwarder.h"

/* The last bytes of addresses in 10.1.0.0/24. station.c has the configuration. */
enum station_host {
    STATION_ENDPOINT = 1,
    STATION_LISTENER = 2,
    STATION_CLIENT = 20,
    STATION_APPLICATION = 21,
    STATION_PORT = 4022,
};

struct station {
    struct config *config;
    struct forwarder *forwarder;
    struct rte_ring *incoming, *outgoing;
    uint64_t now_ms;
};

extern struct station station;

/* Its worker is never launched. The log is thrown away. */
void station_open(void);

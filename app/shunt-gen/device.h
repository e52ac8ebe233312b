/* The generator's own DPDK device. One thread only. */
#pragma once

#include "net/host.h"
#include "seconds.h"
#include "transport.h"

/* Starts it as the only port of `host`, and waits for its link. host_close must follow anyway. */
bool device_open(struct host *host, const struct workload *workload,
                 const struct transport_settings *settings, struct error *error);

/* For a timer wheel. */
static inline uint64_t device_now_ms(void)
{
    return 1 + (uint64_t)(seconds_now() * 1000);
}

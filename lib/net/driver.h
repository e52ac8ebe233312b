/* Finds a DPDK device, and knows what its driver does not tell. The thread that opens the host. */
#pragma once

#include <rte_ethdev.h>

#include "base/error.h"

struct driver_traits {
    uint16_t member_count; /* of a bond, else 1; each has descriptors of its own */
    bool speaks_lacp;
    bool is_xdp;
    bool is_free_of_dma; /* it reaches packets only through the CPU */
    bool needs_power_of_two_queues;
};

/* `info` is complete even for a bond, which this gives its members. */
bool driver_find(const char *device, uint16_t *id, struct rte_eth_dev_info *info,
                 struct driver_traits *traits, struct error *error);

/* For the result of a call into DPDK. */
bool driver_did(int result, const char *action, struct error *error);

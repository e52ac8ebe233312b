/*
 * Load for passthrough listeners: opens flows by real handshakes, and then plays both ends of each
 * with packets of the smallest size. Nothing is sent twice, so any loss fails the run. One thread.
 */
#pragma once

#include "run.h"

/* After rte_eal_init. `in_turns` runs the daemon's worker in this process, in place of a device. */
bool flows_run(const struct workload *workload, const struct run_settings *settings, bool in_turns,
               struct run_result *result, struct error *error);

/* The workload's configuration, for a forwarder in this process. Any thread. */
#pragma once

#include "config/config.h"
#include "workload.h"

/* By way of a file, so that the workers get just what shuntd would give them. */
struct config *configure_for(const struct workload *workload, const char *device,
                             struct error *error);

/* One run, from the daemon's start to its end. */
#pragma once

#include "base/counters.h"

/* Returns the digest of all that happened, and the last counters. A failure ends the process. */
uint64_t run_seed(uint64_t seed, struct counters *outcome);

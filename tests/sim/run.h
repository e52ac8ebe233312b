/* One run, from the daemon's start to its end. */
#pragma once

#include "base/counters.h"

/*
 * Returns the digest of all that happened, and the last counters. `script` may be NULL. A failure
 * ends the process.
 */
uint64_t run_seed(uint64_t seed, void (*script)(void), struct counters *outcome);

/* For a script. */
void run_for(uint32_t ms);

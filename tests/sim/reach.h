/* How often the runs met each fault, check and outcome. */
#pragma once

#include <stdbool.h>

#include "base/counters.h"

/* Adds the run that has just ended: its sights, and the daemon's counters. */
void reach_add(const struct counters *counters);

/* Prints a table. False if the runs were enough to reach everything, and did not. */
bool reach_report(void);

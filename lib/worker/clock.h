/* The workers' clock, in a file of its own so that the simulator can link another. Any thread. */
#pragma once

#include <stdint.h>

/* At rte_get_timer_hz(). */
uint64_t clock_cycles(void);

#include "worker/clock.h"

#include <rte_cycles.h>

uint64_t clock_cycles(void)
{
    return rte_get_timer_cycles();
}

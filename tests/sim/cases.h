/* Faults that seeds have found, written out: a seed means something else after any change. */
#pragma once

#include <stddef.h>

/* It takes the place of a run's random faults and bursts. All checks apply. */
struct sim_case {
    const char *name;
    void (*play)(void);
};

extern const struct sim_case sim_cases[];
extern const size_t sim_case_count;

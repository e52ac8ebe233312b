#include "base/counters.h"

#define COUNTER_DESCRIPTION(id, kind, name) {name, COUNTER_##kind},

const struct counter_description counter_descriptions[COUNTER_COUNT] = {
    EACH_COUNTER(COUNTER_DESCRIPTION)};

void counters_add(struct counters *sum, const struct counters *more)
{
    for (int counter = 0; counter < COUNTER_COUNT; counter++)
        sum->of[counter] += more->of[counter];
}

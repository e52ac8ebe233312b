/* Repeatable random numbers for property tests. */
#pragma once

#include <stdint.h>
#include <stdlib.h>

struct seeded {
    unsigned short state[3];
};

static inline struct seeded seeded_from(uint32_t seed)
{
    return (struct seeded){{0x330e, (unsigned short)seed, (unsigned short)(seed >> 16)}};
}

static inline uint32_t seeded_below(struct seeded *random, uint32_t bound)
{
    return (uint32_t)(erand48(random->state) * bound);
}

static inline void seeded_fill(struct seeded *random, uint8_t *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        bytes[i] = (uint8_t)seeded_below(random, 256);
}

/* A set of service names that may hold names that were never added. Any thread. */
#pragma once

#include "frame/frame.h"

enum {
    SERVICE_SET_WORDS = 8,
};

struct service_set {
    uint64_t words[SERVICE_SET_WORDS];
};

/* The bit that stands for a message's service. */
uint32_t service_set_bit(const struct frame_message *frame);

static inline void service_set_add(struct service_set *set, uint32_t bit)
{
    set->words[bit / 64] |= UINT64_C(1) << bit % 64;
}

static inline bool service_set_has(const struct service_set *set, uint32_t bit)
{
    return set->words[bit / 64] >> bit % 64 & 1;
}

static inline void service_set_add_all(struct service_set *set, const struct service_set *more)
{
    for (int i = 0; i < SERVICE_SET_WORDS; i++)
        set->words[i] |= more->words[i];
}

/* Adds what both others have, and returns whether there is any. */
static inline bool service_set_add_common(struct service_set *set, const struct service_set *one,
                                          const struct service_set *other)
{
    uint64_t any = 0;
    for (int i = 0; i < SERVICE_SET_WORDS; i++) {
        set->words[i] |= one->words[i] & other->words[i];
        any |= one->words[i] & other->words[i];
    }
    return any != 0;
}

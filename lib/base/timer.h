/*
 * A worker's clock and timers: a wheel with one slot for each millisecond. The owner moves the
 * clock, so tests need not sleep. One thread only.
 */
#pragma once

#include <stdint.h>

#include "base/list.h"

enum {
    TIMER_SLOTS = 4096,
};

struct timer {
    struct list link;
    uint64_t due;
    void (*expire)(struct timer *timer);
};

struct timer_wheel {
    uint64_t now; /* milliseconds, never zero */
    struct list slots[TIMER_SLOTS];
};

void timer_wheel_init(struct timer_wheel *wheel, uint64_t now);

/* Moves the clock forward and runs what is due. A callback may set or cancel any timer. */
void timer_wheel_advance(struct timer_wheel *wheel, uint64_t now);

/* For how long no timer is due, up to `limit`. It may say less than is true. */
uint64_t timer_wheel_idle_ms(const struct timer_wheel *wheel, uint64_t limit);

/* A time that has passed means the next millisecond. */
void timer_set(struct timer_wheel *wheel, struct timer *timer, uint64_t due);

/* Sets the timer unless it fires sooner already, which keeps a moving deadline cheap. */
static inline void timer_set_by(struct timer_wheel *wheel, struct timer *timer, uint64_t due)
{
    if (!list_is_linked(&timer->link) || due < timer->due)
        timer_set(wheel, timer, due);
}

static inline void timer_cancel(struct timer *timer)
{
    list_remove(&timer->link);
}

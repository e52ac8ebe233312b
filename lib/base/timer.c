#include "base/timer.h"

void timer_wheel_init(struct timer_wheel *wheel, uint64_t now)
{
    wheel->now = now;
    for (size_t slot = 0; slot < TIMER_SLOTS; slot++)
        list_init(&wheel->slots[slot]);
}

void timer_set(struct timer_wheel *wheel, struct timer *timer, uint64_t due)
{
    list_remove(&timer->link);
    timer->due = MAX(due, wheel->now + 1);
    list_append(&wheel->slots[timer->due % TIMER_SLOTS], &timer->link);
}

void timer_wheel_advance(struct timer_wheel *wheel, uint64_t now)
{
    if (now <= wheel->now)
        return;
    struct list passed;
    list_init(&passed);
    for (uint64_t tick = now - MIN(now - wheel->now, TIMER_SLOTS) + 1; tick <= now; tick++)
        list_move_all(&passed, &wheel->slots[tick % TIMER_SLOTS]);
    wheel->now = now;

    for (struct list *link; (link = list_take(&passed));) {
        struct timer *timer = CONTAINER_OF(link, struct timer, link);
        if (timer->due <= now)
            timer->expire(timer);
        else
            timer_set(wheel, timer, timer->due);
    }
}

uint64_t timer_wheel_idle_ms(const struct timer_wheel *wheel, uint64_t limit)
{
    uint64_t ahead = 1;
    while (ahead < limit && list_is_empty(&wheel->slots[(wheel->now + ahead) % TIMER_SLOTS]))
        ahead++;
    return ahead;
}

/* Messages that wait for the control core: for a route or a principal. The owning worker only. */
#pragma once

#include "relay/relay.h"

struct hold {
    struct key_entry entry;
    struct relay *relay;
    struct backlog backlog;
    struct timer timer;
};

/* A service that its table has no route for. */
struct ask {
    struct hold hold;
    uint16_t table; /* an origin; outside stands for msdb */
    bool is_first;  /* the first request is open. Afterwards it holds only delayed messages */
    bool has_brought_route;
    uint64_t began_at;
    uint64_t repeat_at;
    uint16_t service_length;
    char service[FRAME_MAX_NAME];
};

/* ask.c */
void ask_table_init(struct relay *relay, struct arena *arena);
/*
 * For ROUTE_ASK. Has the route asked for, and returns whether the message must wait for the answer.
 * Sets `place` to where it waits, for that or because it is delayed.
 */
bool ask_holds(struct relay *relay, const struct message *message,
               const struct route_decision *decision, struct backlog **place);

/* mirror.c */
void mirror_table_init(struct relay *relay, struct arena *arena);
/* Puts the principal in the decision's `address`. Without one, sets `place`, to NULL if it is full.
 */
bool mirror_choose(struct relay *relay, struct route_decision *decision, struct backlog **place);

/* NULL if the table is full. The rest of the object is not cleared. */
static inline void *hold_add(struct relay *relay, struct hold_table *table, uint64_t key,
                             void (*expire)(struct timer *timer))
{
    struct hold *hold = pool_get(&table->pool);
    if (!hold)
        return NULL;
    *hold = (struct hold){.relay = relay, .timer.expire = expire};
    backlog_init(&hold->backlog, &relay->store);
    key_table_add(&table->by_key, &hold->entry, key);
    return hold;
}

/* Its backlog must be empty. */
static inline void hold_free(struct hold_table *table, struct hold *hold)
{
    timer_cancel(&hold->timer);
    key_table_remove(&table->by_key, &hold->entry);
    pool_put(&table->pool, hold);
}

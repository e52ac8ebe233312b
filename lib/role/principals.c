#include "role/principals.h"

enum {
    UNANSWERED_RETRY_MS = 100,
};

struct known_principal {
    struct key_entry entry;
    uint64_t principal;
    uint64_t ask_at;
    bool is_answered;
    struct principals *principals;
    struct timer timer;
};

void principals_init(struct principals *principals, struct arena *arena, struct timer_wheel *timers,
                     void (*watch)(void *owner, uint64_t key, const struct route *route),
                     void *owner)
{
    *principals = (struct principals){.timers = timers, .watch = watch, .owner = owner};
    key_table_init(&principals->table, arena, PRINCIPALS_MAX);
    pool_init(&principals->pool, arena, sizeof(struct known_principal), PRINCIPALS_MAX);
}

/* Comes well before the control core stops watching, so that a copy never goes stale. */
static void forget(struct timer *timer)
{
    struct known_principal *known = CONTAINER_OF(timer, struct known_principal, timer);
    key_table_remove(&known->principals->table, &known->entry);
    pool_put(&known->principals->pool, known);
}

static struct known_principal *add(struct principals *principals, uint64_t key)
{
    struct known_principal *known = pool_get(&principals->pool);
    if (!known)
        return NULL;
    *known = (struct known_principal){.principals = principals, .timer.expire = forget};
    key_table_add(&principals->table, &known->entry, key);
    timer_set(principals->timers, &known->timer, principals->timers->now + PRINCIPALS_RENEWAL_MS);
    return known;
}

const struct route_address *principals_find(struct principals *principals,
                                            const struct partners *partners, uint64_t key)
{
    struct known_principal *known = key_table_find(&principals->table, key) ?: add(principals, key);
    if (!known)
        return NULL;
    if (UNLIKELY(principals->timers->now >= known->ask_at)) {
        principals->watch(principals->owner, key, partners->route);
        known->ask_at = principals->timers->now + UNANSWERED_RETRY_MS;
        known->is_answered = false;
    }
    const struct route_address *partner = NULL;
    while ((partner = partners_next(partners, partner)) && partner->hash != known->principal)
        continue;
    return partner;
}

void principals_change(struct principals *principals, const struct principal_change *change)
{
    struct known_principal *known = key_table_find(&principals->table, change->key);
    if (!known)
        return;
    uint64_t now = principals->timers->now;
    known->principal = change->principal;
    if (!known->is_answered) {
        known->is_answered = true;
        known->ask_at = now + PRINCIPALS_RENEWAL_MS;
        timer_set(principals->timers, &known->timer, now + 2ULL * PRINCIPALS_RENEWAL_MS);
    }
}

/* Sends a mirrored route's messages to its principal, and holds them while there is none. */
#include "relay/dispatch.h"
#include "relay/hold.h"

enum {
    LOOK_INTERVAL_MS = 100,
};

void mirror_table_init(struct relay *relay, struct arena *arena)
{
    pool_init(&relay->mirrors.pool, arena, sizeof(struct hold), PRINCIPALS_MAX);
    key_table_init(&relay->mirrors.by_key, arena, PRINCIPALS_MAX);
}

static const struct route_address *find_principal(struct relay *relay, const struct route *route,
                                                  uint64_t *key)
{
    struct partners pair = {.route = route};
    *key = partners_key(&pair);
    return principals_find(relay->with.principals, &pair, *key);
}

/* Keeps the control core watching for as long as anything waits, even if nothing new comes. */
static void look(struct timer *timer)
{
    struct hold *hold = CONTAINER_OF(timer, struct hold, timer);
    struct relay *relay = hold->relay;
    struct message first;
    if (!backlog_peek(&hold->backlog, &first)) {
        hold_free(&relay->mirrors, hold);
        return;
    }
    uint64_t key;
    struct route_decision decision = dispatch_decide(relay, &first, true);
    if (decision.mirror_address)
        find_principal(relay, decision.route, &key);
    timer_set(relay->with.timers, timer, relay_now(relay) + LOOK_INTERVAL_MS);
}

bool mirror_choose(struct relay *relay, struct route_decision *decision, struct backlog **place)
{
    uint64_t key;
    const struct route_address *principal = find_principal(relay, decision->route, &key);
    if (principal) {
        decision->address = principal;
        decision->has_alternatives = true;
        return true;
    }
    struct hold *hold =
        key_table_find(&relay->mirrors.by_key, key) ?: hold_add(relay, &relay->mirrors, key, look);
    if (hold)
        timer_set_by(relay->with.timers, &hold->timer, relay_now(relay) + LOOK_INTERVAL_MS);
    *place = hold ? &hold->backlog : NULL;
    return false;
}

/* What a silent partner never acknowledged goes first, so that the order holds. */
static void leave_partner(struct relay *relay, const struct principal_change *change)
{
    struct hop *hop = key_table_find(&relay->hops.by_address, change->previous);
    if (!hop || !hop->has_alternatives)
        return;
    if (change->previous_is_silent && hop->sent_notes.length > 0)
        hop_hang_up(hop);
    hop->must_reroute = true;
    hop_stir(hop);
}

void relay_principals_changed(struct relay *relay, const struct principal_change *changes,
                              size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (changes[i].previous != 0)
            leave_partner(relay, &changes[i]);
    hop_mark_stirred(relay);
    for (size_t i = 0; i < count; i++) {
        struct hold *hold = key_table_find(&relay->mirrors.by_key, changes[i].key);
        if (hold && changes[i].principal != 0)
            reroute_mark(relay, &hold->backlog);
    }
    reroute_some(relay);
}

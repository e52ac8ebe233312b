/* What a worker does when the routes change: by a reload, by learning, or by a lifetime's end. */
#include "relay/dispatch.h"
#include "relay/hold.h"

enum {
    /* Routing again takes about a millisecond for each MB; expiries get a tenth of the time. */
    BYTES_PER_MS_OF_REST = 100 << 10,
};

static void mark_holds(struct relay *relay, struct hold_table *table)
{
    LIST_EACH (link, &table->by_key.entries)
        reroute_mark(relay, &KEY_OWNER(link, struct hold)->backlog);
}

/* With `all_hops` false, those whose messages all have a route that nothing can overrule stay. */
static void reroute(struct relay *relay, bool all_hops)
{
    LIST_EACH (link, &relay->hops.by_address.entries) {
        struct hop *hop = KEY_OWNER(link, struct hop);
        if (all_hops || hop->has_alternatives) {
            hop->must_reroute = true;
            hop_stir(hop);
        }
    }
    hop_mark_stirred(relay);
    mark_holds(relay, &relay->mirrors);
    reroute_mark(relay, &relay->delayed);
    mark_holds(relay, &relay->asks);
    reroute_some(relay);
}

static void note_next_expiry(struct relay *relay)
{
    const struct relay_policy *policy = &relay->with.policy;
    int64_t now = relay->route_context.now;
    relay->next_expiry = router_next_expiry(policy->router, now);
    if (policy->learned)
        relay->next_expiry = MIN(relay->next_expiry, router_next_expiry(policy->learned, now));
}

static void take_policy(struct relay *relay, const struct relay_policy *policy)
{
    relay->with.policy = *policy;
    relay->route_context.learned = policy->learned;
    LIST_EACH (link, &relay->hops.by_address.entries)
        KEY_OWNER(link, struct hop)->known_as = NULL;
    if (relay->next_expiry > relay->route_context.now)
        note_next_expiry(relay);
}

void relay_set_policy(struct relay *relay, const struct relay_policy *policy)
{
    take_policy(relay, policy);
    origins_carry_over(&relay->origins, policy->router);
    LIST_EACH (link, &relay->senders)
        sender_review(CONTAINER_OF(link, struct sender, link));
    LIST_EACH (link, &relay->hops.by_address.entries) {
        struct hop *hop = KEY_OWNER(link, struct hop);
        if (hop_is_barred(hop)) {
            hop->state = HOP_IDLE;
            hop->due_at = relay_now(relay);
        }
    }
    reroute(relay, true);
}

void relay_set_learned(struct relay *relay, const struct relay_policy *policy, bool has_lost_any)
{
    take_policy(relay, policy);
    reroute(relay, has_lost_any);
}

void relay_set_date(struct relay *relay, int64_t now)
{
    relay->route_context.now = now;
    if (LIKELY(now < relay->next_expiry) || relay_now(relay) < relay->next_reroute)
        return;
    relay->next_reroute = relay_now(relay) + relay->store.backlog_bytes / BYTES_PER_MS_OF_REST;
    note_next_expiry(relay);
    reroute(relay, true);
}

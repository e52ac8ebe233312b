#include "relay/hop.h"

enum {
    /* Bounds the work that a message can cost while the table is full. */
    EVICTION_LOOKS = 32,
};

void hop_table_init(struct hop_table *table, struct arena *arena, uint32_t capacity)
{
    pool_init(&table->pool, arena, sizeof(struct hop), capacity);
    key_table_init(&table->by_address, arena, capacity);
    list_init(&table->restless);
}

static struct hop *hop_find(struct relay *relay, const struct route_address *address)
{
    struct hop *hop = key_table_find(&relay->hops.by_address, address->hash);
    while (hop && (hop->own_copy.address.endpoint.port != address->endpoint.port ||
                   strcmp(hop->own_copy.host, address->host) != 0))
        hop = key_table_find_next(&hop->entry);
    return hop;
}

void hop_free(struct hop *hop)
{
    struct hop_table *table = &hop->relay->hops;
    key_table_remove(&table->by_address, &hop->entry);
    list_remove(&hop->restless);
    timer_cancel(&hop->timer);
    pool_put(&table->pool, hop);
}

/* One that routing avoids stays: unknown, it counts as up, and would take later messages first. */
static void evict_an_idle_hop(struct hop_table *table)
{
    for (int look = 0; look < EVICTION_LOOKS; look++) {
        struct hop *hop = CONTAINER_OF(key_table_rotate(&table->by_address), struct hop, entry);
        if (hop_is_idle(hop) && !hop->is_avoided && hop != table->attended) {
            hop_hang_up(hop);
            hop_free(hop);
            return;
        }
    }
}

static struct hop *hop_find_or_add(struct relay *relay, const struct route_address *address)
{
    struct hop_table *table = &relay->hops;
    struct hop *hop = hop_find(relay, address);
    if (hop)
        return hop;
    if (table->pool.available == 0)
        evict_an_idle_hop(table);
    hop = pool_get(&table->pool);
    if (!hop)
        return NULL;

    *hop = (struct hop){.relay = relay, .wanted_at = relay_now(relay)};
    route_address_copy(&hop->own_copy, address);
    list_init(&hop->paused_senders);
    backlog_init(&hop->backlog, &relay->store);
    hop_link_init(hop);
    key_table_add(&table->by_address, &hop->entry, address->hash);
    return hop;
}

struct hop *hop_for(struct relay *relay, const struct route_address *address)
{
    struct hop *hop = hop_known_as(relay, address);
    if (!hop && (hop = hop_find_or_add(relay, address)))
        hop->known_as = address;
    return hop;
}

struct hop *hop_for_transport(struct relay *relay, const struct ip_endpoint *endpoint)
{
    struct route_transport_address room;
    return hop_find_or_add(relay, route_transport_address(&room, endpoint));
}

bool hop_is_down(void *owner, const struct route_address *address)
{
    struct hop *hop = hop_find(owner, address);
    if (!hop || !hop->is_passed_over)
        return false;
    hop->wanted_at = relay_now(owner);
    hop->is_avoided = true;
    return true;
}

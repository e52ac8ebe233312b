#include "relay/hop.h"

enum {
    /* Bounds the work that a message can cost while the table is full. */
    EVICTION_LOOKS = 32,
};

void hop_table_init(struct hop_table *table, struct arena *arena, uint32_t capacity)
{
    uint32_t bucket_count = 1024;
    while (bucket_count < 4 * capacity)
        bucket_count *= 2;
    pool_init(&table->pool, arena, sizeof(struct hop), capacity);
    table->buckets = arena_reserve(arena, bucket_count * sizeof(struct hop *));
    table->mask = bucket_count - 1;
    list_init(&table->all);
    list_init(&table->restless);
}

static struct hop **link_to(struct hop_table *table, const struct route_address *address)
{
    struct hop **link = &table->buckets[address->hash & table->mask];
    while (*link && ((*link)->address.hash != address->hash ||
                     (*link)->address.endpoint.port != address->endpoint.port ||
                     strcmp((*link)->host, address->host) != 0))
        link = &(*link)->next_in_bucket;
    return link;
}

static struct hop *hop_find(struct relay *relay, const struct route_address *address)
{
    return *link_to(&relay->hops, address);
}

void hop_free(struct hop *hop)
{
    struct hop_table *table = &hop->relay->hops;
    *link_to(table, &hop->address) = hop->next_in_bucket;
    list_remove(&hop->link);
    list_remove(&hop->restless);
    timer_cancel(&hop->timer);
    pool_put(&table->pool, hop);
}

static void evict_an_idle_hop(struct hop_table *table)
{
    for (int look = 0; look < EVICTION_LOOKS; look++) {
        struct hop *hop = CONTAINER_OF(list_take(&table->all), struct hop, link);
        list_append(&table->all, &hop->link);
        if (hop_is_idle(hop) && hop != table->attended) {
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

    *hop = (struct hop){.relay = relay, .address = *address, .wanted_at = relay_now(relay)};
    memcpy(hop->host, address->host, strnlen(address->host, RELAY_MAX_HOST));
    hop->address.host = hop->host;
    list_init(&hop->paused_senders);
    backlog_init(&hop->backlog, &relay->store);
    hop_link_init(hop);
    *link_to(table, address) = hop;
    list_append(&table->all, &hop->link);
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
    if (!hop || !hop->is_down)
        return false;
    hop->wanted_at = relay_now(owner);
    return true;
}

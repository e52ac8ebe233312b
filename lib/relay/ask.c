/* Dynamic routing as a worker sees it. The control core decides when a request is really sent. */
#include "relay/dispatch.h"
#include "relay/hold.h"

enum {
    MAX_ASKS = 4096,
    FIRST_REQUEST_LIMIT_MS = 10000,
    REPEAT_MS = 500,
    EVICTION_LOOKS = 16,
};

static void ask_for_delayed(struct timer *timer)
{
    struct relay *relay = CONTAINER_OF(timer, struct relay, unasked_timer);
    reroute_mark(relay, &relay->delayed);
    reroute_some(relay);
}

void ask_table_init(struct relay *relay, struct arena *arena)
{
    relay->unasked_timer.expire = ask_for_delayed;
    pool_init(&relay->asks.pool, arena, sizeof(struct ask), MAX_ASKS);
    key_table_init(&relay->asks.by_key, arena, MAX_ASKS);
}

static uint64_t key_of(const struct relay *relay, uint16_t table, const char *service,
                       size_t length)
{
    return keyed_hash(&relay->with.secret, 1U + table, service, length);
}

static struct ask *find(struct relay *relay, uint16_t table, const char *service, size_t length)
{
    struct ask *ask = key_table_find(&relay->asks.by_key, key_of(relay, table, service, length));
    while (ask && (ask->table != table || ask->service_length != length ||
                   memcmp(ask->service, service, length) != 0))
        ask = key_table_find_next(&ask->hold.entry);
    return ask;
}

static void send_request(struct ask *ask)
{
    struct relay *relay = ask->hold.relay;
    struct relay_request request = {
        .kind = RELAY_FIND_ROUTE,
        .table = ask->table == ORIGIN_OUTSIDE
                     ? router_database_by_id(relay->with.policy.router, ROUTE_MSDB_ID)
                     : origins_database(&relay->origins, ask->table),
        .service_length = ask->service_length};
    memcpy(request.service, ask->service, ask->service_length);
    if (request.table)
        relay_ask(relay, &request);
    ask->repeat_at = relay_now(relay) + REPEAT_MS;
    timer_set(relay->with.timers, &ask->hold.timer, ask->repeat_at);
}

static void begin_first_request(struct ask *ask)
{
    ask->is_first = true;
    ask->has_brought_route = false;
    ask->began_at = ask->repeat_at = relay_now(ask->hold.relay);
}

static void end_first_request(struct ask *ask)
{
    struct relay *relay = ask->hold.relay;
    ask->is_first = false;
    reroute_mark(relay, &ask->hold.backlog);
}

static void repeat(struct timer *timer)
{
    struct ask *ask = CONTAINER_OF(timer, struct ask, hold.timer);
    if (ask->is_first && relay_now(ask->hold.relay) >= ask->began_at + FIRST_REQUEST_LIMIT_MS)
        end_first_request(ask);
    if (ask->is_first || ask->hold.backlog.bytes > 0)
        send_request(ask);
    if (ask->is_first)
        timer_set_by(ask->hold.relay->with.timers, timer, ask->began_at + FIRST_REQUEST_LIMIT_MS);
    reroute_some(ask->hold.relay); /* last, since it may evict `ask` */
}

static void evict_a_settled_ask(struct hold_table *asks)
{
    for (int look = 0; look < EVICTION_LOOKS; look++) {
        struct ask *ask = CONTAINER_OF(key_table_rotate(&asks->by_key), struct ask, hold.entry);
        if (!ask->is_first && ask->hold.backlog.bytes == 0) {
            hold_free(asks, &ask->hold);
            return;
        }
    }
}

static struct ask *add(struct relay *relay, uint16_t table, const char *service, uint16_t length)
{
    if (relay->asks.pool.available == 0)
        evict_a_settled_ask(&relay->asks);
    struct ask *ask = hold_add(relay, &relay->asks, key_of(relay, table, service, length), repeat);
    if (!ask)
        return NULL;
    ask->table = table;
    begin_first_request(ask);
    ask->service_length = length;
    memcpy(ask->service, service, length);
    return ask;
}

bool ask_holds(struct relay *relay, const struct message *message,
               const struct route_decision *decision, struct backlog **place)
{
    const struct frame_message *frame = message->frame;
    const struct route_database *origin = origins_database(&relay->origins, message->note.origin);
    bool is_own_table = origin && origin->id != ROUTE_MSDB_ID && !decision->rerouted;
    uint16_t table = is_own_table ? message->note.origin : ORIGIN_OUTSIDE;
    struct ask *ask = find(relay, table, frame->names, frame->to_service_length)
                          ?: add(relay, table, frame->names, frame->to_service_length);
    if (!ask) {
        relay_count(relay, COUNT_NOT_ASKED);
        timer_set_by(relay->with.timers, &relay->unasked_timer,
                     relay_now(relay) + FIRST_REQUEST_LIMIT_MS);
        return false;
    }
    /* That route has gone, so messages wait for the next answer as they did for the last. */
    if (ask->has_brought_route && ask->hold.backlog.bytes == 0)
        begin_first_request(ask);
    if (relay_now(relay) >= ask->repeat_at)
        send_request(ask);
    *place = &ask->hold.backlog;
    return ask->is_first;
}

void relay_request_ended(struct relay *relay, const struct route_database *table,
                         const char *service, size_t service_length, bool has_brought_route)
{
    uint16_t origin =
        table->id == ROUTE_MSDB_ID ? ORIGIN_OUTSIDE : origins_enter(&relay->origins, table);
    struct ask *ask = find(relay, origin, service, service_length);
    if (!ask)
        return;
    ask->has_brought_route |= has_brought_route;
    if (ask->is_first)
        end_first_request(ask);
    reroute_some(relay);
}

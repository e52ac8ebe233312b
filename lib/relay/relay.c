#include "relay/relay.h"

#include "relay/dispatch.h"
#include "relay/hold.h"

enum {
    REASSEMBLY_BYTES = 16 << 20,
    MAX_HALF_OPEN = 1024,
    /* Senders that stay open are cut off once none has sent anything for this long. */
    DRAIN_QUIET_MS = 100,
};

void relay_init(struct relay *relay, struct arena *arena, const struct relay_settings *settings)
{
    relay->with = *settings;
    relay->route_context = (struct route_context){.is_down = hop_is_down, .owner = relay};
    store_init(&relay->store, arena, settings->max_waiting_bytes,
               MAX_HALF_OPEN + settings->max_hops, settings->timers, settings->counters);
    backlog_init(&relay->delayed, &relay->store);
    reroute_init(&relay->reroute);
    ask_table_init(relay, arena);
    mirror_table_init(relay, arena);
    hop_table_init(&relay->hops, arena, settings->max_hops);
    pool_init(&relay->sender_pool, arena, sizeof(struct sender), settings->max_connections);
    list_init(&relay->senders);
    frame_buffers_init(&relay->frame_buffers, arena);
    pause_init(relay, arena);
    pool_init(&relay->reassembly_chunks, arena, CHUNK_SIZE, REASSEMBLY_BYTES / CHUNK_SIZE);
    tcp_stack_init(&relay->tcp,
                   &(struct tcp_settings){
                       .net = settings->net,
                       .flows = settings->flows,
                       .timers = settings->timers,
                       .counters = settings->counters,
                       .send_chunks = &relay->store.chunks,
                       .reassembly_chunks = &relay->reassembly_chunks,
                       .listener = &sender_listener,
                       .max_half_open = MIN(MAX_HALF_OPEN, howmany(settings->max_connections, 4)),
                       .secret = settings->secret,
                   });
}

void relay_end_burst(struct relay *relay)
{
    if (relay->batch.count > 0)
        dispatch_batch(relay);
}

bool relay_end_round(struct relay *relay)
{
    relay->tcp.receive_window = pause_receive_window(relay);
    /* A connection that ends in the flush stirs its hop, which must act before the next burst. */
    do {
        hop_attend_all(relay);
        tls_layer_flush(relay->with.tls);
        tcp_flush(&relay->tcp);
    } while (!list_is_empty(&relay->hops.restless));
    return reroute_is_under_way(&relay->reroute);
}

void relay_resolved(struct relay *relay, const struct relay_resolution *resolution)
{
    LIST_EACH (link, &relay->hops.by_address.entries) {
        struct hop *hop = KEY_OWNER(link, struct hop);
        if (strcmp(hop->own_copy.host, resolution->host) == 0)
            hop_resolved(hop, resolution);
    }
}

void relay_measure(struct relay *relay)
{
    uint64_t *gauges = relay->with.counters->of;
    gauges[COUNT_MESSAGES_WAITING] = relay->parked_messages + store_backlog_messages(&relay->store);
    gauges[COUNT_WAITING_BYTES] = relay->parked_bytes + store_bytes(&relay->store);
    gauges[COUNT_CONNECTIONS_OPEN] = pool_in_use(&relay->sender_pool) - relay->tcp.half_open;
    gauges[COUNT_HOPS_UP] = gauges[COUNT_HOPS_DOWN] = 0;
    LIST_EACH (link, &relay->hops.by_address.entries) {
        const struct hop *hop = KEY_OWNER(link, struct hop);
        gauges[COUNT_MESSAGES_WAITING] += message_notes_count(&hop->sent_notes);
        gauges[COUNT_HOPS_UP] += hop->state == HOP_UP;
        gauges[COUNT_HOPS_DOWN] += hop->is_down;
    }
}

static void for_each_sender(struct relay *relay, void (*act)(struct tcp_conn *conn))
{
    LIST_EACH (link, &relay->senders)
        act(&CONTAINER_OF(link, struct sender, link)->conn);
}

static void look_at_senders(struct timer *timer)
{
    struct relay *relay = CONTAINER_OF(timer, struct relay, drain_timer);
    uint64_t received = relay->with.counters->of[COUNT_MESSAGES_RECEIVED];
    bool is_busy = received != relay->received_at_last_look || relay->parked_messages > 0;
    relay->received_at_last_look = received;
    if (is_busy && relay_now(relay) < relay->senders_deadline) {
        timer_set(relay->with.timers, timer, relay_now(relay) + DRAIN_QUIET_MS);
        return;
    }
    for_each_sender(relay, tcp_abort);
    relay->phase = RELAY_CLOSING_HOPS;
    LIST_EACH (link, &relay->hops.by_address.entries)
        hop_stir(KEY_OWNER(link, struct hop));
}

void relay_drain(struct relay *relay, uint32_t grace_ms)
{
    if (relay->phase != RELAY_RUNNING)
        return;
    relay->phase = RELAY_CLOSING_SENDERS;
    relay->senders_deadline = relay_now(relay) + grace_ms;
    relay->received_at_last_look = relay->with.counters->of[COUNT_MESSAGES_RECEIVED];
    relay->drain_timer.expire = look_at_senders;
    for_each_sender(relay, stream_shutdown);
    timer_set(relay->with.timers, &relay->drain_timer,
              relay_now(relay) + (list_is_empty(&relay->senders) ? 0 : DRAIN_QUIET_MS));
}

bool relay_is_drained(const struct relay *relay)
{
    if (relay->phase != RELAY_CLOSING_HOPS || relay->parked_messages > 0 ||
        relay->store.backlog_bytes > relay->delayed.bytes)
        return false;
    LIST_EACH (link, &relay->hops.by_address.entries) {
        const struct hop *hop = KEY_OWNER(link, struct hop);
        bool awaits_ack_of_fin =
            hop->state == HOP_CLOSING && hop->conn.state != TCP_STATE_FIN_WAIT_2;
        if (hop_has_messages(hop) || hop->state == HOP_UP || awaits_ack_of_fin)
            return false;
    }
    return true;
}

void relay_abort(struct relay *relay)
{
    for_each_sender(relay, tcp_abort);
    LIST_EACH (link, &relay->hops.by_address.entries)
        hop_hang_up(KEY_OWNER(link, struct hop));
    tcp_flush(&relay->tcp);
}

#include "worker/worker.h"

#include <rte_cycles.h>
#include <stdlib.h>
#include <time.h>

#include "worker/clock.h"

enum {
    /* Bounds how long an acknowledgement or a short segment waits for the end of a round. */
    BURSTS_PER_ROUND = 8,
    EVENT_SLOTS = 4096,
    /* An idle worker spins this long, then sleeps for a tenth of the time that it has been idle. */
    SPIN_US = 100,
    LONGEST_SLEEP_US = 500,
};

/* A full ring loses the event, because a worker never waits for the control core. */
static void post(struct worker *worker, struct worker_event *event)
{
    rte_ring_sp_enqueue_elem(worker->events, event, sizeof *event);
}

static void post_log_line(struct log_sink *sink, const struct log_line *line)
{
    post(CONTAINER_OF(sink, struct worker, log_sink),
         &(struct worker_event){.kind = WORKER_LOG, .line = *line});
}

static void post_request(void *worker, const struct relay_request *request)
{
    post(worker, &(struct worker_event){.kind = WORKER_REQUEST, .request = *request});
}

/* Half the ring is kept for what cannot wait. */
static bool can_post(void *owner)
{
    const struct worker *worker = owner;
    return rte_ring_count(worker->events) < EVENT_SLOTS / 2;
}

static const struct route_address *find_principal(void *owner,
                                                  const struct route_decision *decision)
{
    struct worker *worker = owner;
    const struct passthrough *pass = &worker->passthrough;
    struct partners partners =
        partners_of(pass->config->router, decision->route, pass->route_context.now);
    return principals_find(&worker->principals, &partners, partners_key(&partners));
}

static void submit_handshake(void *owner, struct handshake_job *job)
{
    const struct worker *worker = owner;
    rte_ring_sp_enqueue(worker->handshakes.to_do, job);
}

bool worker_take_handshakes(struct worker *worker)
{
    void *job;
    bool was_busy = false;
    while (UNLIKELY(pool_in_use(&worker->tls.jobs) > 0) &&
           rte_ring_sc_dequeue(worker->handshakes.done, &job) == 0) {
        tls_layer_take_job(&worker->tls, job);
        was_busy = true;
    }
    return was_busy;
}

static void post_watch(void *worker, uint64_t key, const struct route *route)
{
    post_request(
        worker, &(struct relay_request){.kind = RELAY_WATCH_PRINCIPAL, .key = key, .route = route});
}

static struct relay_policy relay_policy_of(const struct routing *routing, unsigned index)
{
    const struct config *config = routing->config;
    return (struct relay_policy){.router = config->router,
                                 .learned = routing->learned,
                                 .route_counts = route_counts_of(routing->counts, index),
                                 .learned_counts = route_counts_of(routing->learned_counts, index),
                                 .endpoint = config->endpoint.address,
                                 .allow = &config->endpoint.allow,
                                 .handshake_ms = config->endpoint.handshake_seconds * MS_PER_S};
}

static void take_tls_settings(struct worker *worker, const struct config_endpoint *endpoint)
{
    worker->tls.context = endpoint->tls;
    worker->tls.max_heap_bytes =
        ((int64_t)endpoint->tls_memory_mb << 20) / worker->net.host->worker_count;
}

static void take_segment(void *owner, struct flow_entry *flow, const struct segment *segment)
{
    struct worker *worker = owner;
    if (UNLIKELY(!flow) && passthrough_accept(&worker->passthrough, segment))
        return;
    if (LIKELY(flow || worker->has_relay)) {
        tcp_input(worker->has_relay ? &worker->relay.tcp : &worker->links.tcp, flow, segment);
    } else {
        worker->counters.of[COUNT_PACKET_NO_CONNECTION]++;
        net_answer_with_reset(&worker->net, segment);
    }
}

static void take_segment_error(void *owner, struct flow_entry *flow,
                               const struct segment_error *error)
{
    struct worker *worker = owner;
    if (flow->kind == FLOW_TRANSLATED)
        passthrough_translate_error(&worker->passthrough, flow, error);
    else
        tcp_input_error(flow, error);
}

static void end_burst(void *owner)
{
    struct worker *worker = owner;
    if (worker->has_relay)
        relay_end_burst(&worker->relay);
}

static void tick(struct worker *worker, uint64_t cycles)
{
    uint64_t now = cycles / worker->cycles_per_ms;
    worker->next_tick = (now + 1) * worker->cycles_per_ms;
    int64_t date = time(NULL);
    if (worker->has_relay)
        relay_set_date(&worker->relay, date);
    passthrough_set_date(&worker->passthrough, date);
    timer_wheel_advance(&worker->timers, now);
}

static void set_up(struct worker *worker, struct arena *arena, const struct host *host,
                   unsigned index, const struct routing *routing)
{
    const struct config *config = routing->config;
    const struct config_endpoint *endpoint = &config->endpoint;
    struct relay_settings relay = {
        .policy = relay_policy_of(routing, index),
        .max_waiting_bytes =
            ((uint64_t)endpoint->message_forward_size_mb << 20) / host->worker_count,
        .max_connections = howmany(endpoint->max_connections, host->worker_count),
        .max_hops = endpoint->max_hops,
        .net = &worker->net,
        .flows = &worker->net.flows,
        .timers = &worker->timers,
        .counters = &worker->counters,
        .principals = &worker->principals,
        .tls = &worker->tls,
        .ask = post_request,
        .owner = worker,
    };
    struct passthrough_settings passthrough = {
        .net = &worker->net,
        .max_flows = config->has_passthrough
                         ? howmany(config->passthrough.max_flows, host->worker_count)
                         : 0,
        .max_hops = config->passthrough.max_hops,
        .principal = find_principal,
        .ask = post_request,
        .can_post = can_post,
        .owner = worker,
    };
    struct net_settings net = {
        .host = host,
        .worker = index,
        .max_flows = relay.max_connections + relay.max_hops + LINKS_MAX + 2 * passthrough.max_flows,
        .timers = &worker->timers,
        .counters = &worker->counters,
        .handler = {take_segment, take_segment_error, end_burst, worker, passthrough_translate,
                    &worker->passthrough},
    };
    arc4random_buf(&relay.secret, sizeof relay.secret);
    arc4random_buf(&net.secret, sizeof net.secret);

    worker->cycles_per_ms = rte_get_timer_hz() / MS_PER_S;
    worker->log_sink.take = post_log_line;
    timer_wheel_init(&worker->timers, clock_cycles() / worker->cycles_per_ms);
    net_init(&worker->net, arena, &net);
    principals_init(&worker->principals, arena, &worker->timers, post_watch, worker);
    handshake_rings_init(&worker->handshakes, arena);
    tls_layer_init(&worker->tls, arena, endpoint->tls,
                   relay.max_connections + relay.max_hops + LINKS_MAX, &worker->timers,
                   submit_handshake, worker);
    take_tls_settings(worker, endpoint);
    if (index == 0)
        links_init(&worker->links, arena, &worker->net, &worker->tls);
    worker->has_relay = config->has_endpoint;
    if (worker->has_relay)
        relay_init(&worker->relay, arena, &relay);
    passthrough_init(&worker->passthrough, arena, &passthrough);
}

struct worker *worker_create(struct arena *arena, const struct host *host, unsigned index,
                             const struct routing *routing)
{
    struct worker *worker = arena_reserve(arena, sizeof *worker);
    struct rte_ring *events = arena_reserve(
        arena, (size_t)rte_ring_get_memsize_elem(sizeof(struct worker_event), EVENT_SLOTS));
    /* Set up even without a place, so that the arena learns all that a worker needs. */
    struct worker *stand_in = worker ? NULL : aligned_alloc(CACHE_LINE, sizeof *worker);
    if (worker || stand_in)
        set_up(worker ? worker : stand_in, arena, host, index, routing);
    free(stand_in);
    if (!worker || !events || arena->exhausted)
        return NULL;
    rte_ring_init(events, "events", EVENT_SLOTS, RING_F_SP_ENQ | RING_F_SC_DEQ);
    worker->events = events;
    passthrough_set_date(&worker->passthrough, time(NULL));
    worker->passthrough.route_counts = route_counts_of(routing->counts, index);
    passthrough_configure(&worker->passthrough, routing->config);
    return worker;
}

void worker_set_routing(struct worker *worker, const struct routing *routing,
                        enum routing_change change)
{
    struct relay_policy policy = relay_policy_of(routing, worker->net.worker);
    take_tls_settings(worker, &routing->config->endpoint);
    worker->passthrough.route_counts = policy.route_counts;
    if (change == ROUTING_RELOADED)
        passthrough_configure(&worker->passthrough, routing->config);
    if (!worker->has_relay)
        return;
    if (change == ROUTING_RELOADED)
        relay_set_policy(&worker->relay, &policy);
    else
        relay_set_learned(&worker->relay, &policy, change == ROUTING_UNLEARNED);
}

void worker_change_principals(struct worker *worker, const struct principal_change *changes,
                              size_t count)
{
    for (size_t i = 0; i < count; i++)
        principals_change(&worker->principals, &changes[i]);
    for (size_t i = 0; i < count; i++)
        if (changes[i].demoted && changes[i].demoted->is_sql_server)
            passthrough_role_lost(&worker->passthrough, changes[i].demoted,
                                  &changes[i].broker_instance);
    passthrough_principals_changed(&worker->passthrough);
    if (worker->has_relay)
        relay_principals_changed(&worker->relay, changes, count);
}

bool worker_poll(struct worker *worker)
{
    uint64_t cycles = clock_cycles();
    if (cycles >= worker->next_tick)
        tick(worker, cycles);

    unsigned largest = net_receive(&worker->net);
    bool was_busy = largest > 0;
    /* Some drivers give no more than half a burst, however much waits. */
    for (int burst = 1; burst < BURSTS_PER_ROUND && largest >= NET_BURST / 2; burst++)
        largest = net_receive(&worker->net);
    was_busy |= worker_take_handshakes(worker);
    if (worker->has_relay)
        was_busy |= relay_end_round(&worker->relay);
    was_busy |= passthrough_end_round(&worker->passthrough);
    if (worker->net.worker == 0)
        links_end_round(&worker->links);
    return net_transmit(&worker->net) || was_busy;
}

/* Returns whether there was one. More may follow, so the worker should stay awake. */
static bool answer_call(struct worker *worker)
{
    const struct worker_call *call = atomic_load_explicit(&worker->call, memory_order_acquire);
    if (LIKELY(!call))
        return false;
    call->function(worker, call->argument);
    atomic_store_explicit(&worker->call, NULL, memory_order_release);
    return true;
}

static void rest(const struct worker *worker, uint64_t idle_cycles)
{
    uint64_t idle_us = idle_cycles / (worker->cycles_per_ms / 1000);
    if (idle_us < SPIN_US)
        rte_pause();
    else
        rte_delay_us_sleep((unsigned)MIN(idle_us / 10, LONGEST_SLEEP_US));
}

int worker_run(void *argument)
{
    struct worker *worker = argument;
    log_redirect(&worker->log_sink);
    uint64_t busy_at = clock_cycles();
    while (!atomic_load_explicit(&worker->must_stop, memory_order_relaxed)) {
        bool was_called = answer_call(worker);
        if (worker_poll(worker) || was_called)
            busy_at = clock_cycles();
        else
            rest(worker, clock_cycles() - busy_at);
    }
    log_redirect(NULL);
    return 0;
}

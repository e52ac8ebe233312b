#include "worker/forwarder.h"

#include <rte_ethdev.h>
#include <rte_launch.h>
#include <rte_malloc.h>
#include <rte_timer.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "worker/clock.h"

enum {
    CALL_POLL_US = 20,
    QUICK_POLLS = 1000, /* after which a call is polled each millisecond */
    LINK_POLL_MS = 100,
    /* What EAL and the drivers take for themselves, and what the heap loses to alignment. */
    DPDK_OVERHEAD_MB = 32,
};

static_assert((int)CONFIG_MAX_PORTS <= (int)HOST_MAX_PORTS, "every configured port fits");

struct forwarder {
    struct routing routing;
    bool is_running;
    struct forwarder_watcher watcher;
    struct counters own_counters;
    struct host host;
    bool is_down[HOST_MAX_PORTS];
    uint64_t links_due;
    struct handshaker handshaker;
    unsigned lcores[HOST_MAX_WORKERS];
    struct arena arenas[HOST_MAX_WORKERS];
    struct worker *workers[HOST_MAX_WORKERS];
};

/*
 * Under --no-huge, EAL's memory is a shared mapping, which the kernel backs with small pages only.
 * Tables that are read at random would then miss the TLB each time. No device or other process sees
 * a worker's memory, so private pages, which may be huge, can take its place.
 */
static bool prefer_huge_pages(char *block, size_t size)
{
    size_t skipped = -(uintptr_t)block % RTE_PGSIZE_2M;
    if (rte_eal_has_hugepages() || size < skipped + RTE_PGSIZE_2M)
        return true;
    size_t length = (size - skipped) / RTE_PGSIZE_2M * RTE_PGSIZE_2M;
    if (mmap(block + skipped, length, PROT_READ | PROT_WRITE,
             MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
        return false;
    (void)madvise(block + skipped, length, MADV_HUGEPAGE);
    return true;
}

static void *allocate(size_t size, int numa_node)
{
    void *block = rte_zmalloc_socket(NULL, size, CACHE_LINE, numa_node);
    return block && prefer_huge_pages(block, size) ? block : NULL;
}

static void release(void *block, size_t size UNUSED)
{
    rte_free(block);
}

static bool reserve_memory(struct forwarder *forwarder, struct error *error)
{
    struct host *host = &forwarder->host;
    const struct config *config = forwarder->routing.config;
    bool has_all = host_reserve(host);
    size_t needed = host_memory_needed(host);
    for (unsigned i = 0; i < host->worker_count; i++) {
        struct arena *arena = &forwarder->arenas[i];
        *arena = (struct arena){.allocate = allocate,
                                .release = release,
                                .numa_node = (int)rte_lcore_to_socket_id(forwarder->lcores[i])};
        forwarder->workers[i] = worker_create(arena, host, i, &forwarder->routing);
        has_all &= !arena->exhausted;
        needed += arena->requested;
    }
    return has_all ||
           error_set(error,
                     "%s: too little memory: %zu MB are needed for these limits and %u worker%s. "
                     "Give EAL that much (hugepages, or -m with --no-huge), or lower "
                     "%s%s%s",
 config->endpoint.place ?: config->passthrough.place ?: config->listeners[0].place,
 howmany(needed, 1 << 20) + DPDK_OVERHEAD_MB,
                     host->worker_count, host->worker_count == 1 ? "" : "s",
 config->has_endpoint ? "message_forward_size or max_connections" : "",
 config->has_endpoint && config->has_passthrough ? ", or " : "",
 config->has_passthrough ? "max_flows in <passthrough_settings>" : "");
}

static bool start_handshaker(struct forwarder *forwarder, struct error *error)
{
    struct handshaker *handshaker = &forwarder->handshaker;
    for (; handshaker->worker_count < forwarder->host.worker_count; handshaker->worker_count++)
        handshaker->rings[handshaker->worker_count] =
            &forwarder->workers[handshaker->worker_count]->handshakes;
    return !forwarder->routing.config->endpoint.tls || handshaker_start(handshaker, error);
}

struct forwarder *forwarder_create(const struct config *config, const unsigned *lcores,
                                   unsigned worker_count, struct error *error)
{
    if (worker_count > HOST_MAX_WORKERS) {
        error_set(error, "%u workers are more than the limit of %d", worker_count,
                  HOST_MAX_WORKERS);
        return NULL;
    }
    struct forwarder *forwarder = calloc(1, sizeof *forwarder);
    struct route_counts *counts = route_counts_create(config->router, worker_count);
    if (!forwarder || !counts) {
        free(forwarder);
        route_counts_free(counts);
        error_set(error, "out of memory");
        return NULL;
    }
    forwarder->routing = (struct routing){.config = config, .counts = counts};
    memcpy(forwarder->lcores, lcores, worker_count * sizeof *lcores);

    struct port_settings ports[CONFIG_MAX_PORTS];
    for (size_t i = 0; i < config->port_count; i++) {
        const struct config_port *port = &config->ports[i];
        ports[i] = (struct port_settings){port->device, port->place, port->ip, (uint16_t)port->mtu,
                                          (uint16_t)port->vlan};
    }
    if (host_find(&forwarder->host, ports, (unsigned)config->port_count, worker_count, error) &&
        reserve_memory(forwarder, error) && host_start(&forwarder->host, ports, error) &&
        start_handshaker(forwarder, error))
        return forwarder;
    memset(forwarder->workers, 0, sizeof forwarder->workers);
    forwarder_destroy(forwarder);
    return NULL;
}

static void ignore_request(const struct relay_request *request UNUSED, void *argument UNUSED)
{
}

void forwarder_stop(struct forwarder *forwarder)
{
    for (unsigned i = 0; i < forwarder->host.worker_count && forwarder->is_running; i++) {
        atomic_store(&forwarder->workers[i]->must_stop, true);
        rte_eal_wait_lcore(forwarder->lcores[i]);
    }
    forwarder->is_running = false;
}

void forwarder_destroy(struct forwarder *forwarder)
{
    if (!forwarder)
        return;
    unsigned count = forwarder->workers[0] ? forwarder->host.worker_count : 0;
    forwarder_stop(forwarder);
    if (count > 0)
        forwarder_collect(forwarder, ignore_request, NULL);
    for (unsigned i = 0; i < count; i++) {
        if (forwarder->workers[i]->has_relay)
            relay_abort(&forwarder->workers[i]->relay);
        passthrough_abort(&forwarder->workers[i]->passthrough);
        if (i == 0)
            links_abort(&forwarder->workers[i]->links);
    }
    handshaker_stop(&forwarder->handshaker);
    for (unsigned i = 0; i < count; i++)
        worker_take_handshakes(forwarder->workers[i]);
    /* Twice, since a worker without a queue sends through another. */
    for (unsigned i = 0; i < 2 * count; i++)
        net_transmit(&forwarder->workers[i % count]->net);
    for (unsigned i = 0; i < count; i++)
        net_finish(&forwarder->workers[i]->net);
    host_close(&forwarder->host);
    for (unsigned i = 0; i < HOST_MAX_WORKERS; i++)
        arena_release(&forwarder->arenas[i]);
    route_counts_free(forwarder->routing.counts);
    route_counts_free(forwarder->routing.learned_counts);
    free(forwarder);
}

void forwarder_destroy_at_exit(struct forwarder *forwarder)
{
    for (unsigned i = 0; forwarder && i < HOST_MAX_WORKERS; i++)
        forwarder->arenas[i].block_count = 0;
    forwarder_destroy(forwarder);
}

void forwarder_start(struct forwarder *forwarder)
{
    forwarder->is_running = true;
    for (unsigned i = 0; i < forwarder->host.worker_count; i++)
        rte_eal_remote_launch(worker_run, forwarder->workers[i], forwarder->lcores[i]);
}

unsigned forwarder_worker_count(const struct forwarder *forwarder)
{
    return forwarder->host.worker_count;
}

struct worker *forwarder_worker(const struct forwarder *forwarder, unsigned index)
{
    return forwarder->workers[index];
}

void forwarder_watch(struct forwarder *forwarder, const struct forwarder_watcher *watcher)
{
    forwarder->watcher = *watcher;
}

/* It counts its sleeps and reads no clock, so a pause of the whole process blames no worker. */
static void await_answer(const struct forwarder *forwarder, unsigned index)
{
    const struct forwarder_watcher *watcher = &forwarder->watcher;
    const struct worker *worker = forwarder->workers[index];
    bool is_stuck = false;
    for (uint64_t polls = 0; atomic_load_explicit(&worker->call, memory_order_acquire); polls++) {
        is_stuck = watcher->owner && polls >= QUICK_POLLS + FORWARDER_STUCK_SECONDS * MS_PER_S;
        if (is_stuck)
            watcher->while_stuck(watcher->owner, index);
        rte_delay_us_sleep(polls < QUICK_POLLS ? CALL_POLL_US : 1000);
    }
    if (is_stuck)
        watcher->recovered(watcher->owner, index);
}

void forwarder_call_one(struct forwarder *forwarder, unsigned index,
                        void (*function)(struct worker *worker, void *argument), void *argument)
{
    struct worker *worker = forwarder->workers[index];
    struct worker_call call = {function, argument};
    if (!forwarder->is_running) {
        function(worker, argument);
        return;
    }
    atomic_store_explicit(&worker->call, &call, memory_order_release);
    await_answer(forwarder, index);
}

void forwarder_call(struct forwarder *forwarder,
                    void (*function)(struct worker *worker, void *argument), void *argument)
{
    for (unsigned i = 0; i < forwarder->host.worker_count; i++)
        forwarder_call_one(forwarder, i, function, argument);
}

const struct routing *forwarder_routing(const struct forwarder *forwarder)
{
    return &forwarder->routing;
}

struct routing_call {
    const struct routing *routing;
    enum routing_change change;
};

static void take_routing(struct worker *worker, void *argument)
{
    const struct routing_call *call = argument;
    worker_set_routing(worker, call->routing, call->change);
}

void forwarder_set_routing(struct forwarder *forwarder, const struct routing *routing,
                           enum routing_change change)
{
    forwarder->routing = *routing;
    forwarder_call(forwarder, take_routing, &(struct routing_call){routing, change});
}

uint64_t forwarder_now_ms(void)
{
    return clock_cycles() / (rte_get_timer_hz() / MS_PER_S);
}

void forwarder_collect(struct forwarder *forwarder,
                       void (*handle)(const struct relay_request *request, void *argument),
                       void *argument)
{
    for (unsigned i = 0; i < forwarder->host.worker_count; i++) {
        struct rte_ring *events = forwarder->workers[i]->events;
        struct worker_event event;
        for (unsigned left = rte_ring_count(events);
             left > 0 && rte_ring_dequeue_elem(events, &event, sizeof event) == 0; left--) {
            if (event.kind == WORKER_LOG)
                log_print(&event.line);
            else
                handle(&event.request, argument);
        }
    }
}

struct census {
    const struct forwarder *forwarder;
    struct counters sum;
};

static void add_counters(struct worker *worker, void *argument)
{
    struct census *census = argument;
    const struct arena *arena = &census->forwarder->arenas[worker->net.worker];
    worker->counters.of[COUNT_MEMORY_RESERVED] = arena->requested;
    worker->counters.of[COUNT_MEMORY_TLS] = (uint64_t)worker->tls.heap_bytes;
    worker->counters.of[COUNT_MEMORY_IN_USE] = arena_in_use(arena);
    if (worker->has_relay)
        relay_measure(&worker->relay);
    counters_add(&census->sum, &worker->counters);
}

uint64_t *forwarder_own_counts(struct forwarder *forwarder)
{
    return forwarder->own_counters.of;
}

struct counters forwarder_counters(struct forwarder *forwarder)
{
    struct census census = {forwarder, forwarder->own_counters};
    forwarder_call(forwarder, add_counters, &census);
    for (unsigned i = 0; i < forwarder->host.port_count; i++)
        census.sum.of[COUNT_MEMORY_PACKETS] +=
            rte_mempool_in_use_count(forwarder->host.ports[i].packets);
    return census.sum;
}

static void take_resolution(struct worker *worker, void *resolution)
{
    if (worker->has_relay)
        relay_resolved(&worker->relay, resolution);
    passthrough_resolved(&worker->passthrough, resolution);
}

void forwarder_resolved(struct forwarder *forwarder, const struct relay_resolution *resolution)
{
    forwarder_call(forwarder, take_resolution, (void *)resolution);
}

static void begin_drain(struct worker *worker, void *grace_ms)
{
    if (worker->has_relay)
        relay_drain(&worker->relay, *(uint32_t *)grace_ms);
    passthrough_drain(&worker->passthrough);
}

void forwarder_drain(struct forwarder *forwarder)
{
    uint32_t grace_ms = forwarder->routing.config->endpoint.drain_seconds * MS_PER_S / 2;
    forwarder_call(forwarder, begin_drain, &grace_ms);
}

static void check_drained(struct worker *worker, void *is_drained)
{
    *(bool *)is_drained &= (!worker->has_relay || relay_is_drained(&worker->relay)) &&
                           passthrough_is_drained(&worker->passthrough);
}

bool forwarder_is_drained(struct forwarder *forwarder)
{
    bool is_drained = true;
    forwarder_call(forwarder, check_drained, &is_drained);
    return is_drained;
}

static void take_links(struct worker *worker, void *is_down)
{
    net_set_links(&worker->net, is_down);
}

const char *forwarder_watch_ports(struct forwarder *forwarder)
{
    const struct host *host = &forwarder->host;
    if (forwarder_now_ms() < forwarder->links_due)
        return NULL;
    forwarder->links_due = forwarder_now_ms() + LINK_POLL_MS;
    rte_timer_manage(); /* runs the watchdog of ENA's driver */

    bool has_changed = false;
    for (unsigned i = 0; i < host->port_count; i++) {
        const char *device = forwarder->routing.config->ports[i].device;
        bool was_down = forwarder->is_down[i];
        if (atomic_load(&host->ports[i].has_failed))
            return device;
        if (!host_is_first_on_device(host, i)) {
            forwarder->is_down[i] = forwarder->is_down[host->ports[i].first_on_device];
        } else if ((forwarder->is_down[i] = !host_has_link(host, i)) != was_down) {
            log_write(was_down ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING, "the link of %s is %s", device,
                      was_down ? "up" : "down");
            has_changed = true;
        }
    }
    if (has_changed)
        forwarder_call(forwarder, take_links, forwarder->is_down);
    return NULL;
}

struct forwarder_port forwarder_port(const struct forwarder *forwarder, unsigned index)
{
    const struct port *port = &forwarder->host.ports[index];
    struct rte_eth_stats stats = {0};
    struct forwarder_port result = {
        .device = forwarder->routing.config->ports[index].device,
        .vlan = port->vlan,
        .addresses = interface_format(&port->ip),
        .link_up = host_has_link(&forwarder->host, index),
        .queues = port->queue_count,
        .missed = rte_eth_stats_get(port->id, &stats) == 0 ? stats.imissed : 0,
    };
    memcpy(result.mac, &port->mac, sizeof result.mac);
    return result;
}

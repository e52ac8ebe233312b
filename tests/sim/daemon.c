#include "daemon.h"

#include <sys/mman.h>

#include "config/compare.h"
#include "routes.h"

enum {
    TICK_MS = 4,
};

struct daemon shuntd;

static void take_log_line(struct log_sink *sink UNUSED, const struct log_line *line)
{
    sim_digest(line->text, strlen(line->text));
    sim_tell("shuntd: %s", line->text);
}

static struct config *load_config(void)
{
    char path[32];
    struct error error;
    FILE *file = fdopen(memfd_create("shunt.xml", 0), "w");
    SIM_REQUIRE(file, "cannot write the configuration: %m");
    routes_print(file);
    fflush(file);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(file));
    struct config *config = config_load_after(path, shuntd.config, &error);
    SIM_REQUIRE(config &&
                    (!shuntd.config || config_can_follow(shuntd.config, config, path, &error)),
                "%s", error.text);
    fclose(file);
    return config;
}

static void resolve(void *owner UNUSED, const char *host)
{
    SIM_REQUIRE(strcmp(host, ROUTES_HOST_NAME) == 0, "the name \"%s\" was looked up", host);
    if (shuntd.resolve_at == 0)
        shuntd.resolve_at = sim.now + sim_scale(sim.kind == RUN_STORM ? 1000 : 10);
}

static void probe(void *owner UNUSED, const struct config *config UNUSED)
{
}

void daemon_begin(void)
{
    static struct log_sink sink = {take_log_line};
    static const unsigned lcores[SIM_MAX_WORKERS];
    struct error error;
    log_redirect(&sink);
    shuntd = (struct daemon){0};
    shuntd.config = load_config();
    shuntd.forwarder = forwarder_create(shuntd.config, lcores, sim.worker_count, &error);
    SIM_REQUIRE(shuntd.forwarder, "%s", error.text);
    for (unsigned i = 0; i < sim.worker_count; i++)
        shuntd.workers[i] = forwarder_worker(shuntd.forwarder, i);
    shuntd.duties = duties_create(
        shuntd.forwarder, &(struct duties_helpers){.resolve = resolve, .probe = probe}, sim.now);
    SIM_REQUIRE(shuntd.duties, "out of memory");
}

void daemon_end(void)
{
    duties_destroy(shuntd.duties);
    forwarder_destroy(shuntd.forwarder);
    config_free(shuntd.config);
}

bool daemon_poll(void)
{
    bool was_busy = false;
    unsigned first = sim_below(sim.worker_count);
    for (unsigned turn = first; turn < first + sim.worker_count; turn++)
        if (sim.now >= shuntd.worker_frozen_until[turn % sim.worker_count])
            was_busy |= worker_poll(shuntd.workers[turn % sim.worker_count]);
    return was_busy;
}

static void answer_look_up(void)
{
    struct relay_resolution resolution = {
        .host = ROUTES_HOST_NAME,
        .failure = "the name server is down",
        .address_count = sim.now >= shuntd.names_fail_until,
        .addresses = {wire_address(WIRE_FIRST_HOST + HOST_HOP_B)},
    };
    shuntd.resolve_at = 0;
    sim_sights[SIGHT_FAILED_LOOK_UP] += resolution.address_count == 0;
    duties_resolved(shuntd.duties, &resolution);
}

bool daemon_has_frozen_worker(void)
{
    bool has_one = false;
    for (unsigned i = 0; i < sim.worker_count; i++)
        has_one |= sim.now < shuntd.worker_frozen_until[i];
    return has_one;
}

bool daemon_tick_is_due(void)
{
    return sim.now >= MAX(shuntd.ticked_at + TICK_MS, shuntd.control_frozen_until);
}

void daemon_tick(void)
{
    shuntd.ticked_at = sim.now;
    if (shuntd.resolve_at != 0 && sim.now >= shuntd.resolve_at)
        answer_look_up();
    duties_tick(shuntd.duties, sim.now);
}

/* What lib/control/reload.c does, without its helper thread. */
void daemon_reload(void)
{
    sim_sights[SIGHT_RELOAD]++;
    struct routing old = *forwarder_routing(shuntd.forwarder);
    struct config *fresh = load_config();
    struct route_counts *counts = route_counts_create(fresh->router, sim.worker_count);
    SIM_REQUIRE(counts && duties_switch_config(shuntd.duties, fresh, counts), "out of memory");
    route_counts_free(old.counts);
    config_free(shuntd.config);
    shuntd.config = fresh;
}

uint64_t daemon_sql_server(enum host_id host)
{
    struct ip_address address = wire_address(WIRE_FIRST_HOST + host);
    const struct config_sql_server *server = shuntd.config->sql_servers;
    while (!ip_equal(&server->address->endpoint.address, &address))
        server++;
    return server->address->hash;
}

struct daemon_pool daemon_pool(unsigned worker, unsigned index)
{
    struct relay *relay = &shuntd.workers[worker]->relay;
    const struct daemon_pool pools[DAEMON_POOLS] = {
        {"waiting messages", &relay->store.chunks, true},
        {"parked messages", &relay->parking_chunks},
        {"segments out of order", &relay->reassembly_chunks},
        {"short frames", &relay->frame_buffers.classes[0]},
        {"medium frames", &relay->frame_buffers.classes[1]},
        {"long frames", &relay->frame_buffers.classes[2]},
        {"senders", &relay->sender_pool},
        {"holds for principals", &relay->mirrors.pool, true},
        {"the control core's chunks", &shuntd.workers[0]->links.chunks},
        {"the control core's frames", &shuntd.duties->channels.buffers.classes[0]},
        {"next hops", &relay->hops.pool},
        {"passthrough handshakes", &shuntd.workers[worker]->passthrough.dial_pool},
    };
    return pools[index];
}

uint64_t daemon_count(enum counter counter)
{
    uint64_t sum = 0;
    for (unsigned i = 0; i < sim.worker_count; i++)
        sum += shuntd.workers[i]->counters.of[counter];
    return sum;
}

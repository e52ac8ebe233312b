/*
 * The generator's stack and the daemon's own worker, taking turns on one core at the two ends of a
 * ring device. All the time inside worker_poll is the forwarder's, and none of the rest.
 */
#include <errno.h>
#include <inttypes.h>
#include <rte_errno.h>
#include <rte_eth_ring.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "transport.h"
#include "worker/forwarder.h"

/* DPDK puts this before the name of a ring device. */
#define DEVICE(name) "net_ring_" name

enum {
    RING_SIZE = 4096,
    MAX_POLLS = 256, /* in one turn, in case the worker waits for the generator */
};

struct ring {
    struct transport transport;
    struct traffic *traffic;
    struct transport *generator;
    struct rte_ring *to_forwarder;
    struct rte_ring *to_generator;
    struct config *config;
    struct forwarder *forwarder;
    double busy_seconds;
};

static struct ring *ring_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct ring, transport);
}

static bool is_connected(struct transport *transport)
{
    struct transport *generator = ring_of(transport)->generator;
    return generator->is_connected(generator);
}

static bool has_room(struct transport *transport, uint32_t connection)
{
    struct transport *generator = ring_of(transport)->generator;
    return generator->has_room(generator, connection);
}

static void write_to(struct transport *transport, uint32_t connection, const uint8_t *bytes)
{
    struct transport *generator = ring_of(transport)->generator;
    generator->write(generator, connection, bytes);
}

/* The workload's routes name addresses only, so the worker has nothing to ask. */
static void ignore_request(const struct relay_request *request UNUSED, void *argument UNUSED)
{
}

/* A turn ends with the poll that finds nothing to do, which is counted too. */
static void run_worker(struct ring *ring)
{
    struct worker *worker = forwarder_worker(ring->forwarder, 0);
    double start = transport_now();
    for (int polls = 0; polls < MAX_POLLS && worker_poll(worker); polls++)
        continue;
    ring->busy_seconds += transport_now() - start;
    forwarder_collect(ring->forwarder, ignore_request, NULL);
}

static void poll_ring(struct transport *transport, bool may_sleep)
{
    struct ring *ring = ring_of(transport);
    ring->generator->poll(ring->generator, may_sleep);
    run_worker(ring);
    ring->generator->poll(ring->generator, may_sleep);
}

static double busy_seconds(struct transport *transport)
{
    return ring_of(transport)->busy_seconds;
}

static void log_counters(struct forwarder *forwarder)
{
    struct counters counters = forwarder_counters(forwarder);
    for (int i = 0; i < COUNTER_COUNT; i++)
        if (counters.of[i])
            log_write(LOG_LEVEL_INFO, "%s %" PRIu64, counter_descriptions[i].name, counters.of[i]);
}

static void close_ring(struct transport *transport)
{
    struct ring *ring = ring_of(transport);
    if (ring->forwarder && ring->traffic->has_failed)
        log_counters(ring->forwarder);
    if (ring->generator)
        ring->generator->close(ring->generator);
    forwarder_destroy(ring->forwarder);
    config_free(ring->config);
    rte_ring_free(ring->to_forwarder);
    rte_ring_free(ring->to_generator);
    free(ring);
}

static bool make_device(const char *name, struct rte_ring *receive, struct rte_ring *transmit)
{
    return rte_eth_from_rings(name, &receive, 1, &transmit, 1, rte_socket_id()) >= 0;
}

static bool make_devices(struct ring *ring, struct error *error)
{
    const unsigned flags = RING_F_SP_ENQ | RING_F_SC_DEQ;
    ring->to_forwarder = rte_ring_create("to_forwarder", RING_SIZE, SOCKET_ID_ANY, flags);
    ring->to_generator = rte_ring_create("to_generator", RING_SIZE, SOCKET_ID_ANY, flags);
    if (ring->to_forwarder && ring->to_generator &&
        make_device("forwarder", ring->to_forwarder, ring->to_generator) &&
        make_device("generator", ring->to_generator, ring->to_forwarder))
        return true;
    return error_set(error, "cannot make the ring devices: %s", rte_strerror(rte_errno));
}

/* By way of a file, so that the worker gets just what shuntd would give it. */
static bool load_config(struct ring *ring, struct error *error)
{
    char path[] = P_tmpdir "/shunt-gen-XXXXXX";
    int fd = mkstemp(path);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    if (file)
        workload_print_config(ring->traffic->workload, DEVICE("forwarder"), file);
    if (file && fclose(file) == 0)
        ring->config = config_load(path, error);
    else
        error_set(error, "%s: %s", path, strerror(errno));
    if (fd >= 0)
        unlink(path);
    return ring->config != NULL;
}

struct transport *ring_open(struct traffic *traffic, const struct transport_settings *settings)
{
    struct ring *ring = calloc(1, sizeof *ring);
    if (!ring) {
        traffic_fail(traffic, "out of memory");
        return NULL;
    }
    ring->transport =
        (struct transport){is_connected, has_room, write_to, poll_ring, busy_seconds, close_ring};
    ring->traffic = traffic;

    struct error error;
    struct transport_settings generator = *settings;
    generator.device = DEVICE("generator");
    if (make_devices(ring, &error) && load_config(ring, &error) &&
        (ring->forwarder = forwarder_create(ring->config, &(unsigned){rte_lcore_id()}, 1, &error)))
        ring->generator = stack_open(traffic, &generator);
    else
        traffic_fail(traffic, "%s", error.text);
    if (ring->generator)
        return &ring->transport;
    close_ring(&ring->transport);
    return NULL;
}

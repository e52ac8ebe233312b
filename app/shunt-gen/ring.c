/* The generator's device and the daemon's own worker, taking turns on one core. */
#include <stdlib.h>

#include "transport.h"
#include "turns.h"

struct ring {
    struct transport transport;
    struct traffic *traffic;
    struct transport *generator;
    struct turns *turns;
};

static struct ring *ring_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct ring, transport);
}

static bool write_to(struct transport *transport, uint32_t sender)
{
    struct transport *generator = ring_of(transport)->generator;
    return generator->write(generator, sender);
}

static void poll_ring(struct transport *transport, bool may_sleep)
{
    struct ring *ring = ring_of(transport);
    ring->generator->poll(ring->generator, may_sleep);
    transport->busy_seconds += turns_run_worker(ring->turns);
    ring->generator->poll(ring->generator, may_sleep);
}

static void close_ring(struct transport *transport)
{
    struct ring *ring = ring_of(transport);
    if (ring->generator)
        ring->generator->close(ring->generator);
    turns_close(ring->turns, ring->traffic->has_failed);
    free(ring);
}

struct transport *ring_open(struct traffic *traffic, const struct transport_settings *settings)
{
    struct ring *ring = calloc(1, sizeof *ring);
    if (!ring) {
        traffic_fail(traffic, "out of memory");
        return NULL;
    }
    ring->transport = (struct transport){.write = write_to, .poll = poll_ring, .close = close_ring};
    ring->traffic = traffic;

    struct error error;
    struct transport_settings generator = *settings;
    generator.device = TURNS_GENERATOR_DEVICE;
    ring->turns = turns_open(traffic->workload, &error);
    if (ring->turns)
        ring->generator = transport_on_device(traffic, &generator);
    else
        traffic_fail(traffic, "%s", error.text);
    if (ring->generator)
        return &ring->transport;
    close_ring(&ring->transport);
    return NULL;
}

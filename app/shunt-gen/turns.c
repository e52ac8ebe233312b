#include "turns.h"

#include <inttypes.h>
#include <rte_errno.h>
#include <rte_eth_ring.h>
#include <stdlib.h>

#include "base/log.h"
#include "configure.h"
#include "seconds.h"
#include "worker/forwarder.h"

enum {
    RING_SIZE = 4096,
    MAX_POLLS = 256, /* in one turn, in case the worker waits for the generator */
};

struct turns {
    struct rte_ring *to_forwarder;
    struct rte_ring *to_generator;
    struct config *config;
    struct forwarder *forwarder;
};

/* The workload's routes name addresses only, so the worker has nothing to ask. */
static void ignore_request(const struct relay_request *request UNUSED, void *argument UNUSED)
{
}

/*
 * A turn ends with the poll that finds nothing to do, which is counted too. The wall clock counts
 * the time in which another process had the core, and the CPU's clock the system call that reads
 * it, so each can only overstate the worker's time.
 */
double turns_run_worker(struct turns *turns)
{
    struct worker *worker = forwarder_worker(turns->forwarder, 0);
    double cpu_start = seconds_on(CLOCK_THREAD_CPUTIME_ID);
    double start = seconds_now();
    for (int polls = 0; polls < MAX_POLLS && worker_poll(worker); polls++)
        continue;
    double wall = seconds_now() - start;
    double cpu = seconds_on(CLOCK_THREAD_CPUTIME_ID) - cpu_start;
    forwarder_collect(turns->forwarder, ignore_request, NULL);
    return MIN(wall, cpu);
}

static void log_counters(struct forwarder *forwarder)
{
    struct counters counters = forwarder_counters(forwarder);
    for (int i = 0; i < COUNTER_COUNT; i++)
        if (counters.of[i])
            log_write(LOG_LEVEL_INFO, "%s %" PRIu64, counter_descriptions[i].name, counters.of[i]);
}

static void print_unless_info(struct log_sink *sink UNUSED, const struct log_line *line)
{
    if (line->level != LOG_LEVEL_INFO)
        log_print(line);
}

void turns_close(struct turns *turns, bool has_failed)
{
    if (!turns)
        return;
    if (turns->forwarder && has_failed)
        log_counters(turns->forwarder);
    /* Each flow's end has a line. */
    log_redirect(&(struct log_sink){print_unless_info});
    forwarder_destroy_at_exit(turns->forwarder);
    log_redirect(NULL);
    config_free(turns->config);
    rte_ring_free(turns->to_forwarder);
    rte_ring_free(turns->to_generator);
    free(turns);
}

static bool make_device(const char *name, struct rte_ring *receive, struct rte_ring *transmit)
{
    return rte_eth_from_rings(name, &receive, 1, &transmit, 1, rte_socket_id()) >= 0;
}

static bool make_devices(struct turns *turns, struct error *error)
{
    const unsigned flags = RING_F_SP_ENQ | RING_F_SC_DEQ;
    turns->to_forwarder = rte_ring_create("to_forwarder", RING_SIZE, SOCKET_ID_ANY, flags);
    turns->to_generator = rte_ring_create("to_generator", RING_SIZE, SOCKET_ID_ANY, flags);
    if (turns->to_forwarder && turns->to_generator &&
        make_device("forwarder", turns->to_forwarder, turns->to_generator) &&
        make_device("generator", turns->to_generator, turns->to_forwarder))
        return true;
    return error_set(error, "cannot make the ring devices: %s", rte_strerror(rte_errno));
}

struct turns *turns_open(const struct workload *workload, struct error *error)
{
    struct turns *turns = calloc(1, sizeof *turns);
    if (!turns)
        error_set(error, "out of memory");
    else if (make_devices(turns, error) &&
             (turns->config = configure_for(workload, TURNS_FORWARDER_DEVICE, error)) &&
             (turns->forwarder =
                  forwarder_create(turns->config, &(unsigned){rte_lcore_id()}, 1, error)))
        return turns;
    turns_close(turns, false);
    return NULL;
}

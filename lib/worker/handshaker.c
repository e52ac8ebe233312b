#include "worker/handshaker.h"

#include <rte_ring.h>
#include <sys/resource.h>
#include <unistd.h>

#include "stream/stream.h"

enum {
    /* It polls, because waking it would cost a worker a system call. */
    IDLE_SLEEP_US = 1000,
    NICENESS = 5,
};

static struct rte_ring *make_ring(struct arena *arena)
{
    struct rte_ring *ring = arena_reserve(arena, (size_t)rte_ring_get_memsize(2 * STREAM_MAX_JOBS));
    if (ring)
        rte_ring_init(ring, "handshakes", 2 * STREAM_MAX_JOBS, RING_F_SP_ENQ | RING_F_SC_DEQ);
    return ring;
}

void handshake_rings_init(struct handshake_rings *rings, struct arena *arena)
{
    rings->to_do = make_ring(arena);
    rings->done = make_ring(arena);
}

/* One for each worker in turn. Returns whether there was any. */
static bool run_jobs(const struct handshaker *handshaker)
{
    bool was_busy = false;
    for (unsigned i = 0; i < handshaker->worker_count; i++) {
        void *job;
        if (rte_ring_sc_dequeue(handshaker->rings[i]->to_do, &job) != 0)
            continue;
        handshake_run(job);
        rte_ring_sp_enqueue(handshaker->rings[i]->done, job);
        was_busy = true;
    }
    return was_busy;
}

static void *run(void *argument)
{
    const struct handshaker *handshaker = argument;
    setpriority(PRIO_PROCESS, (id_t)gettid(), NICENESS);
    while (!atomic_load(&handshaker->must_stop))
        if (!run_jobs(handshaker))
            usleep(IDLE_SLEEP_US);
    while (run_jobs(handshaker))
        continue;
    return NULL;
}

bool handshaker_start(struct handshaker *handshaker, struct error *error)
{
    int failure = pthread_create(&handshaker->thread, NULL, run, handshaker);
    handshaker->is_running = failure == 0;
    return failure == 0 ||
           error_set(error, "cannot start the handshake thread: %s", strerror(failure));
}

void handshaker_stop(struct handshaker *handshaker)
{
    if (!handshaker->is_running)
        return;
    atomic_store(&handshaker->must_stop, true);
    pthread_join(handshaker->thread, NULL);
    handshaker->is_running = false;
}

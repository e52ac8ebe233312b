#include "control/health.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

enum {
    ROLL_CALL_MS = 500,
    CLOSING_SECONDS = 30, /* for the ports, after a drain */
};

static void announce(const struct health *health)
{
    uint64_t drain_seconds = control_config(health->state)->endpoint.drain_seconds;
    if (health->announced == HEALTH_STOPPING)
        sd_notifyf(false, "STOPPING=1\nSTATUS=draining\nEXTEND_TIMEOUT_USEC=%" PRIu64,
                   (drain_seconds + CLOSING_SECONDS) * 1000000);
    else if (health->announced == HEALTH_RELOADING)
        sd_notifyf(false, "RELOADING=1\nSTATUS=reloading\nMONOTONIC_USEC=%" PRIu64, clock_now_us());
    else if (health->announced == HEALTH_READY)
        sd_notify(false, "READY=1\nSTATUS=forwarding");
}

static json_t *refuse(void *context, const json_t *request UNUSED, struct error *error)
{
    const struct control_state *state = context;
    error_set(error, "worker %u is stuck, so only 'shunt status' works", state->stuck_worker);
    return NULL;
}

static void begin_stall(struct health *health, unsigned worker)
{
    static const struct control_command commands[] = {
        {"status", .run = control_status},
        {NULL, .run = refuse},
    };
    log_write(LOG_LEVEL_ERROR, "worker %u is stuck: it has not finished a round in %d s", worker,
              FORWARDER_STUCK_SECONDS);
    sd_notifyf(false, "STATUS=worker %u is stuck", worker);
    health->state->has_stuck_worker = true;
    health->state->stuck_worker = worker;
    health->stuck_since = clock_now_ms() - FORWARDER_STUCK_SECONDS * MS_PER_S;
    /* The main loop is in the middle of a callback, and cannot be entered again. */
    health->loop = event_base_new();
    if (health->loop)
        health->server =
            control_server_create(health->loop, health->listener, commands, health->state);
}

static bool is_told_to_stop(const struct health *health)
{
    sigset_t pending;
    sigpending(&pending);
    return health->state->is_draining || sigismember(&pending, SIGTERM) ||
           sigismember(&pending, SIGINT);
}

static void while_stuck(void *owner, unsigned worker)
{
    struct health *health = owner;
    if (!health->state->has_stuck_worker)
        begin_stall(health, worker);
    if (health->server)
        event_base_loop(health->loop, EVLOOP_NONBLOCK);

    uint64_t now = clock_now_ms();
    if (!health->give_up_at && is_told_to_stop(health))
        health->give_up_at =
            now + (uint64_t)control_config(health->state)->endpoint.drain_seconds * MS_PER_S;
    if (health->give_up_at && now >= health->give_up_at) {
        log_write(LOG_LEVEL_ERROR, "stopping without a drain, as worker %u is stuck", worker);
        _exit(EXIT_FAILURE); /* nothing can be freed while the worker may still use it */
    }
}

static void end_stall(void *owner, unsigned worker)
{
    struct health *health = owner;
    log_write(LOG_LEVEL_WARNING, "worker %u runs again after %" PRIu64 " s", worker,
              (clock_now_ms() - health->stuck_since) / MS_PER_S);
    control_server_destroy(health->server);
    if (health->loop)
        event_base_free(health->loop);
    health->server = NULL;
    health->loop = NULL;
    health->give_up_at = 0;
    health->state->has_stuck_worker = false;
    announce(health);
}

void health_init(struct health *health, struct control_state *state, int listener)
{
    *health = (struct health){.state = state, .listener = listener};
    forwarder_watch(state->forwarder, &(struct forwarder_watcher){while_stuck, end_stall, health});
}

static void answer_roll_call(struct worker *worker UNUSED, void *argument UNUSED)
{
}

void health_tick(struct health *health)
{
    const struct control_state *state = health->state;
    if (clock_now_ms() >= health->roll_call_at) {
        forwarder_call(state->forwarder, answer_roll_call, NULL);
        sd_notify(false, "WATCHDOG=1");
        health->roll_call_at = clock_now_ms() + ROLL_CALL_MS;
    }

    enum health_phase phase = state->reload.phase == RELOAD_IDLE ? HEALTH_READY : HEALTH_RELOADING;
    if (state->is_draining)
        phase = HEALTH_STOPPING;
    if (phase != health->announced) {
        health->announced = phase;
        announce(health);
    }
}

/*
 * Notices a stuck worker, and keeps the service manager informed by sd_notify(3).
 *
 * Twice a second the control thread calls every worker, and only then feeds the watchdog. A worker
 * that does not answer therefore starves it, and so does a control thread that hangs. While it
 * waits for a stuck worker, the control thread serves `status` and nothing else. Control thread.
 */
#pragma once

#include "control/commands.h"

struct health {
    struct control_state *state;
    int listener; /* the control socket */
    enum health_phase {
        HEALTH_STARTING,
        HEALTH_READY,
        HEALTH_RELOADING,
        HEALTH_STOPPING,
    } announced;
    uint64_t roll_call_at;

    /* Only while a worker is stuck. */
    uint64_t stuck_since;
    uint64_t give_up_at; /* 0 until the daemon is told to stop */
    struct event_base *loop;
    struct control_server *server;
};

/* `health` must stay in place while the workers run. */
void health_init(struct health *health, struct control_state *state, int listener);

/* Call it every few ms, and when the daemon starts to stop. */
void health_tick(struct health *health);

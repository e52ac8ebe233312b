/* What the daemon answers on its control socket (docs/commands.md). Control thread. */
#pragma once

#include <stdint.h>

#include "control/reload.h"
#include "control/server.h"
#include "worker/forwarder.h"

/* What the commands see. */
struct control_state {
    struct forwarder *forwarder;
    struct duties *duties;
    struct reload reload;
    int64_t started;      /* by control_seconds() */
    int metrics_listener; /* or -1 */
    bool is_draining;
    bool has_stuck_worker;
    unsigned stuck_worker;
};

/* Changes with each reload, so do not keep it. */
static inline const struct config *control_config(const struct control_state *state)
{
    return forwarder_routing(state->forwarder)->config;
}

/* Their context is a `struct control_state`. */
extern const struct control_command control_commands[];

/* The command "status". It calls no worker, so it can answer while one is stuck. */
json_t *control_status(void *context, const json_t *request, struct error *error);

/* A clock that never goes back. */
int64_t control_seconds(void);

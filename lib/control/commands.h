/* What the daemon answers on its control socket (docs/commands.md). Control thread. */
#pragma once

#include <stdint.h>

#include "control/server.h"
#include "worker/forwarder.h"

/* What the commands see. */
struct control_state {
    const struct config *config;
    struct forwarder *forwarder;
    int64_t started; /* by control_seconds() */
    bool is_draining;
};

/* Their context is a `struct control_state`. */
extern const struct control_command control_commands[];

/* A clock that never goes back. */
int64_t control_seconds(void);

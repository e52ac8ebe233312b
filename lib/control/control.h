/*
 * The control core: an event loop on ordinary sockets that takes signals, serves the control
 * socket and does the slow work that workers ask for. It runs on the main lcore, whose thread the
 * other headers here call the control thread.
 */
#pragma once

#include "control/socket.h"
#include "worker/forwarder.h"

/*
 * Keeps signals waiting for control_run(). Call it before any other thread starts: threads inherit
 * the setting, so no worker is ever interrupted.
 */
void control_hold_signals(void);

/*
 * Starts the workers, and returns once SIGTERM or SIGINT has drained and stopped them. A reload
 * frees `*config` and replaces it; the last is the caller's to free, after the forwarder.
 * `metrics_listener` may be -1.
 */
bool control_run(const char *config_path, struct config **config, struct forwarder *forwarder,
                 const struct control_socket *socket, int metrics_listener, struct error *error);

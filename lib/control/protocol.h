/*
 * The control socket's protocol, and its client. A connection carries one request, a line of JSON
 * such as {"command": "stats"}, and one reply, {"result": ...} or {"error": TEXT}. No DPDK.
 * Any thread.
 */
#pragma once

#include <jansson.h>
#include <sys/un.h>

#include "base/error.h"

#define CONTROL_DEFAULT_DIRECTORY "/run/shunt"
#define CONTROL_DEFAULT_SOCKET CONTROL_DEFAULT_DIRECTORY "/control.sock"

enum {
    CONTROL_MAX_REQUEST = 64 * 1024,
    CONTROL_TIMEOUT_SECONDS = 5, /* how long either side waits for the other */
};

bool control_address(const char *path, struct sockaddr_un *address, struct error *error);

/* Runs a command in the daemon that listens at `path`. The caller owns the result. */
json_t *control_ask(const char *path, const char *command, struct error *error);

/* The same for a whole request, which has a "command" and whatever that takes. */
json_t *control_request(const char *path, const json_t *request, struct error *error);

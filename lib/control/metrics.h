/* Serves /metrics over HTTP, on the host's own network (docs/monitoring.md). Control thread. */
#pragma once

#include <event2/event.h>

#include "base/address.h"
#include "base/error.h"

#define METRICS_DEFAULT_ADDRESS "127.0.0.1:9422"

struct control_state;
struct metrics;

/*
 * Returns a listening socket, or -1. With NULL for `given` it is the default one or, if that is
 * taken, any port on loopback.
 */
int metrics_listen(const char *given, struct error *error);

/* Where it listens. */
struct ip_text metrics_address(int listener);

/* `listener` stays the caller's. NULL when out of memory. */
struct metrics *metrics_create(struct event_base *loop, int listener, struct control_state *state);
void metrics_destroy(struct metrics *metrics);

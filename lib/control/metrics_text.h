/* The daemon's state in Prometheus's text format (docs/monitoring.md). Control thread. */
#pragma once

#include <event2/buffer.h>

#include "control/commands.h"

/* Adds one row of view_hops to `hops`, an object by address. False when out of memory. */
bool metrics_text_add_hop(json_t *hops, const json_t *row);

void metrics_text_write(struct evbuffer *text, const struct control_state *state, json_t *hops);

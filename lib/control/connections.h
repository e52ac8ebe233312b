/*
 * The commands "connections" and "reset". A request holds a filter (control/filter.h) and gets one
 * page, {"rows": [...], "cursor": ...}. While the cursor is not null, the same request with that
 * "cursor" gets the next. Their context is a `struct control_state`. Control thread.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"

json_t *connections_list(void *context, const json_t *request, struct error *error);

/* With "dry_run" true, it only lists. */
json_t *connections_reset(void *context, const json_t *request, struct error *error);

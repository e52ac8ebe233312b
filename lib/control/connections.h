/*
 * The commands "connections" and "reset", which answer in pages (control/page.h). Their context is
 * a `struct control_state`. Control thread.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"

json_t *connections_list(void *context, const json_t *request, struct error *error);

/* With "dry_run" true, it only lists. */
json_t *connections_reset(void *context, const json_t *request, struct error *error);

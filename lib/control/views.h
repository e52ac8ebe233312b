/*
 * The commands that show what the daemon holds (docs/commands.md), each in the view_ file of its
 * name. Their context is a `struct control_state`. Control thread.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* These answer in pages (control/page.h). */
json_t *view_routes(void *context, const json_t *request, struct error *error);
json_t *view_mirrors(void *context, const json_t *request, struct error *error);

/* So do these. Each row is a part, such as one worker's, and the client adds them up. */
json_t *view_hops(void *context, const json_t *request, struct error *error);
json_t *view_waiting(void *context, const json_t *request, struct error *error);

/* As explain/explain.h, with the health, principals and learned routes of the moment. */
json_t *view_explain(void *context, const json_t *request, struct error *error);

/* Drops the learned routes, or those of the request's "service". In view_routes.c. */
json_t *view_forget(void *context, const json_t *request, struct error *error);

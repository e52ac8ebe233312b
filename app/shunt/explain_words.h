/* Puts a routing decision into words. Main thread. */
#pragma once

#include <jansson.h>

#include "route/decide.h"

/* Decides, and prints to standard output the step that matched, each route's fate and the result.
 */
void explain_in_words(const struct router *router, const struct route_context *context,
                      const struct route_query *query);

/* The same without the first line and the result. */
void explain_routes(const struct router *router, const struct route_context *context,
                    const struct route_query *query, struct route_decision *decision);

/* As a string, or null. */
json_t *explain_address_json(const struct route_address *address);

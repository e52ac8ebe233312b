/* Puts a routing decision into words. Main thread. */
#pragma once

#include "route/decide.h"

/* Decides, and prints to standard output the step that matched, each route's fate and the result.
 */
void explain_in_words(const struct router *router, const struct route_context *context,
                      const struct route_query *query);

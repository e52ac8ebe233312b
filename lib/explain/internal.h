/* What the files of lib/explain share. Any thread. */
#pragma once

#include <stdio.h>

#include "explain/explain.h"

/* words.c: decides, and writes the step that matched, each route's fate and the result. */
void explain_in_words(FILE *out, const struct explain_scene *scene, const struct route_query *query,
                      struct route_decision *decision);
/* The same without the first line and the result. */
void explain_routes(FILE *out, const struct explain_scene *scene, const struct route_query *query,
                    struct route_decision *decision);

/* listener.c */
json_t *explain_listener(FILE *out, const struct explain_scene *scene,
                         const struct explain_question *question, struct error *error);

/* explain.c: as a string, or null. */
json_t *explain_address_json(const struct route_address *address);
/*
 * Adds to the words and to `result` what only the daemon knows of the decision's next hop, and
 * returns `result`. A decision that leads nowhere has no address.
 */
json_t *explain_moment(FILE *out, const struct explain_scene *scene,
                       const struct route_decision *decision, bool follows_role, json_t *result);

/* The daemon's next hops, for `shunt hops` and `shunt top`. Main thread. */
#pragma once

#include "listing.h"

extern const struct table_column hops_columns[];

/* One row for each hop, summed over the workers, with those in most trouble first. */
json_t *hops_gather(const char *path, json_t *request, struct error *error);

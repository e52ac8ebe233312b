/* All that the workers route by. The control core makes it, and any thread may read it. */
#pragma once

#include <stdatomic.h>

#include "config/config.h"

/* How many messages took each route of one router. Each worker writes a row of its own. */
struct route_counts;

struct routing {
    const struct config *config;
    const struct router *learned; /* an overlay on the configuration's router, or NULL */
    struct route_counts *counts;
    struct route_counts *learned_counts; /* NULL along with `learned` */
};

enum routing_change {
    ROUTING_RELOADED,
    ROUTING_LEARNED,   /* only `learned` differs, and it has only gained routes */
    ROUTING_UNLEARNED, /* only `learned` differs */
};

/* NULL when out of memory. */
struct route_counts *route_counts_create(const struct router *router, unsigned worker_count);
void route_counts_free(struct route_counts *counts);

/* A worker's row, by route index. NULL for NULL. */
_Atomic uint64_t *route_counts_of(struct route_counts *counts, unsigned worker);

uint64_t route_counts_total(const struct route_counts *counts, size_t index);

/* Adds what the same route counted in an earlier router. One thread at a time. */
void route_counts_carry(struct route_counts *counts, size_t index, uint64_t messages);

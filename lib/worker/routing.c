#include "worker/routing.h"

#include <stdlib.h>

/* The last row is what was carried over. */
struct route_counts {
    size_t row_length;
    unsigned row_count;
    _Atomic uint64_t cells[];
};

struct route_counts *route_counts_create(const struct router *router, unsigned worker_count)
{
    /* A cache line lies between rows. */
    size_t row_length = router_route_count(router) + CACHE_LINE / sizeof(uint64_t);
    size_t size = sizeof(struct route_counts) + row_length * (worker_count + 1) * sizeof(uint64_t);
    struct route_counts *counts = malloc(size);
    if (!counts)
        return NULL;
    /* Not calloc, whose pages a worker would have to fault in. */
    explicit_bzero(counts, size);
    counts->row_length = row_length;
    counts->row_count = worker_count + 1;
    return counts;
}

void route_counts_free(struct route_counts *counts)
{
    free(counts);
}

_Atomic uint64_t *route_counts_of(struct route_counts *counts, unsigned worker)
{
    return counts ? counts->cells + worker * counts->row_length : NULL;
}

uint64_t route_counts_total(const struct route_counts *counts, size_t index)
{
    uint64_t total = 0;
    for (unsigned row = 0; row < counts->row_count; row++)
        total += atomic_load_explicit(&counts->cells[row * counts->row_length + index],
                                      memory_order_relaxed);
    return total;
}

void route_counts_carry(struct route_counts *counts, size_t index, uint64_t messages)
{
    atomic_fetch_add_explicit(route_counts_of(counts, counts->row_count - 1) + index, messages,
                              memory_order_relaxed);
}

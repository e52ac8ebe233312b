/* Lists next hops, a slice at a time. Plain values, filled in on the owning worker. */
#pragma once

#include "base/pool_walk.h"
#include "passthrough/passthrough.h"

enum {
    PASSTHROUGH_HOP_ROWS = 128,
};

struct passthrough_hop_row {
    char host[ROUTE_MAX_HOST + 1];
    uint16_t port;
    uint32_t flows;
    bool is_down;
    const char *last_error; /* a fixed phrase, or NULL */
};

struct passthrough_hop_slice {
    struct pool_walk walk;
    unsigned row_count;
    struct passthrough_hop_row rows[PASSTHROUGH_HOP_ROWS];
};

/* The configuration's next hops, with their health and no flows. */
void passthrough_report_targets(struct passthrough *pass, struct passthrough_hop_slice *slice);

/* The next hops that flows lead to. One comes again for each listener and address. */
void passthrough_report_ways(struct passthrough *pass, struct passthrough_hop_slice *slice);

/* Writes the address hashes of up to `capacity` hops that are down, and returns how many. */
size_t passthrough_report_down(struct passthrough *pass, uint64_t *hashes, size_t capacity);

/* Lists and resets live flows, a slice at a time. Plain values, filled in on the owning worker. */
#pragma once

#include "passthrough/filter.h"
#include "passthrough/passthrough.h"

enum {
    PASSTHROUGH_PAGE_ROWS = 32,
};

/* A held flow has no source, and until it is first dialled no server, host or route. */
struct passthrough_row {
    const char *state;
    struct ip_endpoint client;
    struct ip_endpoint listener;
    struct ip_endpoint source;
    struct ip_endpoint server;
    uint64_t bytes_from_client;
    uint64_t bytes_from_server;
    uint64_t age_ms;
    uint32_t idle_seconds;
    char host[ROUTE_MAX_HOST + 1];
    char route[PASSTHROUGH_MAX_ROUTE_NAME + 1];
};

struct passthrough_page {
    struct connection_filter filter;
    bool must_reset;
    uint32_t next; /* where to go on; start at zero */
    bool is_last;
    unsigned row_count;
    struct passthrough_row rows[PASSTHROUGH_PAGE_ROWS];
};

/* Looks at a bounded number of flows, so a page that is not the last may still be empty. */
void passthrough_turn_page(struct passthrough *pass, struct passthrough_page *page);

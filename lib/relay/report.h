/* Lists senders and next hops, a slice at a time. Plain values, filled in on the owning worker. */
#pragma once

#include "base/pool_walk.h"
#include "relay/hop.h"

enum {
    RELAY_SLICE_ROWS = 128,
};

struct sender_row {
    const char *state;
    struct ip_endpoint client;
    struct ip_endpoint endpoint;
    const struct route_database *database; /* or NULL; valid until the next reload */
    uint64_t parked_messages;
    uint32_t age_seconds;
    uint32_t idle_seconds;
};

struct sender_slice {
    struct pool_walk walk;
    unsigned row_count;
    struct sender_row rows[RELAY_SLICE_ROWS];
};

struct hop_row {
    struct route_parsed_address address;
    const char *state;
    bool is_connected;
    uint64_t messages; /* queued, or sent and not acknowledged */
    uint64_t bytes;
    char last_error[sizeof(((struct hop *)0)->last_error)];
};

struct hop_slice {
    struct pool_walk walk;
    unsigned row_count;
    struct hop_row rows[RELAY_SLICE_ROWS];
};

/* A slice that is not the last may still be empty. */
void relay_report_senders(const struct relay *relay, struct sender_slice *slice);
void relay_report_hops(const struct relay *relay, struct hop_slice *slice);

/* Writes the address hashes of up to `capacity` hops that are down, and returns how many. */
size_t relay_report_down(const struct relay *relay, uint64_t *hashes, size_t capacity);

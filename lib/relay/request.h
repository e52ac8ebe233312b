/*
 * What a worker asks of the control core, for the relay or for passthrough, and the answers.
 * Pointers lead into the router that the worker had; the control core takes all requests before it
 * frees one. Any thread.
 */
#pragma once

#include "frame/frame.h"
#include "net/flow.h"
#include "route/router.h"

enum {
    RELAY_MAX_HOST = 255,
    RELAY_MAX_ADDRESSES = 8,
    RELAY_NAME_REFRESH_MS = 10000, /* while a connection to it is open */
};

enum relay_request_kind {
    /* Sent before each round of dials to a name. The last good answer may be given at once. */
    RELAY_RESOLVE,
    RELAY_WATCH_PRINCIPAL, /* of `route`, whose partners have `key` */
    RELAY_FIND_ROUTE,      /* for `service`, in `table` */
    RELAY_ANSWER_ROLE,     /* to `asker`, about `broker_instance` and `service` */
};

struct relay_request {
    enum relay_request_kind kind;
    uint64_t key;
    const struct route *route;
    const struct route_database *table;
    struct flow_key asker;
    struct guid broker_instance;
    uint16_t service_length;
    union {
        char host[RELAY_MAX_HOST + 1];
        char service[FRAME_MAX_NAME];
    };
};

struct relay_resolution {
    const char *host;
    const char *failure; /* when there is no address */
    unsigned address_count;
    struct ip_address addresses[RELAY_MAX_ADDRESSES];
};

/* Whether the name has moved away from this address. A failed lookup says nothing of that. */
static inline bool relay_resolution_excludes(const struct relay_resolution *resolution,
                                             const struct ip_address *address)
{
    for (unsigned i = 0; i < resolution->address_count; i++)
        if (ip_equal(&resolution->addresses[i], address))
            return false;
    return resolution->address_count > 0;
}

/* What a worker asks of the control core, and the answers. Plain values, for any thread. */
#pragma once

#include "base/address.h"

enum {
    RELAY_MAX_HOST = 255,
    RELAY_MAX_ADDRESSES = 8,
};

enum relay_request_kind {
    /* Sent before each round of dials to a name. The last good answer may be given at once. */
    RELAY_RESOLVE,
};

struct relay_request {
    enum relay_request_kind kind;
    char host[RELAY_MAX_HOST + 1];
};

struct relay_resolution {
    const char *host;
    const char *failure; /* when there is no address */
    unsigned address_count;
    struct ip_address addresses[RELAY_MAX_ADDRESSES];
};

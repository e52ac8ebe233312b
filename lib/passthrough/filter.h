/* Picks connections out for a listing or a reset. Plain values, for any thread. */
#pragma once

#include "route/router.h"

/* What is NULL matches every connection, and so does a port of zero. */
struct connection_filter {
    const char *route;
    const struct route_address *hop; /* as the route names it, or the address that was dialled */
    const struct ip_endpoint *listener;
    const struct ip_prefix *client;
    uint16_t client_port;
    uint64_t begun_by_ms; /* by the workers' clock; spares a reset client's next connection */
};

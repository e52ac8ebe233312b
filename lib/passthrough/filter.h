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

static inline bool connection_filter_has_port(uint16_t wanted, uint16_t port)
{
    return wanted == 0 || wanted == port;
}

static inline bool connection_filter_has_ends(const struct connection_filter *filter,
                                              const struct ip_endpoint *client,
                                              const struct ip_endpoint *dialled)
{
    const struct ip_endpoint *listener = filter->listener;
    return (!filter->client || ip_prefix_contains(filter->client, &client->address)) &&
           connection_filter_has_port(filter->client_port, client->port) &&
           (!listener || (ip_equal(&listener->address, &dialled->address) &&
                          connection_filter_has_port(listener->port, dialled->port)));
}

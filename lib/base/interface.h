/* What has an address in each family: a port, with its routes, and the endpoint. Any thread. */
#pragma once

#include "base/address.h"

enum {
    INTERFACE_MAX_ROUTES = 64, /* gateways included */
};

struct ip_route {
    struct ip_prefix to;
    struct ip_address via;
};

struct interface {
    struct ip_prefix subnets[IP_FAMILIES]; /* each with the port's own address, or none */
    unsigned route_count;
    struct ip_route routes[INTERFACE_MAX_ROUTES];
};

/* One thing that listens in either family, or in both. */
struct ip_endpoints {
    struct ip_endpoint of[IP_FAMILIES]; /* an unused one has no address */
};

struct interface_text {
    char text[IP_FAMILIES * sizeof(struct ip_text)];
};

/* One with a single address and no route. */
static inline struct interface interface_on(struct ip_prefix subnet)
{
    struct interface interface = {0};
    interface.subnets[ip_family(&subnet.address)] = subnet;
    return interface;
}

/* The interface's own address in the family of `peer`. It may be none. */
static inline const struct ip_address *interface_source(const struct interface *interface,
                                                        const struct ip_address *peer)
{
    return &interface->subnets[ip_family(peer)].address;
}

bool interface_subnet_holds(const struct interface *interface, const struct ip_address *address);

/* Whether a host with this address is reached without a router. */
bool interface_is_beside(const struct interface *interface, const struct ip_address *address);

struct interface_way {
    /* Longer prefixes rank higher, and a subnet above a route of its length. Zero for no way. */
    unsigned rank;
    const struct ip_address *next_hop;
};

struct interface_way interface_way_to(const struct interface *interface,
                                      const struct ip_address *remote);

/* The subnets, with a space between. */
struct interface_text interface_format(const struct interface *interface);

static inline bool ip_endpoints_contain(const struct ip_endpoints *endpoints,
                                        const struct ip_endpoint *endpoint)
{
    return !ip_is_none(&endpoint->address) &&
           ip_endpoint_equal(&endpoints->of[ip_family(&endpoint->address)], endpoint);
}

/* With a space between; empty if there is none. */
struct interface_text ip_endpoints_format(const struct ip_endpoints *endpoints);

#include <rte_random.h>

#include "net/packet.h"

enum {
    FIRST_SOURCE_PORT = 16384,
    SOURCE_PORT_COUNT = 65536 - FIRST_SOURCE_PORT,
};

const struct ip_address *net_next_hop(const struct port *port, const struct ip_address *remote)
{
    return ip_prefix_contains(&port->address, remote) ? remote : &port->gateway;
}

/* The longest prefix wins, and a gateway is the shortest. Zero if the port leads nowhere. */
static int rank(const struct port *port, const struct ip_address *remote)
{
    if (ip_prefix_contains(&port->address, remote))
        return 2 + port->address.length;
    return !ip_is_none(&port->gateway) && ip_is_v4(&port->gateway) == ip_is_v4(remote);
}

bool net_find_path(struct net *net, const struct ip_address *remote, uint16_t preferred_port,
                   struct net_path *path)
{
    int best = 0;
    for (uint16_t index = 0; index < net->host->port_count; index++) {
        const struct port *port = &net->host->ports[index];
        int this = rank(port, remote);
        if (this > best || (this == best && index == preferred_port)) {
            best = this;
            *path = (struct net_path){
                .port = index, .max_segment = (uint16_t)(port->mtu - sizeof(struct rte_ipv4_hdr))};
        }
    }
    return best > 0 && ip_is_remote_unicast(remote) && !net_is_own_address(net, remote);
}

bool net_choose_source(struct net *net, const struct net_path *path, const struct flow_table *flows,
                       struct flow_key *key)
{
    key->local = net->host->ports[path->port].address.address;
    /* RFC 6056, algorithm 1. */
    uint32_t start = (uint32_t)rte_rand_max(SOURCE_PORT_COUNT);
    for (uint32_t tried = 0; tried < SOURCE_PORT_COUNT; tried++) {
        key->local_port =
            htons((uint16_t)(FIRST_SOURCE_PORT + (start + tried) % SOURCE_PORT_COUNT));
        if (host_flow_owner(net->host, key) == net->worker && !flow_find(flows, key))
            return true;
    }
    return false;
}

#include <rte_random.h>

#include "net/packet.h"

enum {
    FIRST_SOURCE_PORT = 16384,
    SOURCE_PORT_COUNT = 65536 - FIRST_SOURCE_PORT,
    RANK_OF_A_LINK = 1 << 16, /* above that of any prefix */
};

static bool find_port(const struct net *net, const struct ip_address *remote,
                      uint16_t preferred_port, struct net_path *path)
{
    unsigned best = 0;
    for (uint16_t index = 0; index < net->host->port_count; index++) {
        const struct port *port = &net->host->ports[index];
        unsigned rank = interface_way_to(&port->ip, remote).rank;
        if (rank > 0 && !net->ports[index].is_down)
            rank += RANK_OF_A_LINK;
        if (rank > best || (rank == best && index == preferred_port)) {
            best = rank;
            *path = (struct net_path){
                .port = index, .max_segment = (uint16_t)(port->mtu - ip_header_size(remote))};
        }
    }
    return best > 0;
}

bool net_find_path(struct net *net, const struct ip_address *remote, uint16_t preferred_port,
                   struct net_path *path)
{
    return find_port(net, remote, preferred_port, path) && ip_is_remote_unicast(remote) &&
           !ip_is_link_local(remote) && !net_is_own_address(net, remote);
}

void net_review_path(struct net *net, struct net_path *path, const struct ip_address *remote)
{
    struct net_path best;
    if (find_port(net, remote, path->port, &best) && best.max_segment >= path->max_segment)
        path->port = best.port;
}

const struct ip_address *net_source_address(const struct net *net, const struct net_path *path,
                                            const struct ip_address *remote)
{
    return interface_source(&net->host->ports[path->port].ip, remote);
}

bool net_choose_source(struct net *net, const struct net_path *path, const struct flow_table *flows,
                       struct flow_key *key)
{
    key->local = *net_source_address(net, path, &key->remote);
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

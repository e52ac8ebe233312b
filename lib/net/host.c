#include "net/host.h"

#include <rte_thash.h>
#include <stdlib.h>

#include "net/buffers.h"
#include "net/kernel.h"
#include "net/port.h"

size_t host_memory_needed(const struct host *host)
{
    size_t total = 0;
    for (unsigned i = 0; i < host->port_count; i++)
        if (host_is_first_on_device(host, i))
            total += buffers_memory_needed(host, &host->ports[i]);
    return total;
}

/* Lets the first port on the same device know what this one asks of it. */
static bool join_device(struct host *host, unsigned index, const struct port_settings *settings,
                        struct error *error)
{
    struct port *port = &host->ports[index];
    port->first_on_device = (uint8_t)index;
    for (unsigned earlier = index; earlier-- > 0;) {
        if (host->ports[earlier].id != port->id)
            continue;
        if (host->ports[earlier].vlan == port->vlan)
            return error_set(error, "this is the device of %s again", settings[earlier].place);
        port->first_on_device = (uint8_t)earlier;
    }
    struct port *first = &host->ports[port->first_on_device];
    first->device_mtu = MAX(first->device_mtu, port->mtu);
    first->device_has_vlans |= port->vlan != 0;
    first->device_has_ipv6 |= !ip_is_none(&port->ip.subnets[IP_V6].address);
    return true;
}

bool host_find(struct host *host, const struct port_settings *ports, unsigned port_count,
               unsigned worker_count, struct error *error)
{
    *host = (struct host){.worker_count = worker_count, .rss_slots = HOST_RSS_SLOTS};
    arc4random_buf(host->rss_key, sizeof host->rss_key);
    for (unsigned i = 0; i < port_count; i++) {
        if (!port_find(&host->ports[i], &ports[i], worker_count, error) ||
            !join_device(host, i, ports, error))
            return error_prefix(error, "%s", ports[i].place);
        host->port_count++;
    }
    for (unsigned i = 0; i < port_count; i++)
        if (host_is_first_on_device(host, i) && !port_check(&host->ports[i], error))
            return error_prefix(error, "%s", ports[i].place);
    return true;
}

bool host_reserve(struct host *host)
{
    for (unsigned i = 0; i < host->port_count; i++) {
        struct port *port = &host->ports[i];
        port->packets =
            host->ports[port->first_on_device].packets ?: buffers_create_pool(host, port);
        if (!port->packets ||
            (port->queue_count < host->worker_count &&
             !(port->shared_transmit = buffers_create_ring(rte_eth_dev_socket_id(port->id)))))
            return false;
    }
    for (unsigned i = 0; i < host->worker_count; i++) {
        host->handover[i] = buffers_create_ring(SOCKET_ID_ANY);
        if (!host->handover[i])
            return false;
    }
    return true;
}

bool host_start(struct host *host, const struct port_settings *ports, struct error *error)
{
    for (unsigned i = 0; i < host->port_count; i++) {
        struct port *port = &host->ports[i];
        if (host_is_first_on_device(host, i) && !port_start(host, port, error))
            return error_prefix(error, "%s", ports[i].place);
        port->mac = host->ports[port->first_on_device].mac;
        /* A table tells only as many slots apart as it has, and a VF's may have 64. */
        unsigned table_size = port_rss_table_size(port);
        if (table_size >= host->worker_count)
            host->rss_slots = MIN(host->rss_slots, table_size);
    }
    for (unsigned i = 0; i < host->port_count; i++)
        if (host_is_first_on_device(host, i))
            port_align_rss(host, i);
    return true;
}

void host_close(struct host *host)
{
    for (unsigned i = 0; i < host->worker_count; i++)
        buffers_free_ring(host->handover[i]);
    for (unsigned i = 0; i < host->port_count; i++) {
        buffers_free_ring(host->ports[i].shared_transmit);
        if (host_is_first_on_device(host, i))
            port_close(&host->ports[i]);
    }
    /* Last, because one port's queue may hold packets from another's pool. */
    for (unsigned i = 0; i < host->port_count; i++)
        if (host_is_first_on_device(host, i))
            rte_mempool_free(host->ports[i].packets);
}

bool host_has_link(const struct host *host, unsigned index)
{
    const struct port *port = &host->ports[index];
    struct rte_eth_link link;
    return rte_eth_link_get_nowait(port->id, &link) == 0 && link.link_status &&
           (port->if_index == 0 || kernel_has_carrier(port->if_index));
}

unsigned host_flow_owner(const struct host *host, const struct flow_key *key)
{
    if (host->worker_count == 1)
        return 0;
    uint32_t tuple[RTE_THASH_V6_L4_LEN];
    uint32_t length = 0;
    int first = flow_is_v6(key) ? 0 : 3;
    for (int i = first; i < 4; i++)
        tuple[length++] = ntohl(key->remote.words[i]);
    for (int i = first; i < 4; i++)
        tuple[length++] = ntohl(key->local.words[i]);
    tuple[length++] = (uint32_t)ntohs(key->remote_port) << 16 | ntohs(key->local_port);
    return rte_softrss(tuple, length, host->rss_key) % host->rss_slots % host->worker_count;
}

#include "net/host.h"

#include <rte_mempool.h>
#include <rte_thash.h>
#include <stdlib.h>

#include "net/port.h"

size_t host_memory_needed(const struct host *host)
{
    size_t total = 0;
    for (unsigned i = 0; i < host->port_count; i++)
        total += port_memory_needed(&host->ports[i], host->worker_count);
    return total;
}

bool host_find(struct host *host, const struct port_settings *ports, unsigned port_count,
               unsigned worker_count, struct error *error)
{
    *host = (struct host){.worker_count = worker_count};
    arc4random_buf(host->rss_key, sizeof host->rss_key);
    for (unsigned i = 0; i < port_count; i++) {
        if (!port_find(&host->ports[i], &ports[i], worker_count, error))
            return error_prefix(error, "%s", ports[i].place);
        for (unsigned earlier = 0; earlier < i; earlier++)
            if (host->ports[earlier].id == host->ports[i].id)
                return error_set(error, "%s: this is the device of %s again", ports[i].place,
                                 ports[earlier].place);
        host->port_count++;
    }
    return true;
}

bool host_reserve(struct host *host)
{
    for (unsigned i = 0; i < host->port_count; i++)
        if (!port_reserve(&host->ports[i], host->worker_count))
            return false;
    for (unsigned i = 0; i < host->worker_count; i++) {
        host->handover[i] = packet_ring_create(SOCKET_ID_ANY);
        if (!host->handover[i])
            return false;
    }
    return true;
}

bool host_start(struct host *host, const struct port_settings *ports, struct error *error)
{
    for (unsigned i = 0; i < host->port_count; i++)
        if (!port_start(host, i, error))
            return error_prefix(error, "%s", ports[i].place);
    return true;
}

void host_close(struct host *host)
{
    for (unsigned i = 0; i < host->worker_count; i++)
        packet_ring_free(host->handover[i]);
    for (unsigned i = 0; i < host->port_count; i++)
        port_close(&host->ports[i]);
    /* Last, because one port's queue may hold packets from another's pool. */
    for (unsigned i = 0; i < host->port_count; i++)
        rte_mempool_free(host->ports[i].packets);
}

unsigned host_flow_owner(const struct host *host, const struct flow_key *key)
{
    if (host->worker_count == 1)
        return 0;
    uint32_t tuple[] = {ntohl(ip_to_v4(&key->remote)), ntohl(ip_to_v4(&key->local)),
                        (uint32_t)ntohs(key->remote_port) << 16 | ntohs(key->local_port)};
    return rte_softrss(tuple, ARRAY_SIZE(tuple), host->rss_key) % HOST_RSS_SLOTS %
           host->worker_count;
}

#include "net/buffers.h"

#include <rte_malloc.h>
#include <unistd.h>

#include "net/net.h"

enum {
    POOL_CACHE = 512,
    /* af_xdp keeps this many buffers in the fill ring of each queue. */
    DRIVER_RESERVE = 4096,
    /* Ethernet and two VLAN tags, the frame check, and the headroom that XDP asks for. */
    BUFFER_OVERHEAD = RTE_ETHER_HDR_LEN + 8 + RTE_ETHER_CRC_LEN + 256,
};

static unsigned descriptor_count(const struct port *port)
{
    return (unsigned)port->queue_count * port->driver.member_count * BUFFERS_PER_QUEUE;
}

/*
 * Enough for every place where a packet can wait, so that receiving never starves. Passthrough
 * sends a buffer out by another device, and a NIC keeps it until its transmit ring comes round.
 */
static unsigned packet_count(const struct host *host, const struct port *port)
{
    unsigned for_each_worker =
        2 * POOL_CACHE + host->port_count * (NET_TRANSMIT_BACKLOG + NET_SPARES) +
        NEIGHBOUR_TOTAL_WAITING + (host->worker_count > 1 ? HOST_RING_SIZE : 0);
    unsigned count = 2 * descriptor_count(port) + port->queue_count * (unsigned)DRIVER_RESERVE +
                     host->worker_count * for_each_worker + HOST_RING_SIZE;
    for (unsigned i = 0; i < host->port_count; i++) {
        const struct port *other = &host->ports[i];
        if (host_is_first_on_device(host, i) && other != port && !other->driver.is_free_of_dma)
            count += descriptor_count(other);
    }
    return count;
}

/* Some NICs round the size down to a multiple of 1024, while af_xdp's must stay within a page. */
static uint16_t buffer_size(const struct port *port)
{
    unsigned step = port->driver.is_xdp && port->device_mtu > RTE_ETHER_MTU ? 1 : 1024;
    return (uint16_t)(RTE_PKTMBUF_HEADROOM +
                      howmany(port->device_mtu + (unsigned)BUFFER_OVERHEAD, step) * step);
}

static size_t object_size(const struct port *port)
{
    return rte_mempool_calc_obj_size((uint32_t)sizeof(struct rte_mbuf) + buffer_size(port), 0,
                                     NULL);
}

/* A device that reads memory by itself needs each buffer within one page. */
static bool takes_a_small_page_each(const struct port *port)
{
    return !rte_eal_has_hugepages() && !port->driver.is_free_of_dma;
}

bool buffers_check(const struct port *port, struct error *error)
{
    if (object_size(port) <= (size_t)getpagesize())
        return true;
    if (port->driver.is_xdp)
        return error_set(error, "mtu %u is too large for af_xdp, whose buffers must fit a page",
                         port->device_mtu);
    return !takes_a_small_page_each(port) ||
           error_set(error, "mtu %u needs hugepages on this device", port->device_mtu);
}

size_t buffers_memory_needed(const struct host *host, const struct port *port)
{
    return (takes_a_small_page_each(port) ? (size_t)getpagesize() : object_size(port)) *
           packet_count(host, port);
}

/* With a small page to each buffer, all headers would compete for the same few cache sets. */
struct rte_mempool *buffers_create_pool(const struct host *host, const struct port *port)
{
    char name[RTE_MEMPOOL_NAMESIZE];
    snprintf(name, sizeof name, "packets_%u", port->id);
    unsigned count = packet_count(host, port);
    int numa_node = rte_eth_dev_socket_id(port->id);
    if (rte_eal_has_hugepages() || !port->driver.is_free_of_dma)
        return rte_pktmbuf_pool_create(name, count, POOL_CACHE, 0, buffer_size(port), numa_node);
    return rte_mempool_create(name, count, (unsigned)sizeof(struct rte_mbuf) + buffer_size(port),
                              POOL_CACHE, sizeof(struct rte_pktmbuf_pool_private),
                              rte_pktmbuf_pool_init, NULL, rte_pktmbuf_init, NULL, numa_node,
                              RTE_MEMPOOL_F_NO_IOVA_CONTIG);
}

struct rte_ring *buffers_create_ring(int numa_node)
{
    struct rte_ring *ring = rte_zmalloc_socket(NULL, (size_t)rte_ring_get_memsize(HOST_RING_SIZE),
                                               RTE_CACHE_LINE_SIZE, numa_node);
    if (ring)
        rte_ring_init(ring, "packets", HOST_RING_SIZE, RING_F_SC_DEQ);
    return ring;
}

void buffers_free_ring(struct rte_ring *ring)
{
    for (void *packet; ring && rte_ring_dequeue(ring, &packet) == 0;)
        rte_pktmbuf_free(packet);
    rte_free(ring);
}

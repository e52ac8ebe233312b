#include "net/port.h"

#include <rte_ethdev.h>
#include <rte_malloc.h>
#include <rte_pci.h>
#include <unistd.h>

#include "base/text.h"
#include "net/net.h"

enum {
    DESCRIPTORS = 2048,
    POOL_CACHE = 512,
    /* af_xdp keeps this many buffers in the fill ring of each queue. */
    DRIVER_RESERVE = 4096,
    /* Ethernet and two VLAN tags, the frame check, and the headroom that XDP asks for. */
    BUFFER_OVERHEAD = RTE_ETHER_HDR_LEN + 8 + RTE_ETHER_CRC_LEN + 256,
    DEFAULT_RSS_KEY_LENGTH = 40,
    RSS_TYPES = RTE_ETH_RSS_NONFRAG_IPV4_TCP,
};

static bool succeeded(int result, const char *action, struct error *error)
{
    return result >= 0 || error_set(error, "cannot %s: %s", action, rte_strerror(-result));
}

static bool has_rss(const struct rte_eth_dev_info *info)
{
    return (info->flow_type_rss_offloads & RSS_TYPES) != 0;
}

static uint16_t choose_queue_count(const struct rte_eth_dev_info *info, unsigned worker_count)
{
    uint16_t most = MIN(info->max_rx_queues, info->max_tx_queues);
    if (has_rss(info))
        return (uint16_t)MIN(most, worker_count);
    /* The kernel spreads packets over all queues of a device that stands on an interface. */
    return info->if_index != 0 ? most : 1;
}

/* These drivers reach packets only through the CPU. */
static bool is_free_of_dma(const struct rte_eth_dev_info *info)
{
    return strcmp(info->driver_name, "net_af_packet") == 0 ||
           strcmp(info->driver_name, "net_memif") == 0 ||
           strcmp(info->driver_name, "net_ring") == 0;
}

static bool report_missing(const char *device, struct error *error)
{
    char known[512] = "";
    for (uint16_t id = 0; id < RTE_MAX_ETHPORTS; id++) {
        char name[RTE_ETH_NAME_MAX_LEN];
        size_t used = strlen(known);
        if (rte_eth_dev_is_valid_port(id) && rte_eth_dev_get_name_by_port(id, name) == 0)
            snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", name);
    }
    return error_set(error,
                     "no device \"%s\" (DPDK found %s); bind a PCI device to vfio-pci, or create "
                     "a virtual one with --vdev",
                     text_escape_string(device).text, known[0] ? known : "none");
}

/* A PCI address may be written without its domain, or in capitals. */
static bool find_id(const char *device, uint16_t *id)
{
    struct rte_pci_addr pci;
    char canonical[PCI_PRI_STR_SIZE];
    if (rte_pci_addr_parse(device, &pci) == 0) {
        rte_pci_device_name(&pci, canonical, sizeof canonical);
        device = canonical;
    }
    return rte_eth_dev_get_port_by_name(device, id) == 0;
}

bool port_find(struct port *port, const struct port_settings *settings, unsigned worker_count,
               struct error *error)
{
    *port = (struct port){
        .mtu = settings->mtu, .address = settings->address, .gateway = settings->gateway};
    if (!find_id(settings->device, &port->id))
        return report_missing(settings->device, error);

    struct rte_eth_dev_info info;
    if (!succeeded(rte_eth_dev_info_get(port->id, &info), "query the device", error))
        return false;
    uint32_t max_mtu =
        MIN(info.max_mtu, info.max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN);
    if (port->mtu > max_mtu)
        return error_set(error, "mtu is %u, but the device takes at most %u", port->mtu, max_mtu);
    port->queue_count = choose_queue_count(&info, worker_count);
    port->needs_whole_pages = rte_eal_has_hugepages() || !is_free_of_dma(&info);
    port->offloads_ip_checksum = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_IPV4_CKSUM;
    port->offloads_tcp_checksum = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_TCP_CKSUM;
    return true;
}

/* Enough for every place where a packet can wait, so that receiving never starves. */
static unsigned packet_count(const struct port *port, unsigned worker_count)
{
    unsigned for_each_worker = 2 * POOL_CACHE + NET_TRANSMIT_BACKLOG + NET_SPARES +
                               NEIGHBOUR_TOTAL_WAITING + (worker_count > 1 ? HOST_RING_SIZE : 0);
    return port->queue_count * (2U * DESCRIPTORS + DRIVER_RESERVE) +
           worker_count * for_each_worker + HOST_RING_SIZE;
}

/* Some devices round the buffer size down to a multiple of 1024. */
static uint16_t buffer_size(const struct port *port)
{
    return (uint16_t)(RTE_PKTMBUF_HEADROOM + howmany(port->mtu + BUFFER_OVERHEAD, 1024) * 1024);
}

size_t port_memory_needed(const struct port *port, unsigned worker_count)
{
    size_t page = (size_t)getpagesize();
    size_t each =
        rte_mempool_calc_obj_size((uint32_t)sizeof(struct rte_mbuf) + buffer_size(port), 0, NULL);
    if (port->needs_whole_pages && !rte_eal_has_hugepages())
        each = howmany(each, page) * page;
    return each * packet_count(port, worker_count);
}

struct rte_ring *packet_ring_create(int numa_node)
{
    struct rte_ring *ring = rte_zmalloc_socket(NULL, (size_t)rte_ring_get_memsize(HOST_RING_SIZE),
                                               RTE_CACHE_LINE_SIZE, numa_node);
    if (ring)
        rte_ring_init(ring, "packets", HOST_RING_SIZE, RING_F_SC_DEQ);
    return ring;
}

void packet_ring_free(struct rte_ring *ring)
{
    for (void *packet; ring && rte_ring_dequeue(ring, &packet) == 0;)
        rte_pktmbuf_free(packet);
    rte_free(ring);
}

/* With a small page to each buffer, all headers would compete for the same few cache sets. */
static struct rte_mempool *create_pool(const struct port *port, unsigned count, int numa_node)
{
    char name[RTE_MEMPOOL_NAMESIZE];
    snprintf(name, sizeof name, "packets_%u", port->id);
    if (port->needs_whole_pages)
        return rte_pktmbuf_pool_create(name, count, POOL_CACHE, 0, buffer_size(port), numa_node);
    return rte_mempool_create(name, count, (unsigned)sizeof(struct rte_mbuf) + buffer_size(port),
                              POOL_CACHE, sizeof(struct rte_pktmbuf_pool_private),
                              rte_pktmbuf_pool_init, NULL, rte_pktmbuf_init, NULL, numa_node,
                              RTE_MEMPOOL_F_NO_IOVA_CONTIG);
}

bool port_reserve(struct port *port, unsigned worker_count)
{
    int numa_node = rte_eth_dev_socket_id(port->id);
    port->packets = create_pool(port, packet_count(port, worker_count), numa_node);
    if (port->queue_count >= worker_count)
        return port->packets != NULL;
    port->shared_transmit = packet_ring_create(numa_node);
    return port->packets && port->shared_transmit;
}

static bool configure(struct host *host, struct port *port, struct error *error)
{
    struct rte_eth_dev_info info;
    if (!succeeded(rte_eth_dev_info_get(port->id, &info), "query the device", error))
        return false;
    struct rte_eth_conf conf = {
        .rxmode.mtu = port->mtu,
        .rxmode.offloads =
            info.rx_offload_capa & (RTE_ETH_RX_OFFLOAD_IPV4_CKSUM | RTE_ETH_RX_OFFLOAD_TCP_CKSUM),
        .txmode.offloads =
            info.tx_offload_capa & (RTE_ETH_TX_OFFLOAD_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_TCP_CKSUM),
    };
    if (port->queue_count > 1 && has_rss(&info)) {
        conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
        conf.rx_adv_conf.rss_conf = (struct rte_eth_rss_conf){
            .rss_key = host->rss_key,
            .rss_key_len = info.hash_key_size ? info.hash_key_size : DEFAULT_RSS_KEY_LENGTH,
            .rss_hf = RSS_TYPES};
    }
    return succeeded(rte_eth_dev_configure(port->id, port->queue_count, port->queue_count, &conf),
                     "configure the device", error);
}

static bool set_up_queues(const struct port *port, struct error *error)
{
    uint16_t receive = DESCRIPTORS;
    uint16_t transmit = DESCRIPTORS;
    unsigned node = (unsigned)rte_eth_dev_socket_id(port->id);
    if (!succeeded(rte_eth_dev_adjust_nb_rx_tx_desc(port->id, &receive, &transmit),
                   "size the queues", error))
        return false;
    for (uint16_t queue = 0; queue < port->queue_count; queue++)
        if (!succeeded(rte_eth_rx_queue_setup(port->id, queue, receive, node, NULL, port->packets),
                       "set up a receive queue", error) ||
            !succeeded(rte_eth_tx_queue_setup(port->id, queue, transmit, node, NULL),
                       "set up a transmit queue", error))
            return false;
    return true;
}

/* Makes RSS agree with host_flow_owner. Where it cannot, packets are handed over instead. */
static void align_rss_table(const struct host *host, unsigned index)
{
    const struct port *port = &host->ports[index];
    struct rte_eth_rss_reta_entry64 groups[32] = {{0}};
    struct rte_eth_dev_info info;
    if (port->queue_count == 1 || rte_eth_dev_info_get(port->id, &info) != 0 ||
        info.reta_size == 0 || info.reta_size > ARRAY_SIZE(groups) * RTE_ETH_RETA_GROUP_SIZE)
        return;
    for (unsigned slot = 0; slot < info.reta_size; slot++) {
        unsigned queue = host_first_queue(host, index, slot % HOST_RSS_SLOTS % host->worker_count);
        struct rte_eth_rss_reta_entry64 *group = &groups[slot / RTE_ETH_RETA_GROUP_SIZE];
        group->mask |= 1ULL << (slot % RTE_ETH_RETA_GROUP_SIZE);
        group->reta[slot % RTE_ETH_RETA_GROUP_SIZE] = (uint16_t)(queue % port->queue_count);
    }
    rte_eth_dev_rss_reta_update(port->id, groups, info.reta_size);
}

bool port_start(struct host *host, unsigned index, struct error *error)
{
    struct port *port = &host->ports[index];
    if (!configure(host, port, error) || !set_up_queues(port, error) ||
        !succeeded(rte_eth_dev_start(port->id), "start the device", error))
        return false;
    port->started = true;
    align_rss_table(host, index);
    if (!succeeded(rte_eth_macaddr_get(port->id, &port->mac), "read the MAC address", error))
        return false;
    /* A ring device has no address, takes none and filters nothing. */
    if (rte_is_zero_ether_addr(&port->mac))
        rte_eth_random_addr(port->mac.addr_bytes);
    return true;
}

void port_close(struct port *port)
{
    if (port->started)
        rte_eth_dev_stop(port->id);
    rte_eth_dev_close(port->id);
    packet_ring_free(port->shared_transmit);
}

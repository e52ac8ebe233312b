#include "net/port.h"

#include "net/buffers.h"
#include "net/kernel.h"

enum {
    DEFAULT_RSS_KEY_LENGTH = 40,
    RSS_TYPES = RTE_ETH_RSS_NONFRAG_IPV4_TCP | RTE_ETH_RSS_NONFRAG_IPV6_TCP,
};

static bool query(const struct port *port, struct rte_eth_dev_info *info, struct error *error)
{
    return driver_did(rte_eth_dev_info_get(port->id, info), "query the device", error);
}

static bool has_rss(const struct rte_eth_dev_info *info)
{
    return (info->flow_type_rss_offloads & RSS_TYPES) != 0;
}

static uint16_t choose_queue_count(const struct port *port, const struct rte_eth_dev_info *info,
                                   unsigned worker_count)
{
    uint16_t most = MIN(info->max_rx_queues, info->max_tx_queues);
    /* The kernel spreads packets over all queues of a device that stands on an interface. */
    if (!has_rss(info))
        return info->if_index != 0 ? most : 1;
    unsigned count = MIN(most, worker_count);
    return (uint16_t)(port->driver.needs_power_of_two_queues ? rte_align32prevpow2(count) : count);
}

bool port_find(struct port *port, const struct port_settings *settings, unsigned worker_count,
               struct error *error)
{
    *port = (struct port){.mtu = settings->mtu, .vlan = settings->vlan, .ip = settings->ip};
    struct rte_eth_dev_info info;
    if (!driver_find(settings->device, &port->id, &info, &port->driver, error))
        return false;
    uint32_t max_mtu =
        MIN(info.max_mtu, info.max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN);
    if (port->mtu > max_mtu)
        return error_set(error, "mtu is %u, but the device takes at most %u", port->mtu, max_mtu);
    port->queue_count = choose_queue_count(port, &info, worker_count);
    /* A driver with RSS runs the NIC itself, though the kernel may show it too, as with mlx5. */
    port->if_index = has_rss(&info) ? 0 : info.if_index;
    return true;
}

bool port_check(const struct port *port, struct error *error)
{
    return buffers_check(port, error) &&
           (!port->driver.is_xdp ||
            kernel_suits_xdp(port->if_index, port->queue_count, port->device_has_vlans, error));
}

/*
 * No transmit offload: the sum is made while the payload is copied, and asking for any would cost
 * Intel's drivers their vector path, and ENA's a call of rte_eth_tx_prepare.
 */
static bool configure(struct host *host, const struct port *port, struct error *error)
{
    struct rte_eth_dev_info info;
    if (!query(port, &info, error))
        return false;
    struct rte_eth_conf conf = {
        .rxmode.mtu = port->device_mtu,
        .rxmode.offloads =
            info.rx_offload_capa & (RTE_ETH_RX_OFFLOAD_IPV4_CKSUM | RTE_ETH_RX_OFFLOAD_TCP_CKSUM),
    };
    if (port->queue_count > 1 && has_rss(&info)) {
        conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
        conf.rx_adv_conf.rss_conf = (struct rte_eth_rss_conf){
            .rss_key = host->rss_key,
            .rss_key_len = info.hash_key_size ? info.hash_key_size : DEFAULT_RSS_KEY_LENGTH,
            .rss_hf = info.flow_type_rss_offloads & RSS_TYPES};
    }
    return driver_did(rte_eth_dev_configure(port->id, port->queue_count, port->queue_count, &conf),
                      "configure the device", error);
}

/* Configuring leaves the MTU of a kernel interface as it was, and never reaches ENA's firmware. */
static bool set_mtu(const struct port *port, struct error *error)
{
    if (port->device_mtu <= (port->if_index ? kernel_mtu(port->if_index) : RTE_ETHER_MTU))
        return true;
    int result = rte_eth_dev_set_mtu(port->id, port->device_mtu);
    if (result == -ENOTSUP && port->if_index)
        return error_set(error, "mtu is %u, but the interface's is %u", port->device_mtu,
                         kernel_mtu(port->if_index));
    return result == -ENOTSUP || driver_did(result, "set the MTU", error);
}

static bool set_up_queues(const struct port *port, struct error *error)
{
    uint16_t receive = BUFFERS_PER_QUEUE;
    uint16_t transmit = BUFFERS_PER_QUEUE;
    unsigned node = (unsigned)rte_eth_dev_socket_id(port->id);
    if (!driver_did(rte_eth_dev_adjust_nb_rx_tx_desc(port->id, &receive, &transmit),
                    "size the queues", error))
        return false;
    for (uint16_t queue = 0; queue < port->queue_count; queue++)
        if (!driver_did(rte_eth_rx_queue_setup(port->id, queue, receive, node, NULL, port->packets),
                        "set up a receive queue", error) ||
            !driver_did(rte_eth_tx_queue_setup(port->id, queue, transmit, node, NULL),
                        "set up a transmit queue", error))
            return false;
    return true;
}

/* Neighbour discovery comes by multicast, and without it a bond in LACP mode drops ARP too. */
static bool needs_multicast(const struct port *port)
{
    return port->device_has_ipv6 || port->driver.speaks_lacp;
}

/* A device that has neither mode filters nothing. */
static bool admit_multicast(const struct port *port, struct error *error)
{
    int result = rte_eth_allmulticast_enable(port->id);
    if (result == -ENOTSUP)
        result = rte_eth_promiscuous_enable(port->id);
    return result == -ENOTSUP ||
           driver_did(result, "receive multicast, which IPv6 and LACP need (a VF must be trusted)",
                      error);
}

static int note_failure(uint16_t id UNUSED, enum rte_eth_event_type event UNUSED, void *port,
                        void *result UNUSED)
{
    atomic_store(&((struct port *)port)->has_failed, true);
    return 0;
}

bool port_start(struct host *host, struct port *port, struct error *error)
{
    rte_eth_dev_callback_register(port->id, RTE_ETH_EVENT_INTR_RESET, note_failure, port);
    if (!configure(host, port, error) || !set_mtu(port, error) || !set_up_queues(port, error) ||
        !driver_did(rte_eth_dev_start(port->id), "start the device", error))
        return false;
    port->started = true;
    if ((needs_multicast(port) && !admit_multicast(port, error)) ||
        !driver_did(rte_eth_macaddr_get(port->id, &port->mac), "read the MAC address", error))
        return false;
    /* A ring device has no address, takes none and filters nothing. */
    if (rte_is_zero_ether_addr(&port->mac))
        rte_eth_random_addr(port->mac.addr_bytes);
    return true;
}

unsigned port_rss_table_size(const struct port *port)
{
    struct rte_eth_dev_info info;
    return port->queue_count > 1 && rte_eth_dev_info_get(port->id, &info) == 0 ? info.reta_size : 0;
}

void port_align_rss(const struct host *host, unsigned index)
{
    const struct port *port = &host->ports[index];
    struct rte_eth_rss_reta_entry64 groups[32] = {{0}};
    unsigned size = port_rss_table_size(port);
    if (size == 0 || size > ARRAY_SIZE(groups) * RTE_ETH_RETA_GROUP_SIZE)
        return;
    for (unsigned slot = 0; slot < size; slot++) {
        unsigned queue = host_first_queue(host, index, slot % host->rss_slots % host->worker_count);
        struct rte_eth_rss_reta_entry64 *group = &groups[slot / RTE_ETH_RETA_GROUP_SIZE];
        group->mask |= 1ULL << (slot % RTE_ETH_RETA_GROUP_SIZE);
        group->reta[slot % RTE_ETH_RETA_GROUP_SIZE] = (uint16_t)(queue % port->queue_count);
    }
    rte_eth_dev_rss_reta_update(port->id, groups, (uint16_t)size);
}

void port_close(struct port *port)
{
    rte_eth_dev_callback_unregister(port->id, RTE_ETH_EVENT_INTR_RESET, note_failure, port);
    /* A kernel interface would stay in that mode. */
    if (port->started && needs_multicast(port) && port->if_index)
        rte_eth_promiscuous_disable(port->id);
    if (port->started)
        rte_eth_dev_stop(port->id);
    rte_eth_dev_close(port->id);
}

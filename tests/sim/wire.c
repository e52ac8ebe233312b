#include "wire.h"

#include <rte_arp.h>
#include <rte_eth_ring.h>
#include <rte_ethdev.h>

#include "memory.h"
#include "net/packet.h"

enum {
    RING_SIZE = 4096,
    /* So small that the daemon's bursts are often taken in part. */
    TRANSMIT_RING_SIZE = 32,
    SLOTS = WIRE_MAX_DELAY_MS + 1,
    SMALLEST_FRAME = RTE_ETHER_MIN_LEN - RTE_ETHER_CRC_LEN,
};

struct packet {
    struct list link;
    enum host_id host;
    enum direction direction;
    uint16_t length;
    _Alignas(4) uint8_t bytes[];
};

struct device {
    uint16_t id;
    struct rte_ring *receive[SIM_MAX_WORKERS];
    struct rte_ring *transmit[SIM_MAX_WORKERS];
};

struct wire_link wire_links[HOST_COUNT];
uint64_t wire_jammed_until;

static struct device daemon_device;
static struct device peer_devices[HOST_COUNT];
static struct list arrivals[SLOTS]; /* by the millisecond */
static const struct host *steering;
static bool has_rss;

int __real_rte_eth_dev_info_get(uint16_t id, struct rte_eth_dev_info *info);

/* A device that stands on a kernel interface has all its queues used, without an RSS key. */
int __wrap_rte_eth_dev_info_get(uint16_t id, struct rte_eth_dev_info *info)
{
    int result = __real_rte_eth_dev_info_get(id, info);
    info->if_index = 1;
    info->max_rx_queues = (uint16_t)sim.queue_count;
    return result;
}

/* The next run needs the device again. */
int __wrap_rte_eth_dev_close(uint16_t id UNUSED)
{
    return 0;
}

static struct rte_ring *make_ring(unsigned size)
{
    static unsigned count;
    char name[RTE_RING_NAMESIZE];
    snprintf(name, sizeof name, "wire_%u", count++);
    return rte_ring_create(name, size, SOCKET_ID_ANY, RING_F_SP_ENQ | RING_F_SC_DEQ);
}

static void make_device(struct device *device, const char *name, unsigned queues,
                        unsigned transmit_size)
{
    for (unsigned i = 0; i < queues; i++) {
        device->receive[i] = make_ring(RING_SIZE);
        device->transmit[i] = make_ring(transmit_size);
    }
    int id = rte_eth_from_rings(name, device->receive, queues, device->transmit, queues, 0);
    SIM_REQUIRE(id >= 0, "cannot make device %s", name);
    device->id = (uint16_t)id;
}

void wire_init(void)
{
    make_device(&daemon_device, WIRE_DEVICE + strlen("net_ring_"), SIM_MAX_WORKERS,
                TRANSMIT_RING_SIZE);
    for (struct device *device = peer_devices; device < peer_devices + HOST_COUNT; device++) {
        char name[] = {(char)('a' + (device - peer_devices)), '\0'};
        make_device(device, name, 1, RING_SIZE);
        SIM_REQUIRE(rte_eth_dev_configure(device->id, 1, 1, &(struct rte_eth_conf){0}) == 0 &&
                        rte_eth_rx_queue_setup(device->id, 0, 0, 0, NULL, memory_peer_packets) ==
                            0 &&
                        rte_eth_tx_queue_setup(device->id, 0, 0, 0, NULL) == 0 &&
                        rte_eth_dev_start(device->id) == 0,
                    "cannot start device %s", name);
    }
    for (int slot = 0; slot < SLOTS; slot++)
        list_init(&arrivals[slot]);
}

uint16_t wire_device(enum host_id host)
{
    return peer_devices[host].id;
}

struct ip_address wire_address(unsigned last_byte)
{
    return ip_from_v4(htonl(RTE_IPV4(192U, 0, 2, last_byte)));
}

void wire_begin(const struct host *daemon)
{
    steering = daemon;
    has_rss = sim_one_in(2);
    wire_jammed_until = 0;
    for (int host = 0; host < HOST_COUNT; host++)
        wire_links[host] = (struct wire_link){
            .delay_ms = sim.kind == RUN_STORM ? SIM_PICK(0, 1, 2, 5, 20) : sim_below(3)};
}

static void empty_ring(struct rte_ring *ring)
{
    for (void *mbuf; ring && rte_ring_dequeue(ring, &mbuf) == 0;)
        rte_pktmbuf_free(mbuf);
}

static void empty_device(const struct device *device)
{
    for (int i = 0; i < SIM_MAX_WORKERS; i++) {
        empty_ring(device->receive[i]);
        empty_ring(device->transmit[i]);
    }
}

static void clear_slot(struct list *slot)
{
    LIST_EACH (link, slot)
        free(CONTAINER_OF(link, struct packet, link));
    list_init(slot);
}

void wire_end(void)
{
    empty_device(&daemon_device);
    for (int host = 0; host < HOST_COUNT; host++)
        empty_device(&peer_devices[host]);
    for (int slot = 0; slot < SLOTS; slot++)
        clear_slot(&arrivals[slot]);
}

/* NULL unless the frame holds one. */
static const struct tcp_header *tcp_header_in(const uint8_t *frame, uint16_t length)
{
    const struct ipv4_packet *packet = (const struct ipv4_packet *)frame;
    bool is_tcp = length >= sizeof *packet + sizeof(struct tcp_header) &&
                  packet->ethernet.ether_type == htons(RTE_ETHER_TYPE_IPV4) &&
                  packet->ip.next_proto_id == IPPROTO_TCP;
    return is_tcp ? (const struct tcp_header *)packet->payload : NULL;
}

static void observe(const struct packet *packet, const char *fate)
{
    const struct tcp_header *tcp = tcp_header_in(packet->bytes, packet->length);
    const char *way = packet->direction == TO_PEER ? "to" : "from";
    if (!tcp) {
        if (sim_verbosity > 1)
            sim_tell("  %s .%d: not TCP%s", way, WIRE_FIRST_HOST + packet->host, fate);
        return;
    }
    uint32_t sequence = ntohl(tcp->sequence);
    uint32_t length = ntohs(((const struct ipv4_packet *)packet->bytes)->ip.total_length) -
                      (uint32_t)sizeof(struct rte_ipv4_hdr) - tcp_header_length(tcp);
    sim_sights[SIGHT_SEQUENCE_WRAP] += packet->direction == TO_PEER && sequence + length < sequence;
    sim_sights[SIGHT_ZERO_WINDOW] +=
        packet->direction == TO_DAEMON && tcp->window == 0 && !(tcp->flags & TCP_RST);
    if (sim_verbosity > 1)
        sim_tell("  %s .%d: %u > %u %s%s%sseq %u ack %u window %u length %u%s", way,
                 WIRE_FIRST_HOST + packet->host, ntohs(tcp->source_port),
                 ntohs(tcp->destination_port), tcp->flags & TCP_SYN ? "SYN " : "",
                 tcp->flags & TCP_FIN ? "FIN " : "", tcp->flags & TCP_RST ? "RST " : "", sequence,
                 ntohl(tcp->acknowledgement), ntohs(tcp->window), length, fate);
}

/*
 * Only what a checksum can detect: one bit, or the packet's end. Each direction has bits of its
 * own, or two flips on the way through a passthrough flow could cancel out.
 */
static void corrupt(struct packet *packet)
{
    uint32_t first = sizeof(struct rte_ether_hdr);
    uint32_t span = packet->length - first;
    if (sim_one_in(4) || !tcp_header_in(packet->bytes, packet->length)) {
        packet->length = (uint16_t)sim_below(packet->length);
        return;
    }
    uint32_t at = first + sim_below(sim_one_in(2) ? MIN(span, 52) : span);
    packet->bytes[at] ^= (uint8_t)(1U << (4 * packet->direction + sim_below(4)));
}

static void launch(const struct rte_mbuf *mbuf, enum host_id host, enum direction direction)
{
    struct wire_link *link = &wire_links[host];
    uint16_t length = MAX(mbuf->data_len, SMALLEST_FRAME);
    struct packet *packet = malloc(sizeof *packet + length);
    SIM_REQUIRE(packet, "out of memory");
    *packet = (struct packet){.host = host, .direction = direction, .length = length};
    memset(packet->bytes, 0, SMALLEST_FRAME);
    memcpy(packet->bytes, rte_pktmbuf_mtod(mbuf, void *), mbuf->data_len);

    bool is_cut_off = sim.now < link->cut_until[direction];
    bool is_lost = is_cut_off || sim_one_in(link->weather.loss);
    bool is_corrupt = sim_one_in(link->weather.corruption);
    bool is_late = sim_one_in(link->weather.reordering);
    observe(packet, is_lost ? " (lost)" : is_corrupt ? " (corrupt)" : is_late ? " (late)" : "");
    if (is_lost) {
        sim_sights[is_cut_off ? SIGHT_PARTITION : SIGHT_LOSS]++;
        free(packet);
        return;
    }
    if (is_corrupt)
        corrupt(packet);
    uint32_t delay = link->delay_ms + (is_late ? sim_scale(link->weather.longest_detour_ms) : 0);
    uint64_t arrival = sim.now + MIN(delay, WIRE_MAX_DELAY_MS);
    list_append(&arrivals[arrival % SLOTS], &packet->link);
    sim_sights[SIGHT_CORRUPTION] += is_corrupt;
    sim_sights[SIGHT_DETOUR] += is_late;
    sim_sights[SIGHT_OVERTAKEN] += arrival < link->last_arrival[direction];
    link->last_arrival[direction] = arrival;
}

/* A peer's MAC address ends in its number. Only the one that is asked for hears a broadcast. */
static unsigned addressee(const struct rte_mbuf *mbuf)
{
    const struct rte_ether_hdr *ethernet = rte_pktmbuf_mtod(mbuf, const struct rte_ether_hdr *);
    if (!rte_is_broadcast_ether_addr(&ethernet->dst_addr))
        return ethernet->dst_addr.addr_bytes[5];
    const struct rte_arp_hdr *arp = (const struct rte_arp_hdr *)(ethernet + 1);
    return (ntohl(arp->arp_data.arp_tip) & 0xff) - WIRE_FIRST_HOST;
}

static bool take_from(struct rte_ring *ring, enum host_id source, enum direction direction)
{
    bool has_taken = false;
    for (struct rte_mbuf *mbuf; rte_ring_dequeue(ring, (void **)&mbuf) == 0; has_taken = true) {
        unsigned host = direction == TO_PEER ? addressee(mbuf) : source;
        sim_digest(rte_pktmbuf_mtod(mbuf, void *), mbuf->data_len);
        if (host < HOST_COUNT) {
            launch(mbuf, host, direction);
            if (sim_one_in(wire_links[host].weather.duplication)) {
                launch(mbuf, host, direction);
                sim_sights[SIGHT_DUPLICATE]++;
            }
        }
        rte_pktmbuf_free(mbuf);
    }
    return has_taken;
}

bool wire_take_from_daemon(void)
{
    bool has_taken = false;
    for (unsigned queue = 0; queue < sim.queue_count && sim.now >= wire_jammed_until; queue++)
        has_taken |= take_from(daemon_device.transmit[queue], HOST_COUNT, TO_PEER);
    return has_taken;
}

bool wire_take_from_peer(enum host_id host)
{
    return take_from(peer_devices[host].transmit[0], host, TO_DAEMON);
}

static unsigned queue_for(const struct packet *packet)
{
    const struct tcp_header *tcp = tcp_header_in(packet->bytes, packet->length);
    if (!tcp)
        return 0;
    if (!has_rss)
        return ntohs(tcp->source_port ^ tcp->destination_port) % sim.queue_count;
    const struct rte_ipv4_hdr *ip = &((const struct ipv4_packet *)packet->bytes)->ip;
    struct flow_key key = {ip_from_v4(ip->src_addr), ip_from_v4(ip->dst_addr), tcp->source_port,
                           tcp->destination_port};
    return host_flow_owner(steering, &key) % sim.queue_count;
}

static void arrive(const struct packet *packet)
{
    bool is_for_peer = packet->direction == TO_PEER;
    struct rte_mbuf *mbuf =
        rte_pktmbuf_alloc(is_for_peer ? memory_peer_packets : memory_daemon_packets);
    sim_sights[SIGHT_NO_PACKET_BUFFER] += !mbuf;
    if (!mbuf)
        return;
    mbuf->pkt_len = mbuf->data_len = packet->length;
    memcpy(rte_pktmbuf_mtod(mbuf, void *), packet->bytes, packet->length);
    struct rte_ring *ring = is_for_peer ? peer_devices[packet->host].receive[0]
                                        : daemon_device.receive[queue_for(packet)];
    if (rte_ring_enqueue(ring, mbuf) != 0)
        rte_pktmbuf_free(mbuf);
}

bool wire_deliver(void)
{
    struct list *slot = &arrivals[sim.now % SLOTS];
    bool has_delivered = !list_is_empty(slot);
    LIST_EACH (link, slot)
        arrive(CONTAINER_OF(link, struct packet, link));
    clear_slot(slot);
    return has_delivered;
}

bool wire_has_mail(enum host_id host)
{
    return !rte_ring_empty(peer_devices[host].receive[0]);
}

uint32_t wire_quiet_for(uint32_t most_ms)
{
    uint32_t ms = 1;
    while (ms < most_ms && list_is_empty(&arrivals[(sim.now + ms) % SLOTS]))
        ms++;
    return ms;
}

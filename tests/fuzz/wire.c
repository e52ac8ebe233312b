#include "wire.h"

#include <netinet/icmp6.h>
#include <rte_arp.h>
#include <sanitizer/asan_interface.h>

#include "net/checksum.h"
#include "net/packet.h"

enum {
    INPUTS = 1023,
};

static const struct port *port;
static struct rte_mempool *inputs; /* apart from the port's, so that their slack can be poisoned */
static char *poisoned[INPUTS];
static size_t poisoned_count;

void wire_open(const struct port *station_port)
{
    port = station_port;
    inputs = rte_pktmbuf_pool_create("inputs", INPUTS, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, 0);
}

bool wire_is_whole(void)
{
    return rte_mempool_full(inputs) && rte_mempool_full(port->packets);
}

/* `frame` has room for any header. False unless it holds all of an IP packet. */
static bool read_packet(uint8_t *frame, size_t size, struct wire_packet *packet)
{
    const struct rte_ipv4_hdr *v4 = &((struct ipv4_packet *)frame)->ip;
    const struct rte_ipv6_hdr *v6 = &((struct ipv6_packet *)frame)->ip;
    uint16_t type = ntohs(((struct rte_ether_hdr *)frame)->ether_type);
    *packet = (struct wire_packet){0};
    packet->header = frame + RTE_ETHER_HDR_LEN;
    if (type == RTE_ETHER_TYPE_IPV4 && rte_ipv4_hdr_len(v4) >= sizeof *v4) {
        packet->key.remote = ip_from_v4(v4->src_addr);
        packet->key.local = ip_from_v4(v4->dst_addr);
        packet->protocol = v4->next_proto_id;
        packet->payload = packet->header + rte_ipv4_hdr_len(v4);
        packet->length = ntohs(v4->total_length) - (uint32_t)rte_ipv4_hdr_len(v4);
    } else if (type == RTE_ETHER_TYPE_IPV6 && ipv6_read_addresses(v6, &packet->key)) {
        uint8_t *next = packet->header + sizeof *v6;
        uint32_t skipped = v6->proto == IPPROTO_HOPOPTS ? 8U * (next[1] + 1U) : 0;
        packet->protocol = skipped ? next[0] : v6->proto;
        packet->payload = next + skipped;
        packet->length = ntohs(v6->payload_len) - skipped;
    }
    return packet->payload && (size_t)(packet->payload - frame) + packet->length <= size;
}

static uint16_t checksum_of(const struct wire_packet *packet)
{
    uint64_t sum = checksum_sum(packet->payload, packet->length);
    if (!ip_is_v4(&packet->key.local))
        sum += checksum_sum(&packet->key, 2 * sizeof packet->key.local) +
               htonl(packet->protocol + packet->length);
    else if (packet->protocol == IPPROTO_TCP)
        sum += checksum_tcp_pseudo_header(&packet->key, packet->length);
    return checksum_finish(sum);
}

static uint16_t header_checksum_of(const struct wire_packet *packet)
{
    uint32_t length = (uint32_t)(packet->payload - packet->header);
    return ip_is_v4(&packet->key.local) ? checksum_finish(checksum_sum(packet->header, length)) : 0;
}

bool wire_has_good_checksum(const struct wire_packet *packet)
{
    return checksum_of(packet) == 0;
}

static void mend_checksums(const struct wire_packet *packet)
{
    bool is_tcp = packet->protocol == IPPROTO_TCP;
    uint8_t *field = packet->payload + (is_tcp ? offsetof(struct tcp_header, checksum) : 2);
    memset(field, 0, sizeof(uint16_t));
    memcpy(field, &(uint16_t){checksum_of(packet)}, sizeof(uint16_t));
    if (!ip_is_v4(&packet->key.local))
        return;
    struct rte_ipv4_hdr *ip = (struct rte_ipv4_hdr *)packet->header;
    ip->hdr_checksum = 0;
    ip->hdr_checksum = header_checksum_of(packet);
}

void wire_send_frame(struct input bytes, bool must_mend)
{
    _Alignas(CACHE_LINE) uint8_t frame[2 * WIRE_MAX_FRAME] = {0};
    struct wire_packet packet;
    memcpy(frame, bytes.bytes, bytes.size);
    if (!rte_is_multicast_ether_addr((struct rte_ether_addr *)frame))
        memcpy(frame, &port->mac, sizeof port->mac);
    if (must_mend && read_packet(frame, bytes.size, &packet))
        mend_checksums(&packet);

    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(inputs);
    char *room = rte_pktmbuf_append(mbuf, (uint16_t)bytes.size);
    /* The fast path loads the IP header's place before it looks at the length. */
    size_t readable = MAX(bytes.size, sizeof(struct ipv4_packet) + sizeof(struct rte_vlan_hdr));
    ASAN_POISON_MEMORY_REGION(room, RTE_MBUF_DEFAULT_DATAROOM);
    ASAN_UNPOISON_MEMORY_REGION(room, readable);
    memcpy(room, frame, readable);
    poisoned[poisoned_count++] = room;
    REQUIRE(rte_ring_enqueue(station.incoming, mbuf) == 0);
}

void wire_end_burst(void)
{
    while (poisoned_count > 0)
        ASAN_UNPOISON_MEMORY_REGION(poisoned[--poisoned_count], RTE_MBUF_DEFAULT_DATAROOM);
}

void wire_send(const struct wire_packet *packet)
{
    _Alignas(CACHE_LINE) uint8_t frame[WIRE_MAX_FRAME] = {0};
    struct ipv4_packet *v4 = (struct ipv4_packet *)frame;
    struct ipv6_packet *v6 = (struct ipv6_packet *)frame;
    bool is_v4 = ip_is_v4(&packet->key.local);
    v4->ethernet.ether_type = htons(is_v4 ? RTE_ETHER_TYPE_IPV4 : RTE_ETHER_TYPE_IPV6);
    if (is_v4) {
        v4->ip.version_ihl = RTE_IPV4_VHL_DEF;
        v4->ip.total_length = htons((uint16_t)(sizeof v4->ip + packet->length));
        v4->ip.time_to_live = IPDEFTTL;
        v4->ip.next_proto_id = packet->protocol;
        v4->ip.src_addr = ip_to_v4(&packet->key.remote);
        v4->ip.dst_addr = ip_to_v4(&packet->key.local);
    } else {
        v6->ip.vtc_flow = htonl(IPV6_VERSION << 28);
        v6->ip.payload_len = htons((uint16_t)packet->length);
        v6->ip.proto = packet->protocol;
        v6->ip.hop_limits = IPDEFTTL;
        memcpy(&v6->ip.src_addr, &packet->key.remote, sizeof packet->key.remote);
        memcpy(&v6->ip.dst_addr, &packet->key.local, sizeof packet->key.local);
    }
    uint8_t *end = mempcpy(is_v4 ? v4->payload : v6->payload, packet->payload, packet->length);
    wire_send_frame((struct input){frame, (size_t)(end - frame)}, true);
}

void wire_receive_all(void (*take)(const struct wire_packet *packet),
                      void (*answer)(uint16_t port, const struct ip_address *address))
{
    for (struct rte_mbuf *mbuf; rte_ring_dequeue(station.outgoing, (void **)&mbuf) == 0;) {
        uint16_t index = rte_vlan_strip(mbuf) == 0; /* the second port is the tagged one */
        struct ipv4_packet *frame = rte_pktmbuf_mtod(mbuf, struct ipv4_packet *);
        struct wire_packet packet;
        struct ip_address asked;
        REQUIRE(mbuf->data_len >= sizeof *frame && mbuf->data_len <= WIRE_MAX_FRAME);
        if (frame->ethernet.ether_type == htons(RTE_ETHER_TYPE_ARP)) {
            asked = ip_from_v4(((const struct rte_arp_hdr *)&frame->ip)->arp_data.arp_tip);
            answer(index, &asked);
        } else {
            REQUIRE(read_packet((uint8_t *)frame, mbuf->data_len, &packet));
            REQUIRE(header_checksum_of(&packet) == 0);
            packet.key = (struct flow_key){.remote = packet.key.local, .local = packet.key.remote};
            take(&packet);
            if (packet.protocol == IPPROTO_ICMPV6 && packet.payload[0] == ND_NEIGHBOR_SOLICIT)
                answer(index,
                       memcpy(&asked, packet.payload + sizeof(struct icmp6_hdr), sizeof asked));
        }
        rte_pktmbuf_free(mbuf);
    }
}

#include <rte_ethdev.h>

#include "net/checksum.h"
#include "net/packet.h"

/* A burst passes through each step as a whole, so that the cache misses of a step overlap. */
struct burst {
    struct rte_mbuf *mbufs[NET_BURST]; /* `port` is the index among the host's ports */
    uint8_t owners[NET_BURST];
    unsigned count;
    bool handed_over;
    bool has_strays; /* packets for other workers */

    unsigned segment_count;
    struct segment segments[NET_BURST];
    struct flow_entry **buckets[NET_BURST];
    struct flow_entry *flows[NET_BURST];
    uint32_t table_changes;       /* when `flows` were found */
    unsigned kept;                /* packets that are still in `mbufs` */
    uint8_t positions[NET_BURST]; /* of each segment in `mbufs` */
};

static void hand_over(struct net *net, unsigned worker, struct rte_mbuf **mbufs, unsigned count)
{
    unsigned taken =
        rte_ring_enqueue_burst(net->host->handover[worker], (void **)mbufs, count, NULL);
    net->counters->of[COUNT_PACKETS_HANDED_OVER] += taken;
    net->counters->of[COUNT_PACKET_HANDOVER_FULL] += count - taken;
    rte_pktmbuf_free_bulk(mbufs + taken, count - taken);
}

void net_share(struct net *net, struct rte_mbuf *mbuf)
{
    rte_mbuf_refcnt_update(mbuf, (int16_t)(net->host->worker_count - 1));
    for (unsigned worker = 0; worker < net->host->worker_count; worker++)
        if (worker != net->worker)
            hand_over(net, worker, &mbuf, 1);
}

static bool drop(struct net *net, enum counter reason)
{
    net_count(net, reason);
    return false;
}

static bool is_addressed_to_us(struct net *net, const struct flow_key *key)
{
    return (net_is_own_address(net, &key->local) && ip_is_remote_unicast(&key->remote)) ||
           drop(net, COUNT_PACKET_NOT_FOR_US);
}

/* Devices also report good checksums as bad, so only "good" is believed. */
static bool device_checked(const struct rte_mbuf *mbuf, uint64_t mask, uint64_t good)
{
    return (mbuf->ol_flags & mask) == good;
}

static bool has_good_ip_checksum(const struct rte_mbuf *mbuf, const struct rte_ipv4_hdr *ip)
{
    return device_checked(mbuf, RTE_MBUF_F_RX_IP_CKSUM_MASK, RTE_MBUF_F_RX_IP_CKSUM_GOOD) ||
           checksum_finish(checksum_sum(ip, rte_ipv4_hdr_len(ip))) == 0;
}

inline bool net_has_good_checksum(const struct segment *segment)
{
    return device_checked(segment->mbuf, RTE_MBUF_F_RX_L4_CKSUM_MASK,
                          RTE_MBUF_F_RX_L4_CKSUM_GOOD) ||
           checksum_finish(checksum_tcp_pseudo_header(&segment->key, segment->length) +
                           checksum_sum(segment->header, segment->length)) == 0;
}

static ALWAYS_INLINE bool is_for_port(const struct net *net, const struct rte_mbuf *mbuf)
{
    return memcmp(rte_pktmbuf_mtod(mbuf, void *), &net->ports[mbuf->port].shared->mac,
                  RTE_ETHER_ADDR_LEN) == 0;
}

static bool is_sound_ipv4(struct net *net, const struct rte_mbuf *mbuf)
{
    const struct ipv4_packet *packet = rte_pktmbuf_mtod(mbuf, const struct ipv4_packet *);
    const struct rte_ipv4_hdr *ip = &packet->ip;
    if (UNLIKELY(!is_for_port(net, mbuf)))
        return drop(net, COUNT_PACKET_NOT_FOR_US);
    /* The frame may be longer than the packet, by padding. */
    if (UNLIKELY(mbuf->data_len < sizeof *packet || ip->version_ihl >> 4 != IPVERSION ||
                 rte_ipv4_hdr_len(ip) < sizeof *ip ||
                 ntohs(ip->total_length) < rte_ipv4_hdr_len(ip) ||
                 ntohs(ip->total_length) > mbuf->data_len - sizeof packet->ethernet))
        return drop(net, COUNT_PACKET_MALFORMED);
    if (UNLIKELY(!has_good_ip_checksum(mbuf, ip)))
        return drop(net, COUNT_PACKET_BAD_CHECKSUM);
    if (UNLIKELY(ip->fragment_offset & htons(RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK)))
        return drop(net, COUNT_PACKET_FRAGMENT);
    return true;
}

static void set_owner(const struct net *net, struct burst *burst, unsigned position, unsigned owner)
{
    burst->owners[position] = (uint8_t)owner;
    burst->has_strays |= owner != net->worker;
}

/* Adds a segment to the burst, unless its header is unsound. */
static ALWAYS_INLINE bool add_segment(const struct flow_table *flows, struct burst *burst,
                                      unsigned index, unsigned position, struct tcp_header *header,
                                      uint32_t length, const struct rte_ipv4_hdr *ip)
{
    if (UNLIKELY(length < sizeof *header ||
                 tcp_header_length(header) - sizeof *header > length - sizeof *header))
        return false;
    struct segment *segment = &burst->segments[index];
    uint32_t source = ip->src_addr;
    uint32_t destination = ip->dst_addr;
    uint32_t ports;
    memcpy(&ports, header, sizeof ports);
    burst->buckets[index] = flow_bucket_v4(flows, source, destination, ports);
    rte_prefetch0(burst->buckets[index]);
    flow_key_set_v4(&segment->key, source, destination, ports);
    segment->length = (uint16_t)length;
    segment->header = header;
    segment->mbuf = burst->mbufs[position];
    segment->port = segment->mbuf->port;
    burst->positions[index] = (uint8_t)position;
    return true;
}

static void parse_ipv4(struct net *net, struct burst *burst, unsigned position)
{
    struct rte_mbuf *mbuf = burst->mbufs[position];
    struct rte_ipv4_hdr *ip = &rte_pktmbuf_mtod(mbuf, struct ipv4_packet *)->ip;
    uint8_t *payload = (uint8_t *)ip + rte_ipv4_hdr_len(ip);
    uint32_t length = ntohs(ip->total_length) - (uint32_t)rte_ipv4_hdr_len(ip);
    struct flow_key addresses = {ip_from_v4(ip->src_addr), ip_from_v4(ip->dst_addr), 0, 0};
    if (ip->next_proto_id == IPPROTO_TCP) {
        if (add_segment(&net->flows, burst, burst->segment_count, position,
                        (struct tcp_header *)payload, length, ip))
            burst->segment_count++;
        else
            drop(net, COUNT_PACKET_MALFORMED);
    } else if (ip->next_proto_id != IPPROTO_ICMP) {
        drop(net, COUNT_PACKET_UNSUPPORTED);
    } else if (is_addressed_to_us(net, &addresses)) {
        set_owner(net, burst, position, icmp_receive(net, mbuf, &addresses, payload, length));
    }
}

static NOT_INLINE void parse_any(struct net *net, struct burst *burst, unsigned position)
{
    struct rte_mbuf *mbuf = burst->mbufs[position];
    const struct rte_ether_hdr *ethernet = rte_pktmbuf_mtod(mbuf, const struct rte_ether_hdr *);
    /* A stripped tag leaves a frame of another VLAN looking like one of ours. */
    bool is_tagged = (mbuf->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) && (mbuf->vlan_tci & 0xfff);
    if (UNLIKELY(mbuf->data_len < sizeof *ethernet)) {
        drop(net, COUNT_PACKET_MALFORMED);
    } else if (LIKELY(ethernet->ether_type == htons(RTE_ETHER_TYPE_IPV4) && !is_tagged)) {
        if (LIKELY(is_sound_ipv4(net, mbuf)))
            parse_ipv4(net, burst, position);
    } else if (ethernet->ether_type == htons(RTE_ETHER_TYPE_ARP) && !is_tagged) {
        arp_receive(net, mbuf, burst->handed_over);
    } else {
        drop(net, COUNT_PACKET_UNSUPPORTED);
    }
}

static uint64_t load_word(const uint8_t *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

/*
 * Whether this is plain TCP over IPv4 to this port, in a few wide comparisons. It passes nothing
 * that parse_any would refuse, and parse_any finds the name for whatever it does not pass.
 */
static ALWAYS_INLINE bool is_ordinary(const struct net *net, const struct rte_mbuf *mbuf,
                                      const struct ipv4_packet *packet)
{
    /* From the EtherType on: IPv4 without options, any length, not a fragment, TCP. */
    static const uint8_t start[8] = {0x08, 0x00, RTE_IPV4_VHL_DEF};
    static const uint8_t start_mask[8] = {0xff, 0xff, 0xff};
    static const uint8_t rest[8] = {[3] = IPPROTO_TCP};
    static const uint8_t rest_mask[8] = {0x3f, 0xff, 0, 0xff};
    const uint8_t *bytes = (const uint8_t *)packet;
    uint64_t unlike = ((load_word(bytes + 12) ^ load_word(start)) & load_word(start_mask)) |
                      ((load_word(bytes + 20) ^ load_word(rest)) & load_word(rest_mask)) |
                      (mbuf->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED);
    uint32_t words[sizeof packet->ip / 4];
    memcpy(words, &packet->ip, sizeof words);
    uint32_t length = ntohs(packet->ip.total_length);
    return unlike == 0 && is_for_port(net, mbuf) && length >= sizeof packet->ip &&
           length + sizeof packet->ethernet <= mbuf->data_len &&
           checksum_finish((uint64_t)words[0] + words[1] + words[2] + words[3] + words[4]) == 0;
}

static void parse(struct net *net, struct burst *burst)
{
    unsigned segments = 0;
    for (unsigned i = 0, count = burst->count; i < count; i++) {
        const struct rte_mbuf *mbuf = burst->mbufs[i];
        struct ipv4_packet *packet = rte_pktmbuf_mtod(mbuf, struct ipv4_packet *);
        if (LIKELY(is_ordinary(net, mbuf, packet) &&
                   add_segment(&net->flows, burst, segments, i,
                               (struct tcp_header *)packet->payload,
                               ntohs(packet->ip.total_length) - (uint32_t)sizeof packet->ip,
                               &packet->ip))) {
            segments++;
            continue;
        }
        burst->segment_count = segments;
        parse_any(net, burst, i);
        segments = burst->segment_count;
    }
    burst->segment_count = segments;
}

/* A segment of a known connection pays nothing for steering: finding it proves the owner. */
static void deliver(struct net *net, struct burst *burst, unsigned index)
{
    const struct segment *segment = &burst->segments[index];
    unsigned position = burst->positions[index];
    struct flow_entry *flow = burst->flows[index];
    if (UNLIKELY(burst->table_changes != net->flows.changes))
        flow = flow_find_in(burst->buckets[index], &segment->key);
    if (UNLIKELY(!flow)) {
        if (!is_addressed_to_us(net, &segment->key))
            return;
        set_owner(net, burst, position, host_flow_owner(net->host, &segment->key));
        if (burst->owners[position] != net->worker)
            return;
    } else if (flow->kind == FLOW_TRANSLATED) {
        burst->mbufs[position] = NULL;
        burst->kept--;
        net->handler.translate(net->handler.translator, flow, segment);
        return;
    }
    if (LIKELY(net_has_good_checksum(segment)))
        net->handler.segment(net->handler.owner, flow, segment);
    else
        drop(net, COUNT_PACKET_BAD_CHECKSUM);
}

/* Leaves in the burst only the packets of this worker. */
static void hand_over_strays(struct net *net, struct burst *burst)
{
    for (unsigned first = 0; first < burst->count; first++) {
        uint8_t owner = burst->owners[first];
        if (owner == net->worker)
            continue;
        struct rte_mbuf *strays[NET_BURST];
        unsigned count = 0;
        for (unsigned i = first; i < burst->count; i++) {
            if (burst->owners[i] != owner)
                continue;
            strays[count++] = burst->mbufs[i];
            burst->mbufs[i] = NULL;
            burst->owners[i] = (uint8_t)net->worker;
        }
        hand_over(net, owner, strays, count);
    }
}

static void prefetch_lines(const void *start, unsigned count)
{
    for (unsigned line = 0; line < count; line++)
        rte_prefetch0((const char *)start + (size_t)line * CACHE_LINE);
}

/* With the other line of its pair, which for a translated flow is the other side. */
static void prefetch_flow(const struct flow_entry *flow)
{
    rte_prefetch0(flow);
    rte_prefetch0((const char *)flow + ((uintptr_t)flow & CACHE_LINE ? -CACHE_LINE : CACHE_LINE));
}

/*
 * All chains are walked a step at a time. Whether a step finds its flow is as good as random, so
 * the list of those that go on is made without a branch.
 */
static void find_flows(struct net *net, struct burst *burst)
{
    uint8_t searching[NET_BURST];
    unsigned count = 0;
    for (unsigned i = 0; i < burst->segment_count; i++) {
        burst->flows[i] = *burst->buckets[i];
        searching[count] = (uint8_t)i;
        count += burst->flows[i] != NULL;
        if (burst->flows[i])
            prefetch_flow(burst->flows[i]);
    }
    while (count > 0) {
        unsigned missed = 0;
        for (unsigned n = 0; n < count; n++) {
            unsigned i = searching[n];
            searching[missed] = (uint8_t)i;
            missed += !flow_key_equal(&burst->flows[i]->key, &burst->segments[i].key);
            if (burst->flows[i]->kind == FLOW_TCP)
                prefetch_lines((const char *)burst->flows[i] + CACHE_LINE, FLOW_TCP_HOT_LINES - 1);
        }
        count = 0;
        for (unsigned n = 0; n < missed; n++) {
            struct flow_entry **flow = &burst->flows[searching[n]];
            if ((*flow = (*flow)->next)) {
                prefetch_flow(*flow);
                searching[count++] = searching[n];
            }
        }
    }
    burst->table_changes = net->flows.changes;
}

/* Returns how many segments it delivered as one, from `first` on. That may be none. */
static unsigned deliver_merged(struct net *net, struct burst *burst, unsigned first)
{
    struct flow_entry *flow = burst->flows[first];
    if (!flow || burst->table_changes != net->flows.changes || flow->kind != FLOW_TCP)
        return 0;
    unsigned end = first + 1;
    while (end < burst->segment_count && burst->flows[end] == flow)
        end++;
    unsigned count =
        end - first > 1 ? merge_segments(&net->merged, &burst->segments[first], end - first) : 0;
    if (count > 0) {
        net->handler.segment(net->handler.owner, flow, &net->merged.segment);
        net->handler.end_burst(net->handler.owner);
    }
    return count;
}

static void release_packets(struct net *net, struct burst *burst)
{
    unsigned left = 0;
    for (unsigned i = 0; i < burst->count; i++) {
        struct rte_mbuf *mbuf = burst->mbufs[i];
        if (!mbuf)
            continue;
        struct net_port *port = &net->ports[mbuf->port];
        if (port->spare_count < NET_SPARES && rte_mbuf_refcnt_read(mbuf) == 1 &&
            mbuf->nb_segs == 1 && RTE_MBUF_DIRECT(mbuf))
            port->spares[port->spare_count++] = mbuf;
        else
            burst->mbufs[left++] = mbuf;
    }
    rte_pktmbuf_free_bulk(burst->mbufs, left);
}

static void process(struct net *net, struct burst *burst)
{
    burst->kept = burst->count;
    burst->has_strays = false;
    memset(burst->owners, (int)net->worker, sizeof burst->owners);
    for (unsigned i = 0; i < burst->count; i++)
        prefetch_lines(rte_pktmbuf_mtod(burst->mbufs[i], void *), 2);
    parse(net, burst);
    find_flows(net, burst);
    for (unsigned i = 0; i < burst->segment_count;) {
        unsigned taken =
            burst->segments[i].length >= MERGE_LEAST_LENGTH ? deliver_merged(net, burst, i) : 0;
        if (taken == 0)
            deliver(net, burst, i);
        i += MAX(taken, 1);
    }
    net->handler.end_burst(net->handler.owner);
    if (burst->has_strays)
        hand_over_strays(net, burst);
    if (burst->kept > 0)
        release_packets(net, burst);
}

static unsigned receive_from_queue(struct net *net, uint16_t port, uint16_t queue)
{
    struct burst burst;
    burst.count = rte_eth_rx_burst(net->ports[port].shared->id, queue, burst.mbufs, NET_BURST);
    if (burst.count == 0)
        return 0;
    burst.handed_over = false;
    for (unsigned i = 0; i < burst.count; i++)
        burst.mbufs[i]->port = port;
    net->counters->of[COUNT_PACKETS_RECEIVED] += burst.count;
    process(net, &burst);
    return burst.count;
}

static unsigned receive_from_workers(struct net *net)
{
    struct burst burst;
    burst.count = rte_ring_dequeue_burst(net->host->handover[net->worker], (void **)burst.mbufs,
                                         NET_BURST, NULL);
    burst.handed_over = true;
    if (burst.count > 0)
        process(net, &burst);
    return burst.count;
}

unsigned net_receive(struct net *net)
{
    const struct host *host = net->host;
    unsigned largest = receive_from_workers(net);
    for (uint16_t port = 0; port < host->port_count; port++) {
        for (unsigned queue = net->ports[port].first_queue; queue < host->ports[port].queue_count;
             queue += host->worker_count) {
            unsigned count = receive_from_queue(net, port, (uint16_t)queue);
            largest = MAX(largest, count);
        }
    }
    return largest;
}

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

bool net_is_addressed_to_us(struct net *net, const struct flow_key *key)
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

void net_renew_checksum(const struct segment *segment)
{
    segment->header->checksum = 0;
    segment->header->checksum =
        checksum_finish(checksum_tcp_pseudo_header(&segment->key, segment->length) +
                        checksum_sum(segment->header, segment->length));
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

/* Adds a segment to the burst, all but its key and bucket, unless its header is unsound. */
static ALWAYS_INLINE bool add_segment(struct burst *burst, unsigned index, unsigned position,
                                      struct tcp_header *header, uint32_t length)
{
    if (UNLIKELY(length < sizeof *header ||
                 tcp_header_length(header) - sizeof *header > length - sizeof *header))
        return false;
    struct segment *segment = &burst->segments[index];
    segment->length = (uint16_t)length;
    segment->header = header;
    segment->mbuf = burst->mbufs[position];
    segment->port = segment->mbuf->port;
    burst->positions[index] = (uint8_t)position;
    return true;
}

static ALWAYS_INLINE void set_key_v4(const struct flow_table *flows, struct burst *burst,
                                     unsigned index, const struct ipv4_packet *packet)
{
    uint32_t source = packet->ip.src_addr;
    uint32_t destination = packet->ip.dst_addr;
    uint32_t ports;
    memcpy(&ports, packet->payload, sizeof ports);
    burst->buckets[index] = flow_bucket_v4(flows, source, destination, ports);
    rte_prefetch0(burst->buckets[index]);
    flow_key_set_v4(&burst->segments[index].key, source, destination, ports);
}

/* virtio hands over a segment from the same machine with its sum unfinished, and says so. */
static void finish_checksum(const struct segment *segment)
{
    if (!device_checked(segment->mbuf, RTE_MBUF_F_RX_L4_CKSUM_MASK, RTE_MBUF_F_RX_L4_CKSUM_NONE))
        return;
    net_renew_checksum(segment);
    segment->mbuf->ol_flags &= ~RTE_MBUF_F_RX_L4_CKSUM_BAD;
}

static void parse_payload(struct net *net, struct burst *burst, unsigned position,
                          const struct flow_key *addresses, uint8_t protocol, uint8_t *payload,
                          uint32_t length)
{
    unsigned index = burst->segment_count;
    struct segment *segment = &burst->segments[index];
    if (protocol == (ip_is_v4(&addresses->local) ? IPPROTO_ICMP : IPPROTO_ICMPV6)) {
        set_owner(net, burst, position,
                  icmp_receive(net, burst->mbufs[position], burst->handed_over, addresses, payload,
                               length));
    } else if (protocol != IPPROTO_TCP) {
        drop(net, COUNT_PACKET_UNSUPPORTED);
    } else if (!add_segment(burst, index, position, (struct tcp_header *)payload, length)) {
        drop(net, COUNT_PACKET_MALFORMED);
    } else {
        segment->key = *addresses;
        segment->key.remote_port = segment->header->source_port;
        segment->key.local_port = segment->header->destination_port;
        burst->buckets[index] = flow_bucket(&net->flows, &segment->key);
        rte_prefetch0(burst->buckets[index]);
        finish_checksum(segment);
        burst->segment_count++;
    }
}

static void parse_ipv4(struct net *net, struct burst *burst, unsigned position)
{
    struct rte_ipv4_hdr *ip = &rte_pktmbuf_mtod(burst->mbufs[position], struct ipv4_packet *)->ip;
    struct flow_key addresses = {ip_from_v4(ip->src_addr), ip_from_v4(ip->dst_addr), 0, 0};
    parse_payload(net, burst, position, &addresses, ip->next_proto_id,
                  (uint8_t *)ip + rte_ipv4_hdr_len(ip),
                  ntohs(ip->total_length) - (uint32_t)rte_ipv4_hdr_len(ip));
}

/* Of the extension headers it passes only that which comes before a multicast query. */
static void parse_ipv6(struct net *net, struct burst *burst, unsigned position)
{
    const struct rte_mbuf *mbuf = burst->mbufs[position];
    struct ipv6_packet *packet = rte_pktmbuf_mtod(mbuf, struct ipv6_packet *);
    struct flow_key addresses;
    if (mbuf->data_len < sizeof *packet || ntohl(packet->ip.vtc_flow) >> 28 != IPV6_VERSION ||
        ntohs(packet->ip.payload_len) > mbuf->data_len - sizeof *packet ||
        !ipv6_read_addresses(&packet->ip, &addresses)) {
        drop(net, COUNT_PACKET_MALFORMED);
        return;
    }
    uint8_t protocol = packet->ip.proto;
    uint32_t length = ntohs(packet->ip.payload_len);
    uint32_t skipped = 0;
    if (protocol == IPPROTO_HOPOPTS && length > 1 && packet->payload[0] == IPPROTO_ICMPV6) {
        protocol = IPPROTO_ICMPV6;
        skipped = MIN(length, 8U * (packet->payload[1] + 1U));
    }
    bool is_to_group =
        protocol == IPPROTO_ICMPV6 && rte_is_multicast_ether_addr(&packet->ethernet.dst_addr);
    if (!is_to_group && !is_for_port(net, mbuf))
        drop(net, COUNT_PACKET_NOT_FOR_US);
    else if (protocol == IPPROTO_FRAGMENT)
        drop(net, COUNT_PACKET_FRAGMENT);
    else
        parse_payload(net, burst, position, &addresses, protocol, packet->payload + skipped,
                      length - skipped);
}

static NOT_INLINE void parse_any(struct net *net, struct burst *burst, unsigned position)
{
    struct rte_mbuf *mbuf = burst->mbufs[position];
    /* Buffers hold the MTU, so only a frame beyond it is chained. */
    if (mbuf->nb_segs > 1 || mbuf->data_len < RTE_ETHER_HDR_LEN) {
        drop(net, mbuf->nb_segs > 1 ? COUNT_PACKET_TOO_LARGE : COUNT_PACKET_MALFORMED);
        return;
    }
    /* An untagged port takes a tag that gives only a priority. */
    if (vlan_is_tagged(mbuf) && !vlan_untag(net, mbuf)) {
        drop(net, COUNT_PACKET_OTHER_VLAN);
        return;
    }
    switch (ntohs(rte_pktmbuf_mtod(mbuf, const struct rte_ether_hdr *)->ether_type)) {
    case RTE_ETHER_TYPE_IPV4:
        if (is_sound_ipv4(net, mbuf))
            parse_ipv4(net, burst, position);
        break;
    case RTE_ETHER_TYPE_IPV6:
        parse_ipv6(net, burst, position);
        break;
    case RTE_ETHER_TYPE_ARP:
        arp_receive(net, mbuf, burst->handed_over);
        break;
    default:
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
                      (mbuf->ol_flags & (RTE_MBUF_F_RX_VLAN_STRIPPED | RTE_MBUF_F_RX_L4_CKSUM_BAD));
    uint32_t words[sizeof packet->ip / 4];
    memcpy(words, &packet->ip, sizeof words);
    uint32_t length = ntohs(packet->ip.total_length);
    return unlike == 0 && mbuf->nb_segs == 1 && is_for_port(net, mbuf) &&
           length >= sizeof packet->ip + sizeof(struct tcp_header) &&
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
                   add_segment(burst, segments, i, (struct tcp_header *)packet->payload,
                               ntohs(packet->ip.total_length) - (uint32_t)sizeof packet->ip))) {
            set_key_v4(&net->flows, burst, segments++, packet);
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
        if (!net_is_addressed_to_us(net, &segment->key))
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

/* The first packet's port keeps what it can use as spares. */
static void release_packets(struct net *net, struct burst *burst, uint16_t port)
{
    struct rte_mbuf **spares = net->ports[port].spares;
    unsigned spare_count = net->ports[port].spare_count;
    unsigned left = 0;
    for (unsigned i = 0, count = burst->count; i < count; i++) {
        struct rte_mbuf *mbuf = burst->mbufs[i];
        if (!mbuf)
            continue;
        if (LIKELY(spare_count < NET_SPARES && mbuf->port == port &&
                   rte_mbuf_refcnt_read(mbuf) == 1 && mbuf->nb_segs == 1 && RTE_MBUF_DIRECT(mbuf)))
            spares[spare_count++] = mbuf;
        else
            burst->mbufs[left++] = mbuf;
    }
    net->ports[port].spare_count = (uint16_t)spare_count;
    rte_pktmbuf_free_bulk(burst->mbufs, left);
}

static void process(struct net *net, struct burst *burst)
{
    if (burst->count == 0)
        return;
    uint16_t first_port = burst->mbufs[0]->port;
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
        release_packets(net, burst, first_port);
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
    unsigned received = burst.count;
    net->counters->of[COUNT_PACKETS_RECEIVED] += received;
    if (net->ports[port].shared->device_has_vlans)
        burst.count = vlan_sort(net, burst.mbufs, received);
    process(net, &burst);
    return received;
}

static unsigned receive_from_workers(struct net *net)
{
    struct burst burst;
    burst.count = rte_ring_dequeue_burst(net->host->handover[net->worker], (void **)burst.mbufs,
                                         NET_BURST, NULL);
    burst.handed_over = true;
    process(net, &burst);
    return burst.count;
}

unsigned net_receive(struct net *net)
{
    const struct host *host = net->host;
    unsigned largest = receive_from_workers(net);
    for (uint16_t port = 0; port < host->port_count; port++) {
        if (!host_is_first_on_device(host, port))
            continue;
        for (unsigned queue = net->ports[port].first_queue; queue < host->ports[port].queue_count;
             queue += host->worker_count) {
            unsigned count = receive_from_queue(net, port, (uint16_t)queue);
            largest = MAX(largest, count);
        }
    }
    return largest;
}

#include "net/translate.h"

#include <netinet/ip_icmp.h>

/* As translate_addresses. */
static uint64_t translate_addresses_v6(struct rte_ipv6_hdr *ip, const struct ip_address *source,
                                       const struct ip_address *destination)
{
    struct flow_key old;
    ipv6_read_addresses(ip, &old);
    uint64_t change = 0;
    for (int i = 0; i < 4; i++)
        change += (uint64_t)~old.remote.words[i] + ~old.local.words[i] + source->words[i] +
                  destination->words[i];
    memcpy(&ip->src_addr, source, sizeof *source);
    memcpy(&ip->dst_addr, destination, sizeof *destination);
    return change;
}

bool translate_ipv6(const struct segment *segment, const struct flow_key *key, uint16_t mtu)
{
    struct rte_ipv6_hdr *ip = &rte_pktmbuf_mtod(segment->mbuf, struct ipv6_packet *)->ip;
    struct tcp_header *tcp = segment->header;
    if (ip->hop_limits <= 1 || sizeof *ip + segment->length > mtu)
        return false;
    ip->hop_limits--;
    uint64_t change = translate_addresses_v6(ip, &key->local, &key->remote) +
                      translate_ports(tcp, key->local_port, key->remote_port);
    tcp->checksum = translate_checksum(tcp->checksum, change);
    return true;
}

bool translate_by_path(struct net *net, struct net_path *path, const struct flow_key *key,
                       const struct segment *segment)
{
    uint16_t mtu = net->ports[path->port].shared->mtu;
    if (flow_is_v6(key) ? translate_ipv6(segment, key, mtu)
                        : translate_ipv4(segment, key, (uint16_t)(mtu + 1))) {
        neighbour_resolve_and_send(net, path, &key->remote, segment->mbuf);
        return true;
    }
    uint8_t hops_left = flow_is_v6(key)
                            ? rte_pktmbuf_mtod(segment->mbuf, struct ipv6_packet *)->ip.hop_limits
                            : translate_ip_header(segment)->time_to_live;
    net_count(net, hops_left <= 1 ? COUNT_PACKET_TIME_EXCEEDED : COUNT_PACKET_TOO_LARGE);
    icmp_complain(net, segment, hops_left <= 1 ? COMPLAINT_TOO_OLD : COMPLAINT_TOO_LARGE, mtu);
    rte_pktmbuf_free(segment->mbuf);
    return false;
}

void translate_save(struct saved_segment *saved, const struct segment *segment)
{
    memcpy(&saved->ip, translate_ip_header(segment), ip_header_size(&segment->key.remote));
    memcpy((char *)saved + offsetof(struct saved_segment, tcp), segment->header,
           tcp_header_length(segment->header));
}

/* Each puts the saved IP header before the segment, and sets the addresses in its key. */
static void restore_ipv4(struct segment *segment, const struct rte_ipv4_hdr *saved)
{
    struct ipv4_packet *packet = rte_pktmbuf_mtod(segment->mbuf, struct ipv4_packet *);
    segment->key.remote = ip_from_v4(saved->src_addr);
    segment->key.local = ip_from_v4(saved->dst_addr);
    packet->ethernet.ether_type = htons(RTE_ETHER_TYPE_IPV4);
    packet->ip = *saved;
    packet->ip.version_ihl = RTE_IPV4_VHL_DEF;
    packet->ip.total_length = htons((uint16_t)(sizeof packet->ip + segment->length));
    packet->ip.hdr_checksum = 0;
    packet->ip.hdr_checksum = checksum_finish(checksum_sum(&packet->ip, sizeof packet->ip));
    segment->mbuf->pkt_len = segment->mbuf->data_len = (uint16_t)(sizeof *packet + segment->length);
}

static void restore_ipv6(struct segment *segment, const struct rte_ipv6_hdr *saved)
{
    ipv6_read_addresses(saved, &segment->key);
    struct rte_ipv6_hdr *ip =
        net_wrap_in_ipv6(segment->mbuf, &segment->key, IPPROTO_TCP, segment->length);
    *ip = *saved;
    ip->payload_len = htons(segment->length);
}

void translate_send_saved(struct net *net, struct net_path *path, const struct flow_key *key,
                          const struct saved_segment *saved)
{
    struct rte_mbuf *mbuf = net_allocate(net, path->port);
    if (!mbuf) {
        net_count(net, COUNT_PACKET_TRANSMIT_FULL);
        return;
    }
    struct segment segment = {.length = (uint16_t)tcp_header_length(&saved->tcp),
                              .header = net_payload_of(mbuf),
                              .mbuf = mbuf};
    memcpy(segment.header, (const char *)saved + offsetof(struct saved_segment, tcp),
           segment.length);
    if (flow_is_v6(key))
        restore_ipv6(&segment, &saved->ip.v6);
    else
        restore_ipv4(&segment, &saved->ip.v4);
    net_renew_checksum(&segment);
    translate_by_path(net, path, key, &segment);
}

void translate_error(struct net *net, struct net_path *path, const struct flow_key *key,
                     const struct segment_error *error)
{
    uint32_t length = MIN(error->length, icmp_max_error(&key->remote));
    struct rte_mbuf *mbuf = icmp_begin(net, path, error->message, length);
    if (!mbuf)
        return;
    uint8_t *message = net_payload_of(mbuf);
    struct tcp_header *tcp;
    uint64_t change;
    if (flow_is_v6(key)) {
        struct rte_ipv6_hdr *ip = (struct rte_ipv6_hdr *)(message + ICMP_MINLEN);
        tcp = (struct tcp_header *)(ip + 1);
        change = translate_addresses_v6(ip, &key->remote, &key->local);
    } else {
        struct rte_ipv4_hdr *ip = (struct rte_ipv4_hdr *)(message + ICMP_MINLEN);
        tcp = (struct tcp_header *)((uint8_t *)ip + rte_ipv4_hdr_len(ip));
        change = translate_addresses(ip, ip_to_v4(&key->remote), ip_to_v4(&key->local));
        ip->hdr_checksum = translate_checksum(ip->hdr_checksum, change);
    }
    change += translate_ports(tcp, key->remote_port, key->local_port);
    if ((uint8_t *)tcp + offsetof(struct tcp_header, urgent) <= message + length)
        tcp->checksum = translate_checksum(tcp->checksum, change);
    icmp_send(net, path, key, mbuf, length);
}

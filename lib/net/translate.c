#include "net/translate.h"

#include <netinet/ip_icmp.h>

bool translate_by_path(struct net *net, struct net_path *path, const struct flow_key *key,
                       const struct segment *segment)
{
    struct rte_ipv4_hdr *ip = translate_ip_header(segment);
    uint16_t mtu = net->ports[path->port].shared->mtu;
    if (ip->time_to_live <= 1) {
        net_count(net, COUNT_PACKET_TIME_EXCEEDED);
        icmp_complain(net, segment, ICMP_TIME_EXCEEDED, ICMP_EXC_TTL, 0);
    } else if (ntohs(ip->total_length) > mtu) {
        net_count(net, COUNT_PACKET_TOO_LARGE);
        icmp_complain(net, segment, ICMP_DEST_UNREACH, ICMP_FRAG_NEEDED, mtu);
    } else {
        translate_headers(ip, segment->header, key);
        neighbour_resolve_and_send(net, path, &key->remote, segment->mbuf);
        return true;
    }
    rte_pktmbuf_free(segment->mbuf);
    return false;
}

void translate_save(struct saved_segment *saved, const struct segment *segment)
{
    saved->ip = *translate_ip_header(segment);
    memcpy((char *)saved + offsetof(struct saved_segment, tcp), segment->header,
           tcp_header_length(segment->header));
}

void translate_renew_checksum(const struct segment *segment)
{
    segment->header->checksum = 0;
    segment->header->checksum =
        checksum_finish(checksum_tcp_pseudo_header(&segment->key, segment->length) +
                        checksum_sum(segment->header, segment->length));
}

void translate_send_saved(struct net *net, struct net_path *path, const struct flow_key *key,
                          const struct saved_segment *saved)
{
    struct rte_mbuf *mbuf = net_allocate(net, path->port);
    if (!mbuf) {
        net_count(net, COUNT_PACKET_TRANSMIT_FULL);
        return;
    }
    struct ipv4_packet *packet = rte_pktmbuf_mtod(mbuf, struct ipv4_packet *);
    struct segment segment = {
        .key = {.remote = ip_from_v4(saved->ip.src_addr), .local = ip_from_v4(saved->ip.dst_addr)},
        .length = (uint16_t)tcp_header_length(&saved->tcp),
        .header = (struct tcp_header *)packet->payload,
        .mbuf = mbuf,
    };
    packet->ethernet.ether_type = htons(RTE_ETHER_TYPE_IPV4);
    packet->ip = saved->ip;
    packet->ip.version_ihl = RTE_IPV4_VHL_DEF;
    packet->ip.total_length = htons((uint16_t)(sizeof packet->ip + segment.length));
    packet->ip.hdr_checksum = 0;
    packet->ip.hdr_checksum = checksum_finish(checksum_sum(&packet->ip, sizeof packet->ip));
    memcpy(packet->payload, (const char *)saved + offsetof(struct saved_segment, tcp),
           segment.length);
    mbuf->pkt_len = mbuf->data_len = (uint16_t)(sizeof *packet + segment.length);
    translate_renew_checksum(&segment);
    translate_by_path(net, path, key, &segment);
}

void translate_error(struct net *net, struct net_path *path, const struct flow_key *key,
                     const struct segment_error *error)
{
    uint32_t length = MIN(error->length, ICMP_MAX_ERROR);
    struct rte_mbuf *mbuf = icmp_begin(net, path, error->message, length);
    if (!mbuf)
        return;
    uint8_t *message = rte_pktmbuf_mtod(mbuf, struct ipv4_packet *)->payload;
    struct rte_ipv4_hdr *ip = (struct rte_ipv4_hdr *)(message + ICMP_MINLEN);
    struct tcp_header *tcp = (struct tcp_header *)((uint8_t *)ip + rte_ipv4_hdr_len(ip));
    uint64_t change = translate_addresses(ip, ip_to_v4(&key->remote), ip_to_v4(&key->local));
    ip->hdr_checksum = translate_checksum(ip->hdr_checksum, change);
    change += translate_ports(tcp, key->remote_port, key->local_port);
    if ((uint8_t *)tcp + offsetof(struct tcp_header, urgent) <= message + length)
        tcp->checksum = translate_checksum(tcp->checksum, change);
    icmp_send(net, path, key, mbuf, length);
}

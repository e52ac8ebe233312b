/*
 * Sends received segments on under other addresses and ports, in place. The payload is never read:
 * checksums are adjusted (RFC 1624), so a damaged segment stays damaged. The owning worker only.
 *
 * Each `key` is the one that the receiver's own segments arrive under, in the segment's family.
 */
#pragma once

#include "net/checksum.h"
#include "net/packet.h"

enum {
    TCP_MAX_HEADER = 60,
};

/* A segment's headers, kept without its packet. */
struct saved_segment {
    union {
        struct rte_ipv4_hdr v4;
        struct rte_ipv6_hdr v6;
    } ip;
    struct tcp_header tcp;
    uint8_t options[TCP_MAX_HEADER - sizeof(struct tcp_header)];
};

static inline struct rte_ipv4_hdr *translate_ip_header(const struct segment *segment)
{
    return &rte_pktmbuf_mtod(segment->mbuf, struct ipv4_packet *)->ip;
}

/* Returns what the change adds to a sum that covers the addresses. */
static inline uint64_t translate_addresses(struct rte_ipv4_hdr *ip, uint32_t source,
                                           uint32_t destination)
{
    uint64_t change = (uint64_t)~ip->src_addr + ~ip->dst_addr + source + destination;
    ip->src_addr = source;
    ip->dst_addr = destination;
    return change;
}

static inline uint32_t translate_ports(struct tcp_header *tcp, uint16_t source,
                                       uint16_t destination)
{
    uint32_t change = (tcp->source_port ^ 0xffffU) + (tcp->destination_port ^ 0xffffU);
    tcp->source_port = source;
    tcp->destination_port = destination;
    return change + source + destination;
}

static inline uint16_t translate_checksum(uint16_t checksum, uint64_t change)
{
    return checksum_finish(change + (checksum ^ 0xffffU));
}

static inline void translate_headers(struct rte_ipv4_hdr *ip, struct tcp_header *tcp,
                                     const struct flow_key *key)
{
    uint64_t change = translate_addresses(ip, ip_to_v4(&key->local), ip_to_v4(&key->remote));
    ip->time_to_live--;
    ip->hdr_checksum = translate_checksum(ip->hdr_checksum, change + htons(0xfeff));
    change += translate_ports(tcp, key->local_port, key->remote_port);
    tcp->checksum = translate_checksum(tcp->checksum, change);
}

/* Each rewrites the headers, unless the packet is too large or too old to go on. */
bool translate_ipv6(const struct segment *segment, const struct flow_key *key, uint16_t mtu);

static ALWAYS_INLINE bool translate_ipv4(const struct segment *segment, const struct flow_key *key,
                                         uint16_t too_large)
{
    struct rte_ipv4_hdr *ip = translate_ip_header(segment);
    if (UNLIKELY(ip->time_to_live <= 1 || ntohs(ip->total_length) >= too_large))
        return false;
    translate_headers(ip, segment->header, key);
    return true;
}

/* Takes the packet, unless it needs more care than this and must go to translate_by_path. */
static ALWAYS_INLINE bool translate_at_once(struct net *net, struct neighbour *neighbour,
                                            const struct flow_key *key,
                                            const struct segment *segment)
{
    if (UNLIKELY(!translate_ipv4(segment, key, neighbour->too_large_for_ipv4)) &&
        !(flow_is_v6(key) && translate_ipv6(segment, key, net->ports[neighbour->port].shared->mtu)))
        return false;
    neighbour->was_used = true;
    net_send_to(net, neighbour->port, &neighbour->mac, segment->mbuf);
    return true;
}

/*
 * Takes the packet. One that is too large or too old is answered by ICMP instead, and gives false.
 * The path learns its neighbour.
 */
bool translate_by_path(struct net *net, struct net_path *path, const struct flow_key *key,
                       const struct segment *segment);

/* Leaves out the payload and IP options. */
void translate_save(struct saved_segment *saved, const struct segment *segment);
void translate_send_saved(struct net *net, struct net_path *path, const struct flow_key *key,
                          const struct saved_segment *saved);

/* Passes an error on to the sender of the segment, quoting that as it was before translation. */
void translate_error(struct net *net, struct net_path *path, const struct flow_key *key,
                     const struct segment_error *error);

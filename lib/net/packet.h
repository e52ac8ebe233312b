/* Packet layouts, and what the files of lib/net need of each other. The owning worker only. */
#pragma once

#include <rte_ip.h>

#include "net/net.h"

enum {
    IPV6_VERSION = 6,
};

/* In network byte order. A received header may be longer, by its options. */
struct __attribute__((may_alias)) ipv4_packet {
    struct rte_ether_hdr ethernet;
    struct rte_ipv4_hdr ip;
    uint8_t payload[];
};

struct __attribute__((may_alias)) ipv6_packet {
    struct rte_ether_hdr ethernet;
    struct rte_ipv6_hdr ip;
    uint8_t payload[];
};

enum icmp_complaint {
    COMPLAINT_TOO_LARGE,
    COMPLAINT_TOO_OLD,
};

static inline uint32_t ip_header_size(const struct ip_address *address)
{
    return ip_is_v4(address) ? sizeof(struct rte_ipv4_hdr) : sizeof(struct rte_ipv6_hdr);
}

/* With no ports. False if either is an IPv4 address in disguise, which must match no flow or list.
 */
static inline bool ipv6_read_addresses(const struct rte_ipv6_hdr *ip, struct flow_key *addresses)
{
    *addresses = (struct flow_key){0};
    memcpy(&addresses->remote, &ip->src_addr, sizeof addresses->remote);
    memcpy(&addresses->local, &ip->dst_addr, sizeof addresses->local);
    return !ip_is_v4(&addresses->remote) && !ip_is_v4(&addresses->local);
}

/* Where a new packet's payload goes. The longer header of IPv6 reaches into the headroom. */
static inline void *net_payload_of(const struct rte_mbuf *mbuf)
{
    return (uint8_t *)mbuf->buf_addr + RTE_PKTMBUF_HEADROOM + sizeof(struct ipv4_packet);
}

/* receive.c: lets the other workers read a packet too. The caller keeps its own reference. */
void net_share(struct net *net, struct rte_mbuf *mbuf);
/* Counts the packet if it is not. */
bool net_is_addressed_to_us(struct net *net, const struct flow_key *addresses);

/* net.c */
bool net_is_own_address(const struct net *net, const struct ip_address *address);
bool net_answers_for(const struct net *net, uint16_t port, const struct ip_address *address);
void net_report_groups_soon(struct net *net);

/* transmit.c: NULL while the port is backed up. */
struct rte_mbuf *net_allocate(struct net *net, uint16_t port);
void net_flush(struct net *net, struct net_port *port);
/* Takes a packet that has `length` bytes of payload in place, and puts the IP header before it. */
void net_send_ip(struct net *net, struct net_path *path, const struct flow_key *addresses,
                 uint8_t protocol, struct rte_mbuf *mbuf, uint32_t length);
/* Only puts the header before it. */
struct rte_ipv6_hdr *net_wrap_in_ipv6(struct rte_mbuf *mbuf, const struct flow_key *addresses,
                                      uint8_t protocol, uint32_t length);

/* vlan.c. Untagging sets the packet's port, and gives false if no port has its VLAN. */
bool vlan_is_tagged(const struct rte_mbuf *mbuf);
bool vlan_untag(const struct net *net, struct rte_mbuf *mbuf);
/* Untags a burst, and frees what is for no port. Returns how many are left. */
unsigned vlan_sort(struct net *net, struct rte_mbuf **mbufs, unsigned count);
void vlan_tag(struct rte_mbuf **mbufs, unsigned count, uint16_t vlan);

/* discovery.c. The first takes a solicitation or advertisement whose checksum is good. */
void discovery_receive(struct net *net, struct rte_mbuf *mbuf, bool handed_over,
                       const struct flow_key *addresses, const uint8_t *bytes, uint32_t length);
void discovery_solicit(struct net *net, uint16_t port, const struct ip_address *sender,
                       const struct ip_address *target);
void discovery_announce(struct net *net, uint16_t port, const struct ip_address *own);
void discovery_report(struct net *net, uint16_t port, const struct ip_address *own);

/* arp.c */
void arp_receive(struct net *net, struct rte_mbuf *mbuf, bool handed_over);
void arp_request(struct net *net, uint16_t port, const struct ip_address *sender,
                 const struct ip_address *target);

/* icmp.c, for both families: `addresses` has no ports. Returns the worker that the packet is for.
 */
unsigned icmp_receive(struct net *net, struct rte_mbuf *mbuf, bool handed_over,
                      const struct flow_key *addresses, const uint8_t *message, uint32_t length);

/* A packet that holds a copy of `message`, or NULL. icmp_send must follow. */
struct rte_mbuf *icmp_begin(struct net *net, const struct net_path *path, const void *message,
                            uint32_t length);
void icmp_send(struct net *net, struct net_path *path, const struct flow_key *addresses,
               struct rte_mbuf *mbuf, uint32_t length);
/* Tells a segment's sender why it went no further. */
void icmp_complain(struct net *net, const struct segment *segment, enum icmp_complaint complaint,
                   uint16_t mtu);
/* The longest error message that every path to `remote` carries (RFC 1812, RFC 4443). */
uint32_t icmp_max_error(const struct ip_address *remote);

/* path.c: moves a path to the port that is best now, unless that carries less. */
void net_review_path(struct net *net, struct net_path *path, const struct ip_address *remote);

static inline void net_count(struct net *net, enum counter counter)
{
    net->counters->of[counter]++;
}

/* Takes a packet whose Ethernet header lacks only the addresses. */
static inline void net_send_to(struct net *net, uint16_t index, const struct rte_ether_addr *mac,
                               struct rte_mbuf *mbuf)
{
    struct net_port *port = &net->ports[index];
    if (UNLIKELY(port->unsent_count == NET_TRANSMIT_BACKLOG)) {
        net_count(net, COUNT_PACKET_TRANSMIT_FULL);
        rte_pktmbuf_free(mbuf);
        return;
    }
    struct rte_ether_hdr *ethernet = rte_pktmbuf_mtod(mbuf, struct rte_ether_hdr *);
    ethernet->dst_addr = *mac;
    ethernet->src_addr = port->shared->mac;
    port->unsent[port->unsent_count++] = mbuf;
    if (port->unsent_count % NET_BURST == 0)
        net_flush(net, port);
}

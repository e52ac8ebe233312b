/* Packet layouts, and what the files of lib/net need of each other. The owning worker only. */
#pragma once

#include <rte_ip.h>

#include "net/net.h"

enum {
    ICMP_MAX_ERROR = 576 - sizeof(struct rte_ipv4_hdr), /* RFC 1812 */
};

/* In network byte order. A received header may be longer, by its options. */
struct __attribute__((may_alias)) ipv4_packet {
    struct rte_ether_hdr ethernet;
    struct rte_ipv4_hdr ip;
    uint8_t payload[];
};

/* receive.c: lets the other workers read a packet too. The caller keeps its own reference. */
void net_share(struct net *net, struct rte_mbuf *mbuf);

/* net.c */
bool net_is_own_address(const struct net *net, const struct ip_address *address);
bool net_answers_arp_for(const struct net *net, uint16_t port, const struct ip_address *address);

/* transmit.c: NULL while the port is backed up. */
struct rte_mbuf *net_allocate(struct net *net, uint16_t port);
void net_flush(struct net *net, struct net_port *port);
/* Takes a packet that has `length` bytes of payload in place, and puts the IP header before it. */
void net_send_ip(struct net *net, struct net_path *path, const struct flow_key *addresses,
                 uint8_t protocol, struct rte_mbuf *mbuf, uint32_t length);

/* arp.c */
void arp_receive(struct net *net, struct rte_mbuf *mbuf, bool handed_over);
void arp_request(struct net *net, uint16_t port, const struct ip_address *sender,
                 const struct ip_address *target);

/* icmp.c: `addresses` has no ports. Returns the worker that the packet is for. */
unsigned icmp_receive(struct net *net, const struct rte_mbuf *mbuf,
                      const struct flow_key *addresses, const uint8_t *message, uint32_t length);

/* A packet that holds a copy of `message`, or NULL. icmp_send must follow. */
struct rte_mbuf *icmp_begin(struct net *net, const struct net_path *path, const void *message,
                            uint32_t length);
void icmp_send(struct net *net, struct net_path *path, const struct flow_key *addresses,
               struct rte_mbuf *mbuf, uint32_t length);
/* Tells a segment's sender why it went no further. */
void icmp_complain(struct net *net, const struct segment *segment, uint8_t type, uint8_t code,
                   uint16_t mtu);

/* path.c: the neighbour through which a port reaches `remote`. */
const struct ip_address *net_next_hop(const struct port *port, const struct ip_address *remote);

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

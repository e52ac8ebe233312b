#include <rte_arp.h>

#include "net/packet.h"

struct __attribute__((may_alias)) arp_packet {
    struct rte_ether_hdr ethernet;
    struct rte_arp_hdr arp;
};

static const struct rte_ether_addr broadcast = {{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}};

/* A request if `target_mac` is NULL, else a reply. */
static void send_arp(struct net *net, uint16_t port, const struct ip_address *sender,
                     const struct ip_address *target, const struct rte_ether_addr *target_mac)
{
    struct rte_mbuf *mbuf = net_allocate(net, port);
    if (!mbuf) {
        net_count(net, COUNT_PACKET_TRANSMIT_FULL);
        return;
    }
    *rte_pktmbuf_mtod(mbuf, struct arp_packet *) = (struct arp_packet){
        .ethernet.ether_type = htons(RTE_ETHER_TYPE_ARP),
        .arp = {.arp_hardware = htons(RTE_ARP_HRD_ETHER),
                .arp_protocol = htons(RTE_ETHER_TYPE_IPV4),
                .arp_hlen = RTE_ETHER_ADDR_LEN,
                .arp_plen = sizeof(uint32_t),
                .arp_opcode = htons(target_mac ? RTE_ARP_OP_REPLY : RTE_ARP_OP_REQUEST),
                .arp_data = {.arp_sha = net->host->ports[port].mac,
                             .arp_sip = ip_to_v4(sender),
                             .arp_tha = target_mac ? *target_mac : (struct rte_ether_addr){{0}},
                             .arp_tip = ip_to_v4(target)}}};
    mbuf->pkt_len = mbuf->data_len = sizeof(struct arp_packet);
    net_send_to(net, port, target_mac ? target_mac : &broadcast, mbuf);
}

void arp_request(struct net *net, uint16_t port, const struct ip_address *sender,
                 const struct ip_address *target)
{
    send_arp(net, port, sender, target, NULL);
}

void arp_receive(struct net *net, struct rte_mbuf *mbuf, bool handed_over)
{
    const struct arp_packet *packet = rte_pktmbuf_mtod(mbuf, const struct arp_packet *);
    if (mbuf->data_len < sizeof *packet) {
        net_count(net, COUNT_PACKET_MALFORMED);
        return;
    }
    struct rte_arp_hdr arp = packet->arp;
    struct rte_ether_addr mac = arp.arp_data.arp_sha;
    if (arp.arp_hardware != htons(RTE_ARP_HRD_ETHER) ||
        arp.arp_protocol != htons(RTE_ETHER_TYPE_IPV4) || arp.arp_hlen != RTE_ETHER_ADDR_LEN ||
        arp.arp_plen != sizeof(uint32_t) || !rte_is_valid_assigned_ether_addr(&mac)) {
        net_count(net, COUNT_PACKET_UNSUPPORTED);
        return;
    }

    uint16_t port = mbuf->port;
    struct ip_address sender = ip_from_v4(arp.arp_data.arp_sip);
    struct ip_address target = ip_from_v4(arp.arp_data.arp_tip);
    if (net_is_own_address(net, &sender))
        return;
    bool is_for_us = net_answers_for(net, port, &target);
    if (interface_is_beside(&net->host->ports[port].ip, &sender))
        neighbour_learn(net, port, &sender, &mac, is_for_us);
    if (handed_over)
        return;
    /* Before the answer, so that every worker knows the sender by the time that it dials. */
    net_share(net, mbuf);
    if (is_for_us && arp.arp_opcode == htons(RTE_ARP_OP_REQUEST))
        send_arp(net, port, &target, &sender, &mac);
}

#include <netinet/ip_icmp.h>

#include "net/checksum.h"
#include "net/packet.h"

enum {
    /* RFC 792 promises this much of the segment: the ports and the sequence number. */
    QUOTED_TCP_LENGTH = 8,
    /* A smaller figure is taken as this one, so that a forged error cannot cripple a connection. */
    SMALLEST_PATH_MTU = 576,
};

struct WIRE_LAYOUT icmp_header {
    uint8_t type;
    uint8_t code;
    uint16_t checksum;
    uint16_t unused;
    uint16_t mtu;
};

struct rte_mbuf *icmp_begin(struct net *net, const struct net_path *path, const void *message,
                            uint32_t length)
{
    struct rte_mbuf *mbuf = net_allocate(net, path->port);
    if (mbuf)
        memcpy(rte_pktmbuf_mtod(mbuf, struct ipv4_packet *)->payload, message, length);
    else
        net_count(net, COUNT_PACKET_TRANSMIT_FULL);
    return mbuf;
}

static struct icmp_header *header_of(struct rte_mbuf *mbuf)
{
    return (struct icmp_header *)rte_pktmbuf_mtod(mbuf, struct ipv4_packet *)->payload;
}

void icmp_send(struct net *net, struct net_path *path, const struct flow_key *addresses,
               struct rte_mbuf *mbuf, uint32_t length)
{
    struct icmp_header *icmp = header_of(mbuf);
    icmp->checksum = 0;
    icmp->checksum = checksum_finish(checksum_sum(icmp, length));
    net_send_ip(net, path, addresses, IPPROTO_ICMP, mbuf, length);
}

void icmp_complain(struct net *net, const struct segment *segment, uint8_t type, uint8_t code,
                   uint16_t mtu)
{
    struct icmp_header icmp = {.type = type, .code = code, .mtu = htons(mtu)};
    struct net_path path;
    struct rte_mbuf *mbuf;
    if (!net_find_path(net, &segment->key.remote, segment->port, &path) ||
        !(mbuf = icmp_begin(net, &path, &icmp, sizeof icmp)))
        return;
    const struct rte_ipv4_hdr *ip = &rte_pktmbuf_mtod(segment->mbuf, struct ipv4_packet *)->ip;
    uint32_t quoted = rte_ipv4_hdr_len(ip) + tcp_header_length(segment->header);
    memcpy(header_of(mbuf) + 1, ip, quoted);
    icmp_send(net, &path, &segment->key, mbuf, (uint32_t)sizeof icmp + quoted);
}

static void answer_ping(struct net *net, uint16_t port, const struct flow_key *addresses,
                        const uint8_t *request, uint32_t length)
{
    struct net_path path;
    if (!net_find_path(net, &addresses->remote, port, &path) || length > path.max_segment) {
        net_count(net, COUNT_PACKET_NO_PATH);
        return;
    }
    struct rte_mbuf *mbuf = icmp_begin(net, &path, request, length);
    if (!mbuf)
        return;
    header_of(mbuf)->type = ICMP_ECHOREPLY;
    icmp_send(net, &path, addresses, mbuf, length);
}

static bool parse_error(const uint8_t *message, uint32_t length, struct segment_error *error)
{
    const struct icmp_header *icmp = (const void *)message;
    const struct rte_ipv4_hdr *ip = (const void *)(icmp + 1);
    if (length < sizeof *icmp + sizeof *ip || ip->next_proto_id != IPPROTO_TCP)
        return false;
    uint32_t ip_length = rte_ipv4_hdr_len(ip);
    if (ip_length < sizeof *ip || length < sizeof *icmp + ip_length + QUOTED_TCP_LENGTH)
        return false;

    const struct tcp_header *tcp = (const void *)((const uint8_t *)ip + ip_length);
    *error = (struct segment_error){.key = {.remote = ip_from_v4(ip->dst_addr),
                                            .local = ip_from_v4(ip->src_addr),
                                            .remote_port = tcp->destination_port,
                                            .local_port = tcp->source_port},
                                    .sequence = ntohl(tcp->sequence),
                                    .length = (uint16_t)length,
                                    .message = message};
    if (icmp->type == ICMP_DEST_UNREACH && icmp->code == ICMP_FRAG_NEEDED)
        error->max_segment = (uint16_t)(MAX(ntohs(icmp->mtu), SMALLEST_PATH_MTU) - sizeof *ip);
    return true;
}

static unsigned receive_error(struct net *net, const uint8_t *message, uint32_t length)
{
    struct segment_error error;
    if (!parse_error(message, length, &error)) {
        net_count(net, COUNT_PACKET_UNSUPPORTED);
        return net->worker;
    }
    struct flow_entry *flow = flow_find(&net->flows, &error.key);
    unsigned owner = flow ? net->worker : host_flow_owner(net->host, &error.key);
    if (flow)
        net->handler.segment_error(net->handler.owner, flow, &error);
    else if (owner == net->worker)
        net_count(net, COUNT_PACKET_NO_CONNECTION);
    return owner;
}

unsigned icmp_receive(struct net *net, const struct rte_mbuf *mbuf,
                      const struct flow_key *addresses, const uint8_t *message, uint32_t length)
{
    const struct icmp_header *icmp = (const void *)message;
    if (length < sizeof *icmp)
        net_count(net, COUNT_PACKET_MALFORMED);
    else if (checksum_finish(checksum_sum(message, length)) != 0)
        net_count(net, COUNT_PACKET_BAD_CHECKSUM);
    else if (icmp->type == ICMP_ECHO)
        answer_ping(net, mbuf->port, addresses, message, length);
    else if (icmp->type == ICMP_DEST_UNREACH || icmp->type == ICMP_TIME_EXCEEDED ||
             icmp->type == ICMP_PARAMETERPROB)
        return receive_error(net, message, length);
    else
        net_count(net, COUNT_PACKET_UNSUPPORTED);
    return net->worker;
}

/* ICMP and ICMPv6, which have one layout and differ in their numbers. */
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "net/checksum.h"
#include "net/packet.h"

enum {
    /* RFC 792 promises this much of the segment: the ports and the sequence number. */
    QUOTED_TCP_LENGTH = 8,
    /* Errors from one worker: one in a millisecond, and this many at once (RFC 4443, 2.4). */
    COMPLAINT_BURST = 100,
};

struct WIRE_LAYOUT icmp_header {
    uint8_t type;
    uint8_t code;
    uint16_t checksum;
    uint32_t mtu; /* in ICMP, the low half */
};

static const struct icmp_dialect {
    uint8_t protocol;
    uint8_t echo;
    uint8_t echo_reply;
    uint8_t unreachable;
    uint8_t too_large;
    uint8_t too_large_code;
    uint8_t too_old;
    uint8_t bad_header;
    /* A smaller figure is taken as this one, so that a forged error cannot cripple a connection. */
    uint16_t smallest_mtu;
} dialects[IP_FAMILIES] = {
    [IP_V4] = {IPPROTO_ICMP, ICMP_ECHO, ICMP_ECHOREPLY, ICMP_DEST_UNREACH, ICMP_DEST_UNREACH,
               ICMP_FRAG_NEEDED, ICMP_TIME_EXCEEDED, ICMP_PARAMETERPROB, 576},
    [IP_V6] = {IPPROTO_ICMPV6, ICMP6_ECHO_REQUEST, ICMP6_ECHO_REPLY, ICMP6_DST_UNREACH,
               ICMP6_PACKET_TOO_BIG, 0, ICMP6_TIME_EXCEEDED, ICMP6_PARAM_PROB, 1280},
};

static const struct icmp_dialect *dialect_of(const struct ip_address *address)
{
    return &dialects[ip_family(address)];
}

uint32_t icmp_max_error(const struct ip_address *remote)
{
    return dialect_of(remote)->smallest_mtu - ip_header_size(remote);
}

/* Only ICMPv6 covers the addresses. Its sender may have none, so the whole of both is summed. */
static uint16_t checksum_of(const struct flow_key *addresses, const void *message, uint32_t length)
{
    uint64_t sum = checksum_sum(message, length);
    if (!ip_is_v4(&addresses->local))
        sum +=
            checksum_sum(addresses, 2 * sizeof addresses->local) + htonl(IPPROTO_ICMPV6 + length);
    return checksum_finish(sum);
}

struct rte_mbuf *icmp_begin(struct net *net, const struct net_path *path, const void *message,
                            uint32_t length)
{
    struct rte_mbuf *mbuf = net_allocate(net, path->port);
    if (mbuf)
        memcpy(net_payload_of(mbuf), message, length);
    else
        net_count(net, COUNT_PACKET_TRANSMIT_FULL);
    return mbuf;
}

void icmp_send(struct net *net, struct net_path *path, const struct flow_key *addresses,
               struct rte_mbuf *mbuf, uint32_t length)
{
    struct icmp_header *icmp = net_payload_of(mbuf);
    icmp->checksum = 0;
    icmp->checksum = checksum_of(addresses, icmp, length);
    net_send_ip(net, path, addresses, dialect_of(&addresses->remote)->protocol, mbuf, length);
}

/* Each error moves the time a millisecond on, and it may run only so far ahead of the clock. */
static bool may_complain(struct net *net)
{
    if (net->complaints_due >= net->timers->now + COMPLAINT_BURST)
        return false;
    net->complaints_due = MAX(net->complaints_due, net->timers->now) + 1;
    return true;
}

void icmp_complain(struct net *net, const struct segment *segment, enum icmp_complaint complaint,
                   uint16_t mtu)
{
    const struct icmp_dialect *dialect = dialect_of(&segment->key.remote);
    struct icmp_header icmp = {.type = dialect->too_old};
    if (complaint == COMPLAINT_TOO_LARGE)
        icmp = (struct icmp_header){dialect->too_large, dialect->too_large_code, 0, htonl(mtu)};
    struct net_path path;
    struct rte_mbuf *mbuf;
    if (!may_complain(net) || !net_find_path(net, &segment->key.remote, segment->port, &path) ||
        !(mbuf = icmp_begin(net, &path, &icmp, sizeof icmp)))
        return;
    const uint8_t *ip = rte_pktmbuf_mtod_offset(segment->mbuf, uint8_t *, RTE_ETHER_HDR_LEN);
    uint32_t quoted =
        (uint32_t)((const uint8_t *)segment->header - ip) + tcp_header_length(segment->header);
    memcpy((struct icmp_header *)net_payload_of(mbuf) + 1, ip, quoted);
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
    ((struct icmp_header *)net_payload_of(mbuf))->type = dialect_of(&addresses->local)->echo_reply;
    icmp_send(net, &path, addresses, mbuf, length);
}

/* Each gives the length of the quoted IP header, or zero unless it is of a segment. */
static uint32_t read_quoted_ipv4(const void *quote, struct flow_key *sent)
{
    const struct rte_ipv4_hdr *ip = quote;
    *sent =
        (struct flow_key){.remote = ip_from_v4(ip->dst_addr), .local = ip_from_v4(ip->src_addr)};
    bool is_sound = ip->next_proto_id == IPPROTO_TCP && rte_ipv4_hdr_len(ip) >= sizeof *ip;
    return is_sound ? rte_ipv4_hdr_len(ip) : 0;
}

static uint32_t read_quoted_ipv6(const void *quote, struct flow_key *sent)
{
    const struct rte_ipv6_hdr *ip = quote;
    struct flow_key seen;
    bool is_sound = ipv6_read_addresses(ip, &seen) && ip->proto == IPPROTO_TCP;
    *sent = (struct flow_key){.remote = seen.local, .local = seen.remote};
    return is_sound ? sizeof *ip : 0;
}

static bool parse_error(const struct ip_address *own, const uint8_t *message, uint32_t length,
                        struct segment_error *error)
{
    const struct icmp_dialect *dialect = dialect_of(own);
    const struct icmp_header *icmp = (const void *)message;
    bool is_v4 = ip_is_v4(own);
    if (length < sizeof *icmp + ip_header_size(own))
        return false;
    *error = (struct segment_error){.length = (uint16_t)length, .message = message};
    uint32_t ip_length = (is_v4 ? read_quoted_ipv4 : read_quoted_ipv6)(icmp + 1, &error->key);
    if (ip_length == 0 || length < sizeof *icmp + ip_length + QUOTED_TCP_LENGTH)
        return false;

    const struct tcp_header *tcp = (const void *)(message + sizeof *icmp + ip_length);
    error->key.remote_port = tcp->destination_port;
    error->key.local_port = tcp->source_port;
    error->sequence = ntohl(tcp->sequence);
    if (icmp->type == dialect->too_large && (!is_v4 || icmp->code == dialect->too_large_code)) {
        uint32_t mtu = is_v4 ? ntohl(icmp->mtu) & UINT16_MAX : MIN(ntohl(icmp->mtu), UINT16_MAX);
        error->max_segment = (uint16_t)(MAX(mtu, dialect->smallest_mtu) - ip_header_size(own));
    }
    return true;
}

static unsigned receive_error(struct net *net, const struct flow_key *addresses,
                              const uint8_t *message, uint32_t length)
{
    struct segment_error error;
    if (!parse_error(&addresses->local, message, length, &error)) {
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

unsigned icmp_receive(struct net *net, struct rte_mbuf *mbuf, bool handed_over,
                      const struct flow_key *addresses, const uint8_t *message, uint32_t length)
{
    if (length < sizeof(struct icmp_header)) {
        net_count(net, COUNT_PACKET_MALFORMED);
        return net->worker;
    }
    const struct icmp_dialect *dialect = dialect_of(&addresses->local);
    bool is_v6 = dialect->protocol == IPPROTO_ICMPV6;
    uint8_t type = message[0];
    if (checksum_of(addresses, message, length) != 0)
        net_count(net, COUNT_PACKET_BAD_CHECKSUM);
    else if (is_v6 && (type == ND_NEIGHBOR_SOLICIT || type == ND_NEIGHBOR_ADVERT))
        discovery_receive(net, mbuf, handed_over, addresses, message, length);
    else if (is_v6 && type == MLD_LISTENER_QUERY)
        net_report_groups_soon(net);
    else if (!net_is_addressed_to_us(net, addresses))
        return net->worker;
    else if (type == dialect->echo)
        answer_ping(net, mbuf->port, addresses, message, length);
    else if (type == dialect->unreachable || type == dialect->too_large ||
             type == dialect->too_old || type == dialect->bad_header)
        return receive_error(net, addresses, message, length);
    else
        net_count(net, COUNT_PACKET_UNSUPPORTED);
    return net->worker;
}

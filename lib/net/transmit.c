#include <rte_ethdev.h>

#include "net/checksum.h"
#include "net/packet.h"

enum {
    TIME_TO_LIVE = 64,
    /* Covers all headers of a segment that has no option but timestamps, in either family. */
    DATA_HEADERS_ROOM = 96,
    /* A device that takes nothing for this long has no partner, whatever it says of its link. */
    STALL_MS = 1000,
};

static bool has_queue(const struct net_port *port)
{
    return port->first_queue < port->shared->queue_count;
}

void net_flush(struct net *net, struct net_port *port)
{
    const struct port *shared = port->shared;
    unsigned sent = 0;
    /* Some drivers take only a few dozen packets in one call. */
    for (unsigned taken = 1; taken > 0 && sent < port->unsent_count; sent += taken) {
        struct rte_mbuf **next = port->unsent + sent;
        uint16_t count = (uint16_t)MIN(port->unsent_count - sent, NET_BURST);
        if (!has_queue(port)) {
            taken = rte_ring_enqueue_burst(shared->shared_transmit, (void **)next, count, NULL);
            continue;
        }
        if (shared->vlan != 0)
            vlan_tag(next, count, shared->vlan);
        taken = rte_eth_tx_burst(shared->id, port->first_queue, next, count);
    }
    if (has_queue(port))
        net->counters->of[COUNT_PACKETS_SENT] += sent;
    if (sent > 0)
        port->moved_at = net->timers->now;
    port->unsent_count = (uint16_t)(port->unsent_count - sent);
    memmove(port->unsent, port->unsent + sent, port->unsent_count * sizeof(struct rte_mbuf *));
}

/* A NIC without a link stops taking packets. Kept, they would hold up the work for other ports. */
static void give_up_if_stalled(struct net *net, struct net_port *port)
{
    if (!port->is_down && net->timers->now - port->moved_at < STALL_MS)
        return;
    net->counters->of[COUNT_PACKET_LINK_DOWN] += port->unsent_count;
    rte_pktmbuf_free_bulk(port->unsent, port->unsent_count);
    port->unsent_count = 0;
}

bool net_transmit(struct net *net)
{
    bool was_busy = false;
    for (unsigned index = 0; index < net->host->port_count; index++) {
        struct net_port *port = &net->ports[index];
        if (port->first_queue == 0 && port->shared->queue_count < net->host->worker_count)
            port->unsent_count += (uint16_t)rte_ring_dequeue_burst(
                port->shared->shared_transmit, (void **)port->unsent + port->unsent_count,
                NET_TRANSMIT_BACKLOG - port->unsent_count, NULL);
        if (port->spare_count > 0)
            rte_pktmbuf_free_bulk(port->spares, port->spare_count);
        port->spare_count = 0;
        uint16_t unsent = port->unsent_count;
        if (unsent > 0)
            net_flush(net, port);
        else if (port->shared->driver.speaks_lacp && port->first_queue == 0)
            rte_eth_tx_burst(port->shared->id, 0, port->unsent, 0); /* sends the bond's own */
        was_busy |= port->unsent_count < unsent;
        if (unsent <= NET_TRANSMIT_BACKLOG / 2)
            port->moved_at = net->timers->now;
        if (UNLIKELY(port->unsent_count > 0))
            give_up_if_stalled(net, port);
    }
    return was_busy;
}

inline struct rte_mbuf *net_allocate(struct net *net, uint16_t port)
{
    struct net_port *own = &net->ports[port];
    if (UNLIKELY(own->unsent_count == NET_TRANSMIT_BACKLOG))
        return NULL;
    if (UNLIKELY(own->spare_count == 0))
        return rte_pktmbuf_alloc(own->shared->packets);
    struct rte_mbuf *mbuf = own->spares[--own->spare_count];
    rte_pktmbuf_reset(mbuf);
    return mbuf;
}

struct rte_ipv6_hdr *net_wrap_in_ipv6(struct rte_mbuf *mbuf, const struct flow_key *addresses,
                                      uint8_t protocol, uint32_t length)
{
    mbuf->data_off =
        RTE_PKTMBUF_HEADROOM - (sizeof(struct ipv6_packet) - sizeof(struct ipv4_packet));
    mbuf->pkt_len = mbuf->data_len = (uint16_t)(sizeof(struct ipv6_packet) + length);
    struct ipv6_packet *packet = rte_pktmbuf_mtod(mbuf, struct ipv6_packet *);
    packet->ethernet.ether_type = htons(RTE_ETHER_TYPE_IPV6);
    packet->ip.vtc_flow = htonl(IPV6_VERSION << 28);
    packet->ip.payload_len = htons((uint16_t)length);
    packet->ip.proto = protocol;
    packet->ip.hop_limits = TIME_TO_LIVE;
    memcpy(&packet->ip.src_addr, &addresses->local, sizeof addresses->local);
    memcpy(&packet->ip.dst_addr, &addresses->remote, sizeof addresses->remote);
    return &packet->ip;
}

static ALWAYS_INLINE void wrap_in_ipv4(struct rte_mbuf *mbuf, const struct flow_key *addresses,
                                       uint8_t protocol, uint32_t length)
{
    struct ipv4_packet *packet = rte_pktmbuf_mtod(mbuf, struct ipv4_packet *);
    uint16_t total_length = htons((uint16_t)(sizeof packet->ip + length));
    uint32_t source = ip_to_v4(&addresses->local);
    uint32_t destination = ip_to_v4(&addresses->remote);
    /* Summed from the values, since reading back what was just stored would stall. */
    uint16_t checksum = checksum_finish((uint64_t)source + destination + total_length +
                                        htons(RTE_IPV4_VHL_DEF << 8) + htons(RTE_IPV4_HDR_DF_FLAG) +
                                        htons((uint16_t)(TIME_TO_LIVE << 8 | protocol)));
    packet->ethernet.ether_type = htons(RTE_ETHER_TYPE_IPV4);
    packet->ip = (struct rte_ipv4_hdr){.version_ihl = RTE_IPV4_VHL_DEF,
                                       .total_length = total_length,
                                       .fragment_offset = htons(RTE_IPV4_HDR_DF_FLAG),
                                       .time_to_live = TIME_TO_LIVE,
                                       .next_proto_id = protocol,
                                       .hdr_checksum = checksum,
                                       .src_addr = source,
                                       .dst_addr = destination};
    mbuf->pkt_len = mbuf->data_len = (uint16_t)(sizeof *packet + length);
}

static ALWAYS_INLINE void write_ip_header(const struct flow_key *addresses, uint8_t protocol,
                                          struct rte_mbuf *mbuf, uint32_t length)
{
    if (UNLIKELY(flow_is_v6(addresses)))
        net_wrap_in_ipv6(mbuf, addresses, protocol, length);
    else
        wrap_in_ipv4(mbuf, addresses, protocol, length);
}

static ALWAYS_INLINE void send_by_path(struct net *net, struct net_path *path,
                                       const struct ip_address *remote, struct rte_mbuf *mbuf)
{
    struct neighbour *neighbour = path->neighbour;
    if (LIKELY(neighbour && neighbour->generation == path->generation && neighbour->is_known)) {
        neighbour->was_used = true;
        net_send_to(net, path->port, &neighbour->mac, mbuf);
    } else {
        neighbour_resolve_and_send(net, path, remote, mbuf);
    }
}

void net_send_ip(struct net *net, struct net_path *path, const struct flow_key *addresses,
                 uint8_t protocol, struct rte_mbuf *mbuf, uint32_t length)
{
    write_ip_header(addresses, protocol, mbuf, length);
    send_by_path(net, path, &addresses->remote, mbuf);
}

struct tcp_header *net_begin_segment(struct net *net, const struct net_path *path)
{
    net->begun = net_allocate(net, path->port);
    return LIKELY(net->begun) ? net_payload_of(net->begun) : NULL;
}

/* Completes the begun segment's headers, and returns their sum for finish_segment. */
static ALWAYS_INLINE uint64_t address_segment(struct net *net, const struct flow_key *key,
                                              uint32_t length)
{
    struct rte_mbuf *mbuf = net->begun;
    struct tcp_header *header = net_payload_of(mbuf);
    header->source_port = key->local_port;
    header->destination_port = key->remote_port;
    header->checksum = 0;
    write_ip_header(key, IPPROTO_TCP, mbuf, length);
    return checksum_tcp_pseudo_header(key, length) +
           checksum_header(header, tcp_header_length(header));
}

static ALWAYS_INLINE void finish_segment(struct net *net, struct net_path *path,
                                         const struct flow_key *key, struct rte_mbuf *mbuf,
                                         uint64_t sum)
{
    ((struct tcp_header *)net_payload_of(mbuf))->checksum = checksum_finish(sum);
    send_by_path(net, path, &key->remote, mbuf);
}

void net_send_segment(struct net *net, struct net_path *path, const struct flow_key *key,
                      uint32_t length)
{
    const struct tcp_header *header = net_payload_of(net->begun);
    uint32_t skipped = tcp_header_length(header);
    uint64_t sum = address_segment(net, key, length);
    if (length > skipped)
        sum += checksum_sum((const uint8_t *)header + skipped, length - skipped);
    finish_segment(net, path, key, net->begun, sum);
}

/* NULL unless the port has room for the model too. */
static ALWAYS_INLINE struct rte_mbuf *copy_headers(struct net *net, uint16_t port,
                                                   const struct rte_mbuf *model)
{
    if (UNLIKELY(net->ports[port].unsent_count + 1 >= NET_TRANSMIT_BACKLOG))
        return NULL;
    struct rte_mbuf *mbuf = net_allocate(net, port);
    if (UNLIKELY(!mbuf))
        return NULL;
    mbuf->data_off = model->data_off;
    mbuf->pkt_len = mbuf->data_len = model->data_len;
    memcpy(rte_pktmbuf_mtod(mbuf, void *), rte_pktmbuf_mtod(model, void *), DATA_HEADERS_ROOM);
    return mbuf;
}

static ALWAYS_INLINE uint64_t copy_payload(uint8_t *payload, struct byte_queue *queue,
                                           uint32_t offset, uint32_t length)
{
    uint64_t sum = 0;
    for (uint32_t done = 0, piece; done < length; done += piece) {
        const uint8_t *bytes = byte_queue_piece(queue, offset + done, &piece);
        piece = MIN(piece, length - done);
        sum += checksum_at_offset(checksum_copy(payload + done, bytes, piece), done);
    }
    return sum;
}

/* The begun packet is the model for the others, and so goes last. */
uint32_t net_send_queued(struct net *net, struct net_path *path, const struct flow_key *key,
                         struct queued_segments segments)
{
    struct rte_mbuf *model = net->begun;
    const struct tcp_header *first = net_payload_of(model);
    uint32_t header_length = tcp_header_length(first);
    uint32_t sequence = ntohl(first->sequence);
    uint64_t common_sum =
        address_segment(net, key, header_length + segments.length) + ~first->sequence;
    for (uint32_t sent = 1, done = 0;; sent++, done += segments.length) {
        struct rte_mbuf *copy = sent < segments.count ? copy_headers(net, path->port, model) : NULL;
        struct rte_mbuf *mbuf = copy ? copy : model;
        struct tcp_header *header = net_payload_of(mbuf);
        header->sequence = htonl(sequence + done);
        uint64_t sum = copy_payload((uint8_t *)header + header_length, segments.queue,
                                    segments.offset + done, segments.length);
        finish_segment(net, path, key, mbuf, sum + common_sum + htonl(sequence + done));
        if (!copy)
            return sent;
    }
}

void net_send_reset(struct net *net, uint16_t preferred_port, const struct flow_key *key,
                    uint32_t sequence, uint32_t acknowledgement, uint8_t flags)
{
    struct net_path path;
    if (!net_find_path(net, &key->remote, preferred_port, &path)) {
        net_count(net, COUNT_PACKET_NO_PATH);
        return;
    }
    struct tcp_header *header = net_begin_segment(net, &path);
    if (!header) {
        net_count(net, COUNT_PACKET_TRANSMIT_FULL);
        return;
    }
    *header = (struct tcp_header){.sequence = htonl(sequence),
                                  .acknowledgement = flags & TCP_ACK ? htonl(acknowledgement) : 0,
                                  .data_offset = sizeof *header / 4 << 4,
                                  .flags = flags | TCP_RST};
    net_count(net, COUNT_TCP_RESETS_SENT);
    net_send_segment(net, &path, key, sizeof *header);
}

void net_answer_with_reset(struct net *net, const struct segment *segment)
{
    const struct tcp_header *in = segment->header;
    if (in->flags & TCP_RST)
        return;
    uint32_t end = ntohl(in->sequence) + segment->length - tcp_header_length(in) +
                   !!(in->flags & TCP_SYN) + !!(in->flags & TCP_FIN);
    if (in->flags & TCP_ACK)
        net_send_reset(net, segment->port, &segment->key, ntohl(in->acknowledgement), 0, 0);
    else
        net_send_reset(net, segment->port, &segment->key, 0, end, TCP_ACK);
}

bool net_is_backed_up(const struct net *net)
{
    for (unsigned port = 0; port < net->host->port_count; port++)
        if (net->ports[port].unsent_count > NET_TRANSMIT_BACKLOG / 2)
            return true;
    return false;
}

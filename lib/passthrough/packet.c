/*
 * A packet of a flow. The ends judge their own segments, so nearly all are passed on; but only
 * what lies in the other end's window changes what Shunt believes about the flow.
 */
#include "passthrough/internal.h"

enum {
    CONTROL_FLAGS = TCP_FIN | TCP_SYN | TCP_RST | TCP_ACK,
};

static inline uint32_t payload_length(const struct segment *segment)
{
    return segment->length - tcp_header_length(segment->header);
}

static inline void count_passed(struct passthrough *pass, uint32_t length)
{
    pass->counts[COUNT_FLOW_PACKETS]++;
    pass->counts[COUNT_FLOW_BYTES] += length;
}

static NOT_INLINE void forward(struct passthrough *pass, struct side *to,
                               const struct segment *segment)
{
    struct net_path path;
    if (!flow_find_path(pass, to, &path)) {
        pass->counts[COUNT_PACKET_NO_PATH]++;
        rte_pktmbuf_free(segment->mbuf);
        return;
    }
    uint32_t length = payload_length(segment);
    if (!translate_by_path(pass->with.net, &path, &to->entry.key, segment))
        return;
    to->neighbour = path.generation;
    count_passed(pass, length);
}

/* Takes a segment with an ACK, of `length` in sequence numbers. Returns whether any were new. */
static ALWAYS_INLINE bool follow(struct passthrough *pass, struct side *from, const struct side *to,
                                 const struct tcp_header *header, uint32_t length)
{
    uint32_t acknowledgement = ntohl(header->acknowledgement);
    if (LIKELY(seq_is_within(acknowledgement, from->acked, to->sent))) {
        from->acked = acknowledgement;
        from->edge = seq_max(
            from->edge, acknowledgement + ((uint32_t)ntohs(header->window) << from->window_scale));
    }
    uint32_t sequence = ntohl(header->sequence);
    uint32_t end = sequence + length;
    if (!seq_before(from->sent, end) || UNLIKELY(seq_before(to->edge, sequence)))
        return false;
    if (UNLIKELY(end < from->sent))
        flow_record(pass, side_flow(from))->wraps[side_index(from)]++;
    from->sent = end;
    return true;
}

/* A FIN ends nothing by itself: the flow is closed once each end has acknowledged the other's. */
static void follow_closing(struct passthrough *pass, struct side *from,
                           const struct segment *segment)
{
    struct flow *flow = side_flow(from);
    struct flow_record *record = flow_record(pass, flow);
    const struct side *to = side_peer(from);
    bool has_fin = segment->header->flags & TCP_FIN;
    uint32_t length = payload_length(segment) + has_fin;
    bool is_new = follow(pass, from, to, segment->header, length);
    bool is_last = ntohl(segment->header->sequence) + length == from->sent;
    if (has_fin && is_last && !record->has_fin[!side_index(from)])
        record->first_closer = (uint8_t)side_index(from);
    if (is_new || (has_fin && is_last))
        record->has_fin[side_index(from)] = has_fin;
    pass->counts[COUNT_FLOW_OFF_WINDOW] += has_fin && !is_last;

    if (record->has_fin[CLIENT] && record->has_fin[SERVER] && from->acked == to->sent &&
        to->acked == from->sent)
        flow_end(pass, flow, COUNT_FLOW_END_CLOSED);
    else
        flow_set_state(flow, record->has_fin[CLIENT] || record->has_fin[SERVER] ? FLOW_CLOSING
                                                                                : FLOW_OPEN);
}

/* The other end expects a number between what it acknowledged and what was sent. */
static void follow_reset(struct passthrough *pass, struct side *from, const struct segment *segment)
{
    struct flow *flow = side_flow(from);
    uint32_t first = side_peer(from)->acked;
    if (flow_record(pass, flow)->has_fin[side_index(from)] && first == from->sent)
        first--; /* some stacks reset at their FIN's own number */
    if (!seq_is_within(ntohl(segment->header->sequence), first, from->sent))
        pass->counts[COUNT_FLOW_OFF_WINDOW]++;
    else
        flow_end(pass, flow,
                 side_index(from) == CLIENT ? COUNT_FLOW_END_CLIENT_RESET
                                            : COUNT_FLOW_END_SERVER_RESET);
}

/* Returns whether to pass the segment on. */
static bool take_after_end(struct passthrough *pass, struct side *from,
                           const struct segment *segment)
{
    struct flow *flow = side_flow(from);
    if ((segment->header->flags & CONTROL_FLAGS) == TCP_SYN && side_index(from) == CLIENT) {
        flow_unlist(pass, flow, CLIENT);
        passthrough_accept(pass, segment);
        return false;
    }
    if (flow_state(flow) == FLOW_CLOSED && flow_record(pass, flow)->is_listed[CLIENT])
        return true;
    pass->counts[COUNT_FLOW_UNKNOWN]++;
    net_answer_with_reset(pass->with.net, segment);
    return false;
}

/* Returns whether to pass the segment on. */
static bool take_unusual(struct passthrough *pass, struct side *from, const struct segment *segment)
{
    struct flow *flow = side_flow(from);
    uint8_t flags = segment->header->flags;
    if (flags & (TCP_SYN | TCP_RST) && !net_has_good_checksum(segment)) {
        pass->counts[COUNT_PACKET_BAD_CHECKSUM]++;
        return false;
    }
    if (!flow_is_live(flow))
        return take_after_end(pass, from, segment);
    if (flow_state(flow) < FLOW_OPEN && !dial_take(flow_record(pass, flow)->dial, from, segment))
        return false;

    /* A SYN within a flow draws a challenge, and from a client that has restarted, a reset. */
    if (flags & TCP_SYN) {
        dial_clamp_mss(pass, flow, segment->header);
        net_renew_checksum(segment);
    } else if (flags & TCP_RST) {
        follow_reset(pass, from, segment);
    } else if (flags & TCP_ACK && flow_state(flow) >= FLOW_OPEN) {
        follow_closing(pass, from, segment);
    } else if (flags & TCP_ACK) {
        follow(pass, from, side_peer(from), segment->header, payload_length(segment));
    }
    return true;
}

static NOT_INLINE void translate_unusual(struct passthrough *pass, struct side *from,
                                         const struct segment *segment)
{
    if (take_unusual(pass, from, segment))
        forward(pass, side_peer(from), segment);
    else
        rte_pktmbuf_free(segment->mbuf);
}

void passthrough_translate(void *translator, struct flow_entry *entry,
                           const struct segment *segment)
{
    struct passthrough *pass = translator;
    struct side *from = (struct side *)entry;
    struct side *to = side_peer(from);
    from->was_heard = true;
    if (UNLIKELY(from->state != FLOW_OPEN || (segment->header->flags & CONTROL_FLAGS) != TCP_ACK)) {
        translate_unusual(pass, from, segment);
        return;
    }
    struct net *net = pass->with.net;
    uint32_t length = payload_length(segment);
    bool is_new = follow(pass, from, to, segment->header, length);
    struct neighbour *neighbour = neighbour_recall(&net->neighbours, to->neighbour);
    /* Data that comes again may have gone to a MAC address that its receiver has left. */
    if (!is_new && length > 0 && neighbour && UNLIKELY(!neighbour->is_doubted))
        neighbour_doubt(neighbour);
    if (LIKELY(neighbour && translate_at_once(net, neighbour, &to->entry.key, segment)))
        count_passed(pass, length);
    else
        forward(pass, to, segment);
}

/* `entry` is the side that the quoted segment was on its way to. */
void passthrough_translate_error(struct passthrough *pass, struct flow_entry *entry,
                                 const struct segment_error *error)
{
    struct side *receiver = (struct side *)entry;
    struct side *sender = side_peer(receiver);
    struct flow *flow = side_flow(receiver);
    struct net_path path;
    if (!flow_is_live(flow) || flow_state(flow) == FLOW_HELD) {
        pass->counts[COUNT_PACKET_NO_CONNECTION]++;
    } else if (!seq_is_within(error->sequence, receiver->acked - 1, sender->sent)) {
        pass->counts[COUNT_PACKET_OUT_OF_WINDOW]++;
    } else if (flow_state(flow) == FLOW_DIALLING) {
        if (side_index(receiver) == SERVER)
            dial_fail(flow_record(pass, flow)->dial, "the next hop is unreachable");
    } else if (flow_find_path(pass, sender, &path)) {
        pass->counts[COUNT_FLOW_ICMP_ERRORS]++;
        translate_error(pass->with.net, &path, &sender->entry.key, error);
    }
}

bool passthrough_accept(struct passthrough *pass, const struct segment *segment)
{
    struct ip_endpoint address = flow_local(&segment->key);
    const struct config_listener *listener = config_find_listener(pass->config, &address);
    if (!listener)
        return false;
    bool is_syn = (segment->header->flags & CONTROL_FLAGS) == TCP_SYN;
    if (ip_prefix_list_contains(&listener->allow, &segment->key.remote)) {
        if (!is_syn) {
            pass->counts[COUNT_FLOW_UNKNOWN]++;
            net_answer_with_reset(pass->with.net, segment);
        } else if (!pass->is_stopping) { /* else the client's next SYN may find a new daemon */
            dial_begin(pass, segment);
        }
    } else if (is_syn) {
        pass->counts[COUNT_FLOW_NOT_ALLOWED]++;
        LOG_LIMITED(&pass->refusal_log, pass_now(pass), LOG_LEVEL_WARNING,
                    "listener %s refused %s, which is not in its allow list",
                    ip_endpoint_format(&address).text, ip_format(&segment->key.remote).text);
        net_answer_with_reset(pass->with.net, segment);
    } else {
        pass->counts[COUNT_PACKET_NO_CONNECTION]++;
    }
    return true;
}

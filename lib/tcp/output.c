#include "tcp/internal.h"

/* Returns the header's length. */
static ALWAYS_INLINE uint32_t write_header(struct tcp_header *header, const struct tcp_fields *out)
{
    uint32_t length =
        (uint32_t)sizeof *header + tcp_options_write((uint8_t *)(header + 1), &out->options);
    header->sequence = htonl(out->seq);
    header->acknowledgement = htonl(out->ack);
    header->data_offset = (uint8_t)(length / 4 << 4);
    header->flags = out->flags;
    header->window = htons(out->window);
    header->urgent = 0;
    return length;
}

void tcp_reply(struct tcp_stack *stack, const struct segment *segment, const struct tcp_fields *out)
{
    struct net *net = stack->with.net;
    struct net_path path;
    if (!net_find_path(net, &segment->key.remote, segment->port, &path))
        return;
    struct tcp_header *header = net_begin_segment(net, &path);
    if (header)
        net_send_segment(net, &path, &segment->key, write_header(header, out));
}

void tcp_reply_reset(struct tcp_stack *stack, const struct segment *segment,
                     const struct tcp_fields *in)
{
    if (in->flags & TCP_RST)
        return;
    struct tcp_fields out = {.seq = in->ack, .flags = TCP_RST};
    if (!(in->flags & TCP_ACK))
        out = (struct tcp_fields){.ack = in->seq + in->length + !!(in->flags & TCP_SYN) +
                                         !!(in->flags & TCP_FIN),
                                  .flags = TCP_RST | TCP_ACK};
    tcp_count(stack, COUNT_TCP_RESETS_SENT);
    tcp_reply(stack, segment, &out);
}

uint32_t tcp_window_wanted(const struct tcp_conn *conn)
{
    uint32_t window = conn->stack->receive_window;
    window -= MIN(window, conn->withheld);
    return MIN(window >> conn->rcv_scale, UINT16_MAX) << conn->rcv_scale;
}

/* The right edge never moves left, nor right by less than a segment (RFC 9293, 3.8.6.2.2). */
static uint16_t offer_window(struct tcp_conn *conn)
{
    uint32_t wanted = tcp_window_wanted(conn);
    if (wanted >= tcp_offered(conn) + (tcp_offered(conn) < conn->mss ? conn->mss : 0))
        conn->rcv_edge = conn->rcv_nxt + wanted;
    return (uint16_t)(tcp_offered(conn) >> conn->rcv_scale);
}

static COLD void add_syn_fields(const struct tcp_conn *conn, struct tcp_fields *out)
{
    out->window = (uint16_t)MIN(conn->stack->receive_window, UINT16_MAX);
    out->options.mss = (uint16_t)(conn->path.max_segment - sizeof(struct tcp_header));
    out->options.has_scale = conn->has_scaling;
    out->options.scale = TCP_WINDOW_SCALE;
    out->options.permits_sack = conn->has_sack;
}

/*
 * Sends up to `count` segments in a row, and returns how many. Only empty segments carry SACK
 * blocks, so that a full one always holds `mss` bytes.
 */
static ALWAYS_INLINE uint32_t send_segments(struct tcp_conn *conn, uint32_t seq, uint32_t length,
                                            uint8_t flags, uint32_t count)
{
    struct net *net = conn->stack->with.net;
    struct tcp_header *header = net_begin_segment(net, &conn->path);
    if (UNLIKELY(!header))
        return 0;

    struct tcp_fields out;
    memset(&out.options, 0, offsetof(struct tcp_options, sacks));
    out.seq = seq;
    out.ack = conn->rcv_nxt;
    out.flags = flags;
    out.options.has_timestamps = conn->has_timestamps;
    out.options.ts_value = (uint32_t)tcp_now(conn) + conn->ts_offset;
    out.options.ts_echo = conn->ts_recent;
    if (UNLIKELY(flags & TCP_SYN))
        add_syn_fields(conn, &out);
    else
        out.window = offer_window(conn);
    if (UNLIKELY(conn->reassembly) && conn->has_sack && length == 0)
        tcp_reassembly_describe(conn, &out.options);

    uint32_t header_length = write_header(header, &out);
    conn->rcv_acked = conn->rcv_nxt;
    conn->owes_ack = false;
    if (length > 0)
        return net_send_queued(
            net, &conn->path, &conn->flow.key,
            (struct queued_segments){&conn->send_queue, seq - conn->queue_seq, length, count});
    net_send_segment(net, &conn->path, &conn->flow.key, header_length);
    return 1;
}

static bool send_segment(struct tcp_conn *conn, uint32_t seq, uint32_t length, uint8_t flags)
{
    return send_segments(conn, seq, length, flags, 1);
}

/* After the peer shrank its window, it would ignore a segment numbered beyond it. */
static uint32_t acceptable_seq(const struct tcp_conn *conn)
{
    return conn->state < TCP_STATE_ESTABLISHED || tcp_in_flight(conn) <= conn->snd_wnd + 1
               ? conn->snd_nxt
               : conn->snd_una + conn->snd_wnd;
}

bool tcp_send_ack(struct tcp_conn *conn)
{
    return send_segments(conn, acceptable_seq(conn), 0, TCP_ACK, 1);
}

void tcp_send_probe(struct tcp_conn *conn)
{
    send_segment(conn, conn->snd_una - 1, 0, TCP_ACK);
}

void tcp_send_reset(struct tcp_conn *conn)
{
    tcp_count(conn->stack, COUNT_TCP_RESETS_SENT);
    send_segment(conn, acceptable_seq(conn), 0, TCP_RST | TCP_ACK);
}

bool tcp_resend_first_hole(struct tcp_conn *conn, uint32_t seq)
{
    struct seq_range hole =
        scoreboard_first_hole(&conn->scoreboard, (struct seq_range){seq, conn->snd_nxt});
    if (hole.start == hole.end)
        return true;
    uint32_t length = MIN(seq_min(hole.end, conn->queue_end) - hole.start, conn->mss);
    bool has_fin = hole.start + length == conn->queue_end && hole.end == conn->queue_end + 1;
    if (!send_segment(conn, hole.start, length, TCP_ACK | TCP_PSH | (has_fin ? TCP_FIN : 0)))
        return false;
    tcp_count(conn->stack, COUNT_TCP_RETRANSMITTED);
    conn->timed_was_resent = true;
    if (conn->recovery != TCP_RECOVERY_NONE && !seq_before(conn->resend_next, seq))
        conn->resend_next = seq_max(conn->resend_next, hole.start + length + has_fin);
    return true;
}

static bool resend_losses(struct tcp_conn *conn)
{
    for (;;) {
        struct seq_range hole = scoreboard_first_hole(
            &conn->scoreboard, (struct seq_range){conn->resend_next, conn->lost_end});
        if (hole.start == hole.end || tcp_pipe(conn) >= conn->cwnd ||
            hole.start - conn->snd_una >= conn->snd_wnd)
            return true;
        if (!tcp_resend_first_hole(conn, conn->resend_next))
            return false;
    }
}

static void note_sent(struct tcp_conn *conn, uint32_t span)
{
    bool was_idle = tcp_in_flight(conn) == 0;
    conn->snd_nxt += span;
    conn->sent_at = tcp_now(conn);
    if (!conn->is_timing) {
        conn->is_timing = true;
        conn->timed_was_resent = false;
        conn->timed_seq = conn->snd_nxt;
        conn->timed_at = conn->sent_at;
    }
    if (was_idle)
        tcp_restart_timer(conn);
}

static bool send_new_data(struct tcp_conn *conn, bool push)
{
    /* RFC 5681, 4.1: what was learned about the path does not outlast a silence. */
    if (tcp_in_flight(conn) == 0 && tcp_now(conn) - conn->sent_at > tcp_rto(conn))
        conn->cwnd = MIN(conn->cwnd, TCP_INITIAL_SEGMENTS * conn->mss);

    for (uint32_t unsent; (unsent = tcp_unsent(conn)) > 0;) {
        uint32_t length = MIN(unsent, conn->mss);
        uint32_t usable = conn->snd_wnd - MIN(conn->snd_wnd, tcp_in_flight(conn));
        if (length < conn->mss && !push)
            break;
        /* A sliver of window is used only when no acknowledgement is coming to widen it. */
        if (usable < length && tcp_in_flight(conn) == 0)
            length = usable;
        usable = MIN(usable, conn->cwnd - MIN(conn->cwnd, tcp_pipe(conn)));
        if (length == 0 || length > usable) {
            if (conn->waiting_since == 0)
                tcp_restart_timer(conn);
            break;
        }
        uint32_t count = MIN(unsent, usable) / length;
        uint8_t flags = TCP_ACK | (count * length == unsent ? TCP_PSH : 0);
        uint32_t sent = send_segments(conn, conn->snd_nxt, length, flags, count);
        if (sent == 0)
            return false;
        note_sent(conn, sent * length);
    }
    return true;
}

static bool send_data(struct tcp_conn *conn, bool push)
{
    if (UNLIKELY(conn->recovery != TCP_RECOVERY_NONE) && !resend_losses(conn))
        return false;
    return tcp_unsent(conn) == 0 || send_new_data(conn, push);
}

void tcp_send_now(struct tcp_conn *conn, bool push)
{
    if (conn->state != TCP_STATE_CLOSED)
        send_data(conn, push);
}

static bool send_syn(struct tcp_conn *conn)
{
    conn->owes_syn = !send_segment(conn, conn->snd_una, 0,
                                   conn->state == TCP_STATE_SYN_SENT ? TCP_SYN : TCP_SYN | TCP_ACK);
    return !conn->owes_syn;
}

static bool send_fin(struct tcp_conn *conn)
{
    if (!send_segment(conn, conn->snd_nxt, 0, TCP_FIN | TCP_ACK))
        return false;
    conn->fin_sent = true;
    note_sent(conn, 1);
    return true;
}

bool tcp_send_owed(struct tcp_conn *conn)
{
    bool only_acknowledges = conn->snd_una == conn->queue_end && !conn->fin_wanted;
    if (!only_acknowledges) {
        if (UNLIKELY(conn->state < TCP_STATE_ESTABLISHED)) {
            if (conn->owes_syn)
                return send_syn(conn);
        } else if (!send_data(conn, true) || (UNLIKELY(conn->fin_wanted) && !conn->fin_sent &&
                                              tcp_unsent(conn) == 0 && !send_fin(conn))) {
            return false;
        }
    }
    return !conn->owes_ack || tcp_send_ack(conn);
}

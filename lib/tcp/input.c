#include "tcp/internal.h"

enum {
    CHALLENGE_INTERVAL_MS = 50,
    /* A sender's window would run dry if a long round held the acknowledgement any longer. */
    ACK_AT_LEAST_EVERY = 32768,
};

/* RFC 5961. The limit is each connection's own: a shared one tells a stranger what others got. */
static void challenge(struct tcp_conn *conn)
{
    if (conn->challenged_at != 0 && tcp_now(conn) - conn->challenged_at < CHALLENGE_INTERVAL_MS)
        return;
    conn->challenged_at = tcp_now(conn);
    tcp_count(conn->stack, COUNT_TCP_CHALLENGE_ACKS);
    tcp_owe_ack(conn);
}

static ALWAYS_INLINE bool is_stale(const struct tcp_conn *conn, const struct tcp_fields *in)
{
    return conn->has_timestamps && in->options.has_timestamps &&
           seq_before(in->options.ts_value, conn->ts_recent);
}

/* The right edge counts as inside, so that a closed window still lets acknowledgements in. */
static bool touches_window(const struct tcp_conn *conn, const struct tcp_fields *in)
{
    uint32_t span = in->length + !!(in->flags & TCP_SYN) + !!(in->flags & TCP_FIN);
    return in->seq - conn->rcv_nxt <= tcp_offered(conn) ||
           (seq_before(in->seq, conn->rcv_nxt) && seq_before(conn->rcv_nxt, in->seq + span));
}

static void take_reset(struct tcp_conn *conn, const struct tcp_fields *in)
{
    /* RFC 1337: a reset does not cut TIME-WAIT short. */
    if (in->seq == conn->rcv_nxt && conn->state != TCP_STATE_TIME_WAIT)
        tcp_end(conn, TCP_END_RESET);
    else if (in->seq != conn->rcv_nxt && in->seq - conn->rcv_nxt <= tcp_offered(conn))
        challenge(conn);
    else
        tcp_count(conn->stack, COUNT_PACKET_OUT_OF_WINDOW);
}

static void take_repeated_syn(struct tcp_conn *conn, const struct tcp_fields *in)
{
    if (conn->state == TCP_STATE_SYN_RECEIVED && in->seq + 1 == conn->rcv_nxt &&
        !(in->flags & TCP_ACK)) {
        conn->owes_syn = true;
        conn->timed_was_resent = true;
        tcp_owe(conn);
    } else {
        challenge(conn);
    }
}

/* The checks of RFC 9293, 3.10.7.4. Returns whether to go on to the acknowledgement and data. */
static bool screen(struct tcp_conn *conn, const struct segment *segment,
                   const struct tcp_fields *in)
{
    if (conn->state == TCP_STATE_SYN_SENT) {
        tcp_input_syn_sent(conn, segment, in);
    } else if (in->flags & TCP_RST) {
        take_reset(conn, in);
    } else if (in->flags & TCP_SYN) {
        take_repeated_syn(conn, in);
    } else if (is_stale(conn, in) || !touches_window(conn, in)) {
        tcp_count(conn->stack, COUNT_PACKET_OUT_OF_WINDOW);
        /* Answering every empty segment could bounce between the two ends for ever. */
        if (in->length > 0 || (in->flags & TCP_FIN))
            tcp_owe_ack(conn);
        else
            challenge(conn);
    } else if (!(in->flags & TCP_ACK)) {
        tcp_count(conn->stack, COUNT_PACKET_MALFORMED);
    } else if (conn->state == TCP_STATE_SYN_RECEIVED) {
        if (in->ack == conn->snd_nxt)
            tcp_establish(conn, in);
        else
            tcp_reply_reset(conn->stack, segment, in);
        return conn->state != TCP_STATE_SYN_RECEIVED && conn->state != TCP_STATE_CLOSED;
    } else if (conn->snd_nxt - in->ack > tcp_in_flight(conn) + conn->max_snd_wnd) {
        challenge(conn);
    } else {
        return true;
    }
    return false;
}

/* Header prediction: the next data of an open connection, with no news for its sending side. */
static ALWAYS_INLINE bool is_predicted(const struct tcp_conn *conn, const struct tcp_fields *in)
{
    return conn->state == TCP_STATE_ESTABLISHED && (in->flags & ~TCP_PSH) == TCP_ACK &&
           in->length > 0 && in->seq == conn->rcv_nxt && in->ack == conn->snd_una &&
           in->ack == conn->snd_nxt && (uint32_t)in->window << conn->snd_scale == conn->snd_wnd &&
           !is_stale(conn, in);
}

static bool is_receiving(const struct tcp_conn *conn)
{
    return conn->state >= TCP_STATE_ESTABLISHED && conn->state <= TCP_STATE_FIN_WAIT_2;
}

static ALWAYS_INLINE void take_payload(struct tcp_conn *conn, const struct tcp_fields *in)
{
    uint32_t start = seq_max(in->seq, conn->rcv_nxt);
    uint32_t end = seq_min(in->seq + in->length, conn->rcv_edge);
    uint8_t *bytes = in->payload + (start - in->seq);
    tcp_owe_ack(conn);
    if (UNLIKELY(!seq_before(start, end)))
        return;
    if (UNLIKELY(start != conn->rcv_nxt)) {
        /* At once, and for each segment that was merged: without SACK the sender counts these. */
        tcp_reassembly_add(conn, start, bytes, end - start);
        for (uint32_t n = conn->has_sack ? 1 : howmany(end - start, conn->mss); n > 0; n--)
            tcp_send_ack(conn);
        return;
    }
    conn->rcv_nxt += conn->handler->receive(conn, bytes, end - start, true);
    if (UNLIKELY(conn->reassembly) && conn->rcv_nxt == end)
        tcp_reassembly_deliver(conn);
    if (UNLIKELY(conn->rcv_nxt - conn->rcv_acked >= ACK_AT_LEAST_EVERY) && is_receiving(conn))
        tcp_send_ack(conn);
}

static void take_fin(struct tcp_conn *conn, const struct tcp_fields *in)
{
    tcp_owe_ack(conn);
    if (in->seq + in->length != conn->rcv_nxt)
        return;
    conn->rcv_nxt++;
    conn->state = conn->state == TCP_STATE_ESTABLISHED  ? TCP_STATE_CLOSE_WAIT
                  : conn->state == TCP_STATE_FIN_WAIT_1 ? TCP_STATE_CLOSING
                                                        : TCP_STATE_TIME_WAIT;
    conn->handler->peer_finished(conn);
}

static ALWAYS_INLINE void note_heard(struct tcp_conn *conn, const struct tcp_fields *in)
{
    conn->heard_at = tcp_now(conn);
    if (in->options.has_timestamps && !seq_before(conn->rcv_acked, in->seq))
        conn->ts_recent = in->options.ts_value;
}

static void take_segment(struct tcp_conn *conn, const struct tcp_fields *in)
{
    note_heard(conn, in);
    if (!seq_before(in->ack, conn->snd_una))
        tcp_take_ack(conn, in);
    if (in->length > 0 && is_receiving(conn))
        take_payload(conn, in);
    if (UNLIKELY(in->flags & TCP_FIN) && is_receiving(conn))
        take_fin(conn, in);
}

/* RFC 6191: a new SYN, shown to be later than the old connection, may take its place. */
static bool reopens(const struct tcp_conn *conn, const struct tcp_fields *in)
{
    if (conn->state != TCP_STATE_TIME_WAIT ||
        (in->flags & (TCP_SYN | TCP_ACK | TCP_RST)) != TCP_SYN)
        return false;
    if (conn->has_timestamps && in->options.has_timestamps &&
        in->options.ts_value != conn->ts_recent)
        return seq_before(conn->ts_recent, in->options.ts_value);
    return !seq_before(in->seq, conn->rcv_nxt);
}

/* All but the options. */
static ALWAYS_INLINE void read_fields(const struct segment *segment, struct tcp_fields *in)
{
    struct tcp_header *header = segment->header;
    in->seq = ntohl(header->sequence);
    in->ack = ntohl(header->acknowledgement);
    in->flags = header->flags;
    in->window = ntohs(header->window);
    in->payload = (uint8_t *)header + tcp_header_length(header);
    in->length = segment->length - tcp_header_length(header);
}

static NOT_INLINE void take_any(struct tcp_stack *stack, struct tcp_conn *conn,
                                const struct segment *segment)
{
    struct tcp_fields in;
    read_fields(segment, &in);
    tcp_options_parse(segment->header, &in.options);
    if (conn && reopens(conn, &in)) {
        tcp_end(conn, TCP_END_CLOSED);
        conn = NULL;
    }
    if (!conn)
        conn = tcp_input_unknown(stack, segment, &in);
    if (conn && screen(conn, segment, &in))
        take_segment(conn, &in);
}

/* No pointer to `in` leaves this function, so it stays in registers. */
void tcp_input(struct tcp_stack *stack, struct flow_entry *flow, const struct segment *segment)
{
    struct tcp_conn *conn = (struct tcp_conn *)flow;
    struct tcp_fields in;
    read_fields(segment, &in);
    if (UNLIKELY(!conn || !tcp_options_parse_usual(segment->header, &in.options) ||
                 !is_predicted(conn, &in))) {
        take_any(stack, conn, segment);
        return;
    }
    note_heard(conn, &in);
    conn->snd_wl1 = seq_max(conn->snd_wl1, in.seq);
    take_payload(conn, &in);
}

void tcp_input_error(struct flow_entry *flow, const struct segment_error *error)
{
    struct tcp_conn *conn = (struct tcp_conn *)flow;
    /* RFC 5927: an error must quote something that is in flight. */
    if (error->sequence - conn->snd_una >= tcp_in_flight(conn)) {
        tcp_count(conn->stack, COUNT_PACKET_OUT_OF_WINDOW);
    } else if (conn->state < TCP_STATE_ESTABLISHED) {
        if (error->max_segment == 0)
            tcp_end(conn, TCP_END_UNREACHABLE);
    } else if (error->max_segment != 0) {
        uint32_t before = conn->mss;
        tcp_set_mss(conn, MIN(error->max_segment, conn->path.max_segment));
        conn->mss = MIN(conn->mss, before);
        if (conn->mss < before)
            tcp_resend_all(conn);
    }
}

/* What an acknowledgement means: round-trip time (RFC 6298), congestion (5681) and loss (6675). */
#include "tcp/internal.h"

enum {
    DUPLICATE_THRESHOLD = 3,
    MAX_CWND = 1 << 24,
    MAX_RTT_MS = 60000,
};

void tcp_sample_rtt(struct tcp_conn *conn, const struct tcp_fields *in)
{
    if (!conn->is_timing || seq_before(in->ack, conn->timed_seq))
        return;
    conn->is_timing = false;
    uint32_t rtt = (uint32_t)(tcp_now(conn) - conn->timed_at);
    if (conn->timed_was_resent) {
        /* Karn's rule, unless a timestamp tells which copy is being acknowledged. */
        if (!conn->has_timestamps || !in->options.has_timestamps)
            return;
        uint32_t echoed = (uint32_t)tcp_now(conn) + conn->ts_offset - in->options.ts_echo;
        rtt = MIN(rtt, echoed);
    }
    rtt = MIN(rtt, MAX_RTT_MS);
    if (conn->has_rtt) {
        uint32_t srtt = conn->srtt_8 / 8;
        conn->rttvar_4 += (rtt > srtt ? rtt - srtt : srtt - rtt) - conn->rttvar_4 / 4;
        conn->srtt_8 += rtt - srtt;
    } else {
        conn->srtt_8 = rtt * 8;
        conn->rttvar_4 = rtt * 2;
    }
    conn->has_rtt = true;
    conn->backoff = 0;
}

static uint32_t selectively_acknowledged(const struct tcp_conn *conn)
{
    /* Without SACK, each duplicate stands for one segment that has left the network. */
    if (!conn->has_sack)
        return conn->duplicate_acks * conn->mss;
    return scoreboard_covered(&conn->scoreboard, (struct seq_range){conn->snd_una, conn->snd_nxt});
}

uint32_t tcp_pipe(const struct tcp_conn *conn)
{
    uint32_t in_flight = tcp_in_flight(conn);
    if (LIKELY(conn->recovery == TCP_RECOVERY_NONE && conn->duplicate_acks == 0))
        return in_flight;
    uint32_t gone = selectively_acknowledged(conn);
    struct seq_range lost = {conn->resend_next, conn->lost_end};
    if (conn->recovery != TCP_RECOVERY_NONE && seq_before(lost.start, lost.end))
        gone += lost.end - lost.start - scoreboard_covered(&conn->scoreboard, lost);
    return in_flight - MIN(gone, in_flight);
}

/* The first segment is lost, and so is every hole below the highest range acknowledged. */
static void mark_losses(struct tcp_conn *conn)
{
    const struct scoreboard *board = &conn->scoreboard;
    conn->resend_next = seq_max(conn->resend_next, conn->snd_una);
    conn->lost_end = seq_max(conn->lost_end,
                             board->count > 0 ? board->ranges[board->count - 1].start
                                              : seq_min(conn->snd_una + conn->mss, conn->recover));
}

static void enter_recovery(struct tcp_conn *conn, enum tcp_recovery recovery, uint32_t lost_end)
{
    conn->recovery = (uint8_t)recovery;
    conn->recover = conn->snd_nxt;
    conn->resend_next = conn->snd_una;
    conn->lost_end = lost_end;
    conn->acked_in_window = 0;
    mark_losses(conn);
    tcp_owe(conn);
}

void tcp_begin_recovery(struct tcp_conn *conn, enum tcp_recovery recovery)
{
    /* In whole segments, since a part of one could never be used. */
    if (conn->recovery == TCP_RECOVERY_NONE)
        conn->ssthresh = MAX(howmany(tcp_in_flight(conn) / 2, conn->mss), 2) * conn->mss;
    if (recovery == TCP_RECOVERY_FAST) {
        conn->cwnd = conn->ssthresh;
        enter_recovery(conn, recovery, conn->snd_una);
    } else {
        /* RFC 2018: the peer may have thrown away what it selectively acknowledged. */
        conn->scoreboard.count = 0;
        conn->duplicate_acks = 0;
        conn->cwnd = conn->mss;
        enter_recovery(conn, recovery, conn->snd_nxt);
    }
    tcp_resend_first_hole(conn, conn->snd_una);
}

void tcp_resend_all(struct tcp_conn *conn)
{
    conn->mss_lowered_at = tcp_now(conn);
    enter_recovery(conn, TCP_RECOVERY_TIMEOUT, conn->snd_nxt);
}

/* Counts bytes, not acknowledgements, since one of those often covers dozens of segments. */
static void grow_cwnd(struct tcp_conn *conn, uint32_t acked, uint32_t was_in_flight)
{
    if (conn->recovery == TCP_RECOVERY_FAST || was_in_flight < conn->cwnd / 2)
        return;
    if (conn->cwnd < conn->ssthresh) {
        /* After a timeout, most of what is acknowledged arrived long ago. */
        uint32_t growth = conn->recovery == TCP_RECOVERY_NONE ? acked : MIN(acked, conn->mss);
        conn->cwnd = MIN(conn->cwnd + growth, conn->ssthresh);
    } else if ((conn->acked_in_window += acked) >= conn->cwnd) {
        conn->acked_in_window %= conn->cwnd;
        conn->cwnd += conn->mss;
    }
    conn->cwnd = MIN(conn->cwnd, MAX_CWND);
}

static void advance(struct tcp_conn *conn, const struct tcp_fields *in)
{
    uint32_t acked = in->ack - conn->snd_una;
    grow_cwnd(conn, acked, tcp_in_flight(conn));
    tcp_sample_rtt(conn, in);
    conn->snd_una = in->ack;
    conn->tail_probed = false;
    if (UNLIKELY(conn->scoreboard.count > 0))
        scoreboard_drop_before(&conn->scoreboard, in->ack);

    if (conn->recovery != TCP_RECOVERY_NONE && seq_before(in->ack, conn->recover)) {
        conn->duplicate_acks -= (uint16_t)MIN(conn->duplicate_acks, (acked - 1) / conn->mss);
    } else {
        conn->recovery = TCP_RECOVERY_NONE;
        conn->duplicate_acks = conn->scoreboard.count > 0;
    }
    tcp_restart_timer(conn);
}

static bool take_sacks(struct tcp_conn *conn, const struct tcp_options *options)
{
    bool is_new = false;
    for (unsigned i = 0; i < options->sack_count; i++) {
        struct seq_range range = options->sacks[i];
        uint32_t start = range.start - conn->snd_una;
        uint32_t end = range.end - conn->snd_una;
        if (start > 0 && start < end && end <= tcp_in_flight(conn))
            is_new |= scoreboard_add(&conn->scoreboard, range);
    }
    return is_new;
}

static void detect_loss(struct tcp_conn *conn, bool is_duplicate)
{
    if (is_duplicate && conn->duplicate_acks < UINT16_MAX)
        conn->duplicate_acks++;
    if (conn->recovery != TCP_RECOVERY_NONE)
        mark_losses(conn);
    else if (conn->duplicate_acks >= DUPLICATE_THRESHOLD || (conn->has_sack && conn->tail_probed) ||
             selectively_acknowledged(conn) > (DUPLICATE_THRESHOLD - 1) * conn->mss)
        tcp_begin_recovery(conn, TCP_RECOVERY_FAST);
}

static void take_ack_of_fin(struct tcp_conn *conn)
{
    if (conn->state == TCP_STATE_FIN_WAIT_1)
        conn->state = TCP_STATE_FIN_WAIT_2;
    else if (conn->state == TCP_STATE_CLOSING)
        conn->state = TCP_STATE_TIME_WAIT;
    else if (conn->state == TCP_STATE_LAST_ACK)
        tcp_end(conn, TCP_END_CLOSED);
}

void tcp_take_ack(struct tcp_conn *conn, const struct tcp_fields *in)
{
    uint32_t old_window = conn->snd_wnd;
    bool advances = in->ack != conn->snd_una;
    if (advances || !seq_before(in->seq, conn->snd_wl1)) {
        conn->snd_wnd = (uint32_t)in->window << conn->snd_scale;
        conn->max_snd_wnd = MAX(conn->max_snd_wnd, conn->snd_wnd);
        conn->snd_wl1 = in->seq;
    }
    if (advances) {
        advance(conn, in);
    } else if (conn->snd_wnd == 0 || tcp_in_flight(conn) == 0) {
        /* A peer that answers probes may keep its window closed for as long as it likes. */
        conn->progress_at = tcp_now(conn);
    }

    bool is_duplicate = conn->has_sack
                            ? take_sacks(conn, &in->options)
                            : !advances && in->length == 0 && conn->snd_wnd == old_window &&
                                  tcp_in_flight(conn) > 0 && !(in->flags & TCP_FIN);
    if (UNLIKELY(is_duplicate || conn->recovery != TCP_RECOVERY_NONE))
        detect_loss(conn, is_duplicate);
    if (tcp_unsent(conn) > 0 || conn->recovery != TCP_RECOVERY_NONE)
        tcp_owe(conn);
    if (advances || conn->snd_wnd > old_window)
        conn->handler->progress(conn);
    if (UNLIKELY(conn->fin_sent) && tcp_in_flight(conn) == 0)
        take_ack_of_fin(conn);
}

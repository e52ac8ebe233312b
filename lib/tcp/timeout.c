/* One timer for each connection. When it fires, the connection's state says what is due. */
#include "tcp/internal.h"

enum {
    INITIAL_RTO_MS = 1000,
    /* As in Linux, and not RFC 6298's second: a LAN peer's delayed acknowledgement fits in it. */
    MIN_RTO_MARGIN_MS = 200,
    MAX_RTO_MS = 60000,
    MAX_BACKOFF = 10,
    MIN_TAIL_PROBE_MS = 10,
    MAX_WINDOW_PROBE_MS = 4000,
    HANDSHAKE_LIMIT_MS = 5000,
    SILENCE_LIMIT_MS = 20000,
    KEEPALIVE_IDLE_MS = 60000,
    KEEPALIVE_INTERVAL_MS = 5000,
    TIME_WAIT_MS = 60000,
    PATH_MTU_MEMORY_MS = 600000, /* RFC 1191 */
};

uint32_t tcp_rto(const struct tcp_conn *conn)
{
    uint32_t rto =
        conn->has_rtt ? conn->srtt_8 / 8 + MAX(conn->rttvar_4, MIN_RTO_MARGIN_MS) : INITIAL_RTO_MS;
    return MIN(rto << conn->backoff, MAX_RTO_MS);
}

static uint32_t tail_probe_delay(const struct tcp_conn *conn)
{
    return MAX(conn->srtt_8 / 4 + 2, MIN_TAIL_PROBE_MS);
}

/* RFC 8985's probe. A lone segment gets none, since the peer may be delaying its answer. */
static bool wants_tail_probe(const struct tcp_conn *conn)
{
    return conn->has_rtt && conn->has_sack && !conn->tail_probed && conn->backoff == 0 &&
           (tcp_in_flight(conn) > conn->mss || conn->scoreboard.count > 0);
}

static uint32_t wait_allowed(const struct tcp_conn *conn)
{
    if (tcp_in_flight(conn) == 0 || (conn->state >= TCP_STATE_ESTABLISHED && conn->snd_wnd == 0))
        return MIN(tcp_rto(conn), MAX_WINDOW_PROBE_MS);
    return wants_tail_probe(conn) ? MIN(tail_probe_delay(conn), tcp_rto(conn)) : tcp_rto(conn);
}

void tcp_restart_timer(struct tcp_conn *conn)
{
    uint64_t now = tcp_now(conn);
    conn->progress_at = now;
    conn->path_probed = false;
    conn->waiting_since = tcp_in_flight(conn) > 0 || tcp_unsent(conn) > 0 ? now : 0;
    /* The earliest that anything can be due; the rest is worked out then. */
    if (conn->waiting_since != 0)
        timer_set_by(conn->stack->with.timers, &conn->timer,
                     now + MIN(tail_probe_delay(conn), MIN_RTO_MARGIN_MS));
}

static void probe_tail(struct tcp_conn *conn)
{
    if (conn->recovery != TCP_RECOVERY_NONE)
        tcp_resend_first_hole(conn, conn->snd_una);
    else if (conn->scoreboard.count > 0)
        tcp_begin_recovery(conn, TCP_RECOVERY_FAST);
    else
        tcp_resend_first_hole(conn, conn->snd_nxt - conn->mss);
    conn->tail_probed = true;
}

/* The next size to try for the segment that is stuck, with its header, or 0 if there is none. */
static uint32_t smaller_segment(const struct tcp_conn *conn)
{
    uint32_t stuck = MIN(tcp_in_flight(conn), conn->mss) + (uint32_t)sizeof(struct tcp_header) +
                     (conn->has_timestamps ? TCP_TIMESTAMPS_LENGTH : 0);
    /* What IPv6 leaves of MTUs of 1500 and 1280, and IPv4 of 576. */
    if (stuck > 1240)
        return stuck > 1500 ? 1460 : 1240;
    return stuck > 556 && !flow_is_v6(&conn->flow.key) ? 556 : 0;
}

/*
 * RFC 2923: a path may drop large packets without ICMP. When two copies of a segment have drawn no
 * answer, an empty one goes beside the third. If only that is answered, size is what is wrong.
 */
static void look_for_black_hole(struct tcp_conn *conn, bool has_heard)
{
    uint32_t smaller = conn->snd_wnd > 0 ? smaller_segment(conn) : 0;
    bool is_found = smaller != 0 && conn->path_probed && has_heard;
    conn->path_probed = smaller != 0 && conn->backoff >= 2 && !has_heard;
    if (conn->path_probed)
        tcp_send_probe(conn);
    if (!is_found)
        return;
    tcp_count(conn->stack, COUNT_TCP_BLACK_HOLES);
    tcp_set_mss(conn, smaller);
    conn->mss_lowered_at = tcp_now(conn);
    conn->backoff = 0;
}

static void act_on_silence(struct tcp_conn *conn)
{
    bool has_heard = conn->heard_at >= conn->waiting_since;
    conn->waiting_since = tcp_now(conn);
    if (wants_tail_probe(conn)) {
        probe_tail(conn);
        return;
    }
    conn->backoff = (uint8_t)MIN(conn->backoff + 1, MAX_BACKOFF);
    if (tcp_in_flight(conn) == 0) {
        tcp_send_probe(conn);
        return;
    }
    tcp_count(conn->stack, COUNT_TCP_TIMEOUTS);
    net_doubt_path(conn->stack->with.net, &conn->path);
    if (conn->state >= TCP_STATE_ESTABLISHED) {
        look_for_black_hole(conn, has_heard);
        tcp_begin_recovery(conn, TCP_RECOVERY_TIMEOUT);
    } else {
        conn->owes_syn = conn->timed_was_resent = true;
        tcp_owe(conn);
    }
}

static uint64_t give_up_at(const struct tcp_conn *conn)
{
    if (conn->state < TCP_STATE_ESTABLISHED)
        return conn->progress_at + HANDSHAKE_LIMIT_MS;
    if (conn->state == TCP_STATE_TIME_WAIT)
        return conn->heard_at + TIME_WAIT_MS;
    if (conn->waiting_since != 0)
        return conn->progress_at + SILENCE_LIMIT_MS;
    return conn->heard_at + KEEPALIVE_IDLE_MS + SILENCE_LIMIT_MS;
}

/* Does what is due, and returns when to look again. */
static uint64_t run_due(struct tcp_conn *conn, uint64_t now)
{
    if (conn->waiting_since != 0) {
        if (now >= conn->waiting_since + wait_allowed(conn))
            act_on_silence(conn);
        return conn->waiting_since + wait_allowed(conn);
    }
    if (now < conn->heard_at + KEEPALIVE_IDLE_MS)
        return conn->heard_at + KEEPALIVE_IDLE_MS;
    /* A peer this quiet is not about to fill its gaps, and others need the memory. */
    tcp_reassembly_free(conn);
    tcp_send_probe(conn);
    return now + KEEPALIVE_INTERVAL_MS;
}

static void expire(struct timer *timer)
{
    struct tcp_conn *conn = CONTAINER_OF(timer, struct tcp_conn, timer);
    uint64_t now = tcp_now(conn);
    if (now >= give_up_at(conn)) {
        bool is_over = conn->state == TCP_STATE_TIME_WAIT;
        if (conn->state >= TCP_STATE_ESTABLISHED && !is_over)
            tcp_send_reset(conn);
        if (conn->is_half_open)
            tcp_count(conn->stack, COUNT_TCP_ABANDONED_HANDSHAKES);
        tcp_end(conn, is_over ? TCP_END_CLOSED : TCP_END_TIMED_OUT);
        return;
    }
    if (conn->mss_lowered_at != 0 && now >= conn->mss_lowered_at + PATH_MTU_MEMORY_MS) {
        conn->mss_lowered_at = 0;
        tcp_set_mss(conn, conn->path.max_segment);
        conn->cwnd = MAX(conn->cwnd, conn->mss);
    }
    uint64_t next = run_due(conn, now);
    timer_set(conn->stack->with.timers, timer, MIN(next, give_up_at(conn)));
}

void tcp_timer_init(struct tcp_conn *conn)
{
    conn->timer.expire = expire;
    conn->waiting_since = tcp_now(conn);
    timer_set(conn->stack->with.timers, &conn->timer, tcp_now(conn) + INITIAL_RTO_MS);
}

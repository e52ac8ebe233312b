/* What the files of lib/tcp need of each other. The owning worker only. */
#pragma once

#include <assert.h>

#include "tcp/options.h"
#include "tcp/tcp.h"

enum {
    TCP_WINDOW_SCALE = 5,
    TCP_INITIAL_SEGMENTS = 10, /* RFC 6928 */
};

static_assert(TCP_MAX_WINDOW >> TCP_WINDOW_SCALE <= UINT16_MAX, "the window fits its field");

/* A segment's fields in host byte order, received or to be sent. */
struct tcp_fields {
    uint32_t seq;
    uint32_t ack;
    uint32_t length; /* of the payload */
    uint16_t window; /* not yet scaled */
    uint8_t flags;
    uint8_t *payload;
    struct tcp_options options;
};

static inline uint64_t tcp_now(const struct tcp_conn *conn)
{
    return conn->stack->with.timers->now;
}

static inline void tcp_count(const struct tcp_stack *stack, enum counter counter)
{
    stack->with.counters->of[counter]++;
}

static inline void tcp_owe_ack(struct tcp_conn *conn)
{
    conn->owes_ack = true;
    tcp_owe(conn);
}

static inline uint32_t tcp_in_flight(const struct tcp_conn *conn)
{
    return conn->snd_nxt - conn->snd_una;
}

static inline uint32_t tcp_unsent(const struct tcp_conn *conn)
{
    return conn->fin_sent ? 0 : conn->queue_end - conn->snd_nxt;
}

/* What is left of the window that the peer was offered. */
static inline uint32_t tcp_offered(const struct tcp_conn *conn)
{
    return seq_max(conn->rcv_edge, conn->rcv_nxt) - conn->rcv_nxt;
}

/* tcp.c: leaves the flow table now, and reports `end` in the next flush. */
void tcp_end(struct tcp_conn *conn, enum tcp_end end);
void tcp_leave_half_open(struct tcp_conn *conn);
/* Sets `mss` from what the peer and a path of `max_segment` take. */
void tcp_set_mss(struct tcp_conn *conn, uint32_t max_segment);

/* handshake.c. The first returns a connection when the segment completed a SYN cookie. */
struct tcp_conn *tcp_input_unknown(struct tcp_stack *stack, const struct segment *segment,
                                   const struct tcp_fields *in);
void tcp_input_syn_sent(struct tcp_conn *conn, const struct segment *segment,
                        const struct tcp_fields *in);
void tcp_establish(struct tcp_conn *conn, const struct tcp_fields *in);

/* acknowledge.c: takes an acknowledgement from snd_una to snd_nxt. */
void tcp_take_ack(struct tcp_conn *conn, const struct tcp_fields *in);
void tcp_sample_rtt(struct tcp_conn *conn, const struct tcp_fields *in);
void tcp_begin_recovery(struct tcp_conn *conn, enum tcp_recovery recovery);
/* After the MSS fell: what is in flight was too large, which says nothing of congestion. */
void tcp_resend_all(struct tcp_conn *conn);
/* Bytes thought to be in the network: RFC 6675's pipe. */
uint32_t tcp_pipe(const struct tcp_conn *conn);

/* output.c. Those that return false do so while the port is backed up. */
bool tcp_send_owed(struct tcp_conn *conn);
bool tcp_send_ack(struct tcp_conn *conn);
/* Sends one segment again from the first hole at or after `seq`, whatever the windows say. */
bool tcp_resend_first_hole(struct tcp_conn *conn, uint32_t seq);
/* An old, empty segment, which makes the peer answer with its window. */
void tcp_send_probe(struct tcp_conn *conn);
void tcp_send_reset(struct tcp_conn *conn);
/* Answers a segment that belongs to no connection. */
void tcp_reply(struct tcp_stack *stack, const struct segment *segment,
               const struct tcp_fields *out);
void tcp_reply_reset(struct tcp_stack *stack, const struct segment *segment,
                     const struct tcp_fields *in);
uint32_t tcp_window_wanted(const struct tcp_conn *conn);

/* timeout.c */
void tcp_timer_init(struct tcp_conn *conn);
/* Starts the wait for an acknowledgement or a window anew, or stops it if none is awaited. */
void tcp_restart_timer(struct tcp_conn *conn);
uint32_t tcp_rto(const struct tcp_conn *conn);

/* reassembly.c */
void tcp_reassembly_add(struct tcp_conn *conn, uint32_t seq, const uint8_t *bytes, uint32_t length);
/* Gives the owner what has come into order. */
void tcp_reassembly_deliver(struct tcp_conn *conn);
void tcp_reassembly_describe(const struct tcp_conn *conn, struct tcp_options *options);
void tcp_reassembly_free(struct tcp_conn *conn);

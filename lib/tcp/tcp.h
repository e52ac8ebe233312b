/*
 * A narrow TCP (docs/tcp.md), one stack to a worker. It is handed segments, time and a secret, and
 * sends through net/segment.h. Connections live inside their owners. The owning worker only.
 *
 * Work is done in rounds: tcp_input and tcp_write note what is owed, and tcp_flush sends it, so
 * that one segment or acknowledgement covers many messages.
 */
#pragma once

#include "base/byte_queue.h"
#include "base/counters.h"
#include "base/keyed_hash.h"
#include "base/timer.h"
#include "net/segment.h"
#include "tcp/scoreboard.h"

enum {
    TCP_MAX_WINDOW = 1 << 20,
};

enum tcp_state {
    TCP_STATE_CLOSED,
    TCP_STATE_SYN_SENT,
    TCP_STATE_SYN_RECEIVED,
    TCP_STATE_ESTABLISHED,
    TCP_STATE_FIN_WAIT_1,
    TCP_STATE_FIN_WAIT_2,
    TCP_STATE_CLOSE_WAIT,
    TCP_STATE_CLOSING,
    TCP_STATE_LAST_ACK,
    TCP_STATE_TIME_WAIT,
};

enum tcp_end {
    TCP_END_CLOSED,
    TCP_END_ABORTED,
    TCP_END_REFUSED,
    TCP_END_RESET,
    TCP_END_TIMED_OUT,
    TCP_END_UNREACHABLE,
};

struct tcp_conn;
struct tcp_stack;

/* Every callback must be set, and may call any function here except tcp_input and tcp_flush. */
struct tcp_handler {
    void (*established)(struct tcp_conn *conn);
    /*
     * The next bytes of the stream. Returns how many it took; the peer sends the rest again. They
     * may be changed in place, and stay valid until the end of the burst if `lasting`.
     */
    uint32_t (*receive)(struct tcp_conn *conn, uint8_t *bytes, uint32_t length, bool lasting);
    /* The peer acknowledged bytes or opened its window. See tcp_release. */
    void (*progress)(struct tcp_conn *conn);
    /* The peer will send no more. */
    void (*peer_finished)(struct tcp_conn *conn);
    /*
     * The last call, made only from tcp_flush; the stack is done with the memory. The owner clears
     * or takes what is left in `send_queue`.
     */
    void (*ended)(struct tcp_conn *conn, enum tcp_end end);
};

struct tcp_listener {
    /* Whether this peer may connect to this address and port. A no is answered with a reset. */
    bool (*admit)(struct tcp_stack *stack, const struct flow_key *key);
    /* Memory for a connection that was admitted, or NULL. The stack initialises it. */
    struct tcp_conn *(*allocate)(struct tcp_stack *stack);
    const struct tcp_handler *handler;
};

struct tcp_settings {
    struct net *net;
    struct flow_table *flows;
    struct timer_wheel *timers;
    struct counters *counters;
    struct pool *send_chunks;
    struct pool *reassembly_chunks;
    const struct tcp_listener *listener;
    uint32_t max_half_open; /* beyond this, SYN cookies */
    struct hash_secret secret;
};

struct tcp_stack {
    struct tcp_settings with;
    uint32_t receive_window; /* the owner may lower it from TCP_MAX_WINDOW when memory is short */
    uint32_t half_open;
    uint64_t cookies_valid_until;
    struct list owing; /* connections that tcp_flush must visit */
};

enum tcp_recovery {
    TCP_RECOVERY_NONE,
    TCP_RECOVERY_FAST,
    TCP_RECOVERY_TIMEOUT,
};

/* Owners read `flow.key`, `state`, `stack` and `send_queue`. Short names are those of RFC 9293. */
struct tcp_conn {
    struct flow_entry flow;
    struct tcp_stack *stack;
    const struct tcp_handler *handler;

    /* All that receiving in order and acknowledging touch beside the above. */
    struct list owing;
    uint64_t heard_at;
    uint32_t rcv_nxt;
    uint32_t rcv_edge; /* right edge of the window offered */
    uint32_t rcv_acked;
    uint32_t snd_una;
    uint32_t snd_nxt;
    uint32_t snd_wnd;
    uint32_t snd_wl1;
    uint32_t ts_recent;
    uint8_t state; /* enum tcp_state */
    uint8_t snd_scale;
    uint8_t rcv_scale;
    bool has_timestamps;
    bool has_sack;
    bool owes_ack;
    bool fin_wanted;
    bool fin_sent;

    struct tls_session *session; /* for lib/stream; TCP only clears it */
    struct tcp_reassembly *reassembly;
    struct net_path path;
    uint32_t ts_offset;
    uint32_t withheld;
    uint32_t queue_seq; /* sequence number of the first byte of `send_queue` */
    uint32_t queue_end; /* and of the byte after its last */
    uint32_t mss;       /* payload of a full segment */
    uint32_t cwnd;
    uint8_t recovery; /* enum tcp_recovery */
    uint16_t duplicate_acks;
    uint8_t backoff;
    uint8_t end; /* enum tcp_end */
    bool is_half_open;
    bool owes_syn;
    bool has_scaling;
    bool has_rtt;
    bool timed_was_resent;
    bool is_timing;
    bool tail_probed;
    bool path_probed;
    struct byte_queue send_queue;

    uint32_t ssthresh;
    uint32_t acked_in_window;
    uint32_t max_snd_wnd;
    uint32_t peer_mss;
    uint32_t recover;     /* recovery ends when this is acknowledged */
    uint32_t lost_end;    /* what is not selectively acknowledged below this counts as lost */
    uint32_t resend_next; /* and has been sent again below this */
    uint32_t timed_seq;
    uint32_t srtt_8;   /* milliseconds times 8 */
    uint32_t rttvar_4; /* milliseconds times 4 */
    uint64_t timed_at;
    uint64_t waiting_since; /* start of the retransmission or persist timer, or 0 */
    uint64_t progress_at;
    uint64_t sent_at;
    uint64_t challenged_at;
    uint64_t mss_lowered_at;
    struct timer timer;
    struct scoreboard scoreboard;
};

void tcp_stack_init(struct tcp_stack *stack, const struct tcp_settings *settings);

/* `flow` is the segment's entry in the flow table, or NULL. */
void tcp_input(struct tcp_stack *stack, struct flow_entry *flow, const struct segment *segment);
void tcp_input_error(struct flow_entry *flow, const struct segment_error *error);

/* Ends a round: sends what is owed, and reports the connections that have ended. */
void tcp_flush(struct tcp_stack *stack);

/* False, with no callback to come, if there is no path or no free source port. */
bool tcp_connect(struct tcp_stack *stack, struct tcp_conn *conn, const struct tcp_handler *handler,
                 const struct ip_endpoint *remote);

/* The same with a source that the caller has chosen. No other connection may have the key. */
void tcp_connect_as(struct tcp_stack *stack, struct tcp_conn *conn,
                    const struct tcp_handler *handler, const struct flow_key *key,
                    const struct net_path *path);

/* Sends a FIN after what is queued. Receiving goes on. */
void tcp_shutdown(struct tcp_conn *conn);

/* Acknowledges what was taken and sends a reset. */
void tcp_abort(struct tcp_conn *conn);

/* Aborts with no `ended` to come, so the memory is free at once. Not from its own callbacks. */
void tcp_discard(struct tcp_conn *conn);

/* Narrows the window by the bytes that the owner has taken and not yet dealt with. */
void tcp_withhold(struct tcp_conn *conn, uint32_t bytes);

/* Whether the peer has been, or is about to be, offered room for a segment. */
bool tcp_is_window_open(const struct tcp_conn *conn);

/* Lets two segments into a closed window, whatever is withheld. */
void tcp_let_some_in(struct tcp_conn *conn);

const char *tcp_end_text(enum tcp_end end);

/* Sends what the windows allow of the queue now, and a last short segment only if `push`. */
void tcp_send_now(struct tcp_conn *conn, bool push);

static inline void tcp_owe(struct tcp_conn *conn)
{
    if (!list_is_linked(&conn->owing))
        list_append(&conn->stack->owing, &conn->owing);
}

/* Queues all of the bytes, or none if chunks are short. For an established connection. */
static inline bool tcp_write(struct tcp_conn *conn, const void *bytes, uint32_t length)
{
    enum {
        SEND_WHILE_CACHED = 32768
    };
    if (UNLIKELY(
            !byte_queue_append(&conn->send_queue, conn->stack->with.send_chunks, bytes, length)))
        return false;
    conn->queue_end += length;
    tcp_owe(conn);
    if (conn->queue_end - conn->snd_nxt >= SEND_WHILE_CACHED)
        tcp_send_now(conn, false);
    return true;
}

/* Whether more bytes would leave soon. An idle connection says yes, so as to probe the window. */
static inline bool tcp_has_room(const struct tcp_conn *conn)
{
    uint32_t unacknowledged = conn->queue_end - conn->snd_una;
    return unacknowledged < MIN(conn->snd_wnd, 2 * conn->cwnd) || unacknowledged == 0;
}

/* Bytes at the front of `send_queue` that the peer has acknowledged. */
static inline uint32_t tcp_acknowledged(const struct tcp_conn *conn)
{
    return (uint32_t)MIN(conn->snd_una - conn->queue_seq, conn->send_queue.length);
}

/* Frees acknowledged bytes. They are kept until then, so that an owner can keep whole messages. */
static inline void tcp_release(struct tcp_conn *conn, uint32_t length)
{
    byte_queue_drop(&conn->send_queue, conn->stack->with.send_chunks, length);
    conn->queue_seq += length;
}

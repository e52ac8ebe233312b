#include "tcp/internal.h"

void tcp_stack_init(struct tcp_stack *stack, const struct tcp_settings *settings)
{
    *stack = (struct tcp_stack){.with = *settings, .receive_window = TCP_MAX_WINDOW};
    list_init(&stack->owing);
}

const char *tcp_end_text(enum tcp_end end)
{
    static const char *const texts[] = {
        [TCP_END_CLOSED] = "connection closed",
        [TCP_END_ABORTED] = "connection aborted",
        [TCP_END_REFUSED] = "connection refused",
        [TCP_END_RESET] = "connection reset by the peer",
        [TCP_END_TIMED_OUT] = "no answer",
        [TCP_END_UNREACHABLE] = "a router reports it unreachable",
    };
    return texts[end];
}

void tcp_set_mss(struct tcp_conn *conn, uint32_t max_segment)
{
    conn->mss = MIN(conn->peer_mss, max_segment - (uint32_t)sizeof(struct tcp_header)) -
                (conn->has_timestamps ? TCP_TIMESTAMPS_LENGTH : 0);
}

void tcp_leave_half_open(struct tcp_conn *conn)
{
    conn->stack->half_open -= conn->is_half_open;
    conn->is_half_open = false;
}

void tcp_end(struct tcp_conn *conn, enum tcp_end end)
{
    tcp_leave_half_open(conn);
    flow_remove(conn->stack->with.flows, &conn->flow);
    timer_cancel(&conn->timer);
    conn->state = TCP_STATE_CLOSED;
    conn->end = (uint8_t)end;
    tcp_owe(conn);
}

void tcp_shutdown(struct tcp_conn *conn)
{
    if (conn->state == TCP_STATE_SYN_SENT || conn->state == TCP_STATE_SYN_RECEIVED) {
        tcp_abort(conn);
    } else if (conn->state == TCP_STATE_ESTABLISHED || conn->state == TCP_STATE_CLOSE_WAIT) {
        conn->state =
            conn->state == TCP_STATE_ESTABLISHED ? TCP_STATE_FIN_WAIT_1 : TCP_STATE_LAST_ACK;
        conn->fin_wanted = true;
        tcp_owe(conn);
    }
}

void tcp_abort(struct tcp_conn *conn)
{
    if (conn->state == TCP_STATE_CLOSED)
        return;
    if (conn->owes_ack)
        tcp_send_ack(conn);
    if (conn->state != TCP_STATE_SYN_SENT && conn->state != TCP_STATE_TIME_WAIT)
        tcp_send_reset(conn);
    tcp_end(conn, TCP_END_ABORTED);
}

void tcp_discard(struct tcp_conn *conn)
{
    /* The peer has had everything, and a reset could make it throw away what it has not read. */
    if (conn->state == TCP_STATE_FIN_WAIT_2)
        tcp_end(conn, TCP_END_ABORTED);
    tcp_abort(conn);
    list_remove(&conn->owing);
    tcp_reassembly_free(conn);
}

void tcp_withhold(struct tcp_conn *conn, uint32_t bytes)
{
    conn->withheld = bytes;
    /* Worth a segment of its own only when the window at least doubles. */
    if (conn->state != TCP_STATE_CLOSED &&
        tcp_window_wanted(conn) >= 2 * tcp_offered(conn) + conn->mss)
        tcp_owe_ack(conn);
}

bool tcp_is_window_open(const struct tcp_conn *conn)
{
    return MAX(tcp_offered(conn), tcp_window_wanted(conn)) >= conn->mss;
}

void tcp_let_some_in(struct tcp_conn *conn)
{
    if (conn->state == TCP_STATE_CLOSED || tcp_offered(conn) >= 2 * conn->mss)
        return;
    conn->rcv_edge = conn->rcv_nxt + 2 * conn->mss;
    tcp_owe_ack(conn);
}

void tcp_flush(struct tcp_stack *stack)
{
    struct list blocked;
    list_init(&blocked);
    for (struct list *link; (link = list_take(&stack->owing));) {
        struct tcp_conn *conn = CONTAINER_OF(link, struct tcp_conn, owing);
        if (UNLIKELY(conn->state == TCP_STATE_CLOSED)) {
            tcp_reassembly_free(conn);
            conn->handler->ended(conn, conn->end);
        } else if (UNLIKELY(!tcp_send_owed(conn))) {
            list_append(&blocked, link);
        }
    }
    /* The first of them had its turn at the port, so it goes last. */
    struct list *first = list_take(&blocked);
    list_move_all(&stack->owing, &blocked);
    if (first)
        list_append(&stack->owing, first);
}

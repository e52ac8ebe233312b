/* An open TLS connection: plain text into records and back. */
#include "stream/session.h"

enum {
    RETRY_MS = 5,
    /* RFC 8446, 5.5, allows AES-GCM about 24 million records on one key. */
    RECORDS_PER_KEY = 1 << 23,
};

bool records_write_to_tcp(struct tls_pipe *pipe, const void *bytes, size_t length)
{
    struct tcp_conn *conn = CONTAINER_OF(pipe, struct tls_session, pipe)->conn;
    return !conn->fin_wanted && conn->state != TCP_STATE_CLOSED &&
           tcp_write(conn, bytes, (uint32_t)length);
}

static COLD void fail_as_openssl_says(struct tls_session *session)
{
    struct error cause;
    tls_describe_failure(session->connection, &cause);
    session_fail(session, cause.text);
}

static bool can_read(const struct tls_session *session)
{
    return session->state == TLS_OPEN && session->untaken.length == 0 &&
           session->conn->state != TCP_STATE_CLOSED;
}

static void retry_soon(struct tls_session *session)
{
    struct timer_wheel *timers = session->layer->timers;
    timer_set_by(timers, &session->retry, timers->now + RETRY_MS);
}

static void pass_on(struct tls_session *session, uint8_t *plain, uint32_t length)
{
    uint32_t taken = session->handler->tcp.receive(session->conn, plain, length, false);
    if (LIKELY(taken == length))
        return;
    if (byte_queue_append(&session->untaken, &session->layer->chunks, plain + taken,
                          length - taken))
        retry_soon(session);
    else
        session_fail(session, "TLS: out of memory");
}

uint32_t records_read(struct tls_session *session, const uint8_t *bytes, uint32_t length)
{
    uint8_t *plain = session->layer->incoming;
    session->pipe.input = bytes;
    session->pipe.input_length = length;
    while (session->pipe.input_length > 0 && can_read(session)) {
        size_t count;
        if (SSL_read_ex(session->connection, plain, STREAM_RECORD, &count)) {
            pass_on(session, plain, (uint32_t)count);
            continue;
        }
        int outcome = SSL_get_error(session->connection, 0);
        if (outcome == SSL_ERROR_ZERO_RETURN) {
            session->handler->tcp.peer_finished(session->conn);
            session->pipe.input_length = 0;
        } else if (outcome != SSL_ERROR_WANT_READ) {
            fail_as_openssl_says(session);
        }
    }
    uint32_t taken = length - (uint32_t)session->pipe.input_length;
    session->pipe.input_length = 0;
    return taken;
}

void records_catch_up(struct tls_session *session)
{
    struct pool *chunks = &session->layer->chunks;
    struct tcp_conn *conn = session->conn;
    for (uint32_t length, taken; session->untaken.length > 0 && session->state == TLS_OPEN;) {
        uint8_t *plain = byte_queue_front(&session->untaken, &length);
        taken = session->handler->tcp.receive(conn, plain, length, false);
        byte_queue_drop(&session->untaken, chunks, taken);
        if (taken < length) {
            retry_soon(session);
            return;
        }
    }
    for (uint32_t length; session->undecrypted.length > 0 && can_read(session);) {
        const uint8_t *bytes = byte_queue_front(&session->undecrypted, &length);
        byte_queue_drop(&session->undecrypted, chunks, records_read(session, bytes, length));
    }
    if (session->peer_has_finished && can_read(session))
        session->handler->tcp.peer_finished(conn);
}

/* With many records in flight the last mark grows, which only delays the news of some. */
static void mark_record(struct tls_session *session, uint32_t plain_length)
{
    if (session->mark_count < STREAM_MARKS)
        session->marks[session->mark_count++].plain_length = 0;
    session->marks[session->mark_count - 1].end_seq = session->conn->queue_end;
    session->marks[session->mark_count - 1].plain_length += plain_length;
    session->sealed += plain_length;
}

bool records_seal(struct tls_session *session, bool short_ones_too)
{
    const struct pool *chunks = session->conn->stack->with.send_chunks;
    uint8_t *plain = session->layer->outgoing;
    while (session->state == TLS_OPEN && session->conn->state != TCP_STATE_CLOSED) {
        uint32_t length = (uint32_t)MIN(session->written.length - session->sealed, STREAM_RECORD);
        if (length == 0)
            break;
        if ((length < STREAM_RECORD && !short_ones_too) ||
            chunks->available <= byte_queue_chunks_for(length))
            return false;
        if (UNLIKELY(++session->records % RECORDS_PER_KEY == 0))
            SSL_key_update(session->connection, SSL_KEY_UPDATE_NOT_REQUESTED);
        byte_queue_read(&session->written, session->sealed, plain, length);
        if (SSL_write(session->connection, plain, (int)length) > 0)
            mark_record(session, length);
        else
            fail_as_openssl_says(session);
    }
    return true;
}

void records_take_acknowledged(struct tls_session *session)
{
    struct tcp_conn *conn = session->conn;
    tcp_release(conn, tcp_acknowledged(conn));
    uint32_t done = 0;
    for (; done < session->mark_count && !seq_before(conn->snd_una, session->marks[done].end_seq);
         done++)
        session->acknowledged += session->marks[done].plain_length;
    session->mark_count -= done;
    memmove(session->marks, session->marks + done, session->mark_count * sizeof *session->marks);
}

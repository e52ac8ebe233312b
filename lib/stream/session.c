/* A TLS session's life: it stands between TCP and the owner, and has its handshake run elsewhere.
 */
#include "stream/session.h"

#include <openssl/err.h>
#include <stdio.h>

enum {
    MAX_HANDSHAKES = 2048,
    /* A handshake whose peer has owed its next step for this long may lose its place. */
    PATIENCE_MS = 1000,
    /* What OpenSSL allocates while a record comes in. */
    RECORD_BUFFER = 17 << 10,
    MAX_UNDECRYPTED = 128 << 10,
    /* Left for plain text that an owner could not take, which has been acknowledged already. */
    CHUNKS_FOR_UNTAKEN = 256,
};

void tls_layer_init(struct tls_layer *layer, struct arena *arena, SSL_CTX *context,
                    uint32_t max_sessions, struct timer_wheel *timers,
                    void (*submit)(void *owner, struct handshake_job *job), void *owner)
{
    layer->context = context;
    layer->timers = timers;
    layer->submit = submit;
    layer->owner = owner;
    list_init(&layer->awaiting_job);
    list_init(&layer->unsealed);
    list_init(&layer->accepting);
    if (!context)
        return;
    pool_init(&layer->sessions, arena, sizeof(struct tls_session), max_sessions + STREAM_MAX_JOBS);
    pool_init(&layer->jobs, arena, sizeof(struct handshake_job), STREAM_MAX_JOBS);
    pool_init(&layer->chunks, arena, CHUNK_SIZE, MAX_HANDSHAKES + CHUNKS_FOR_UNTAKEN);
}

static void leave_state(struct tls_session *session, int next)
{
    session->layer->handshakes -= session->state == TLS_HANDSHAKING;
    session->state = next;
    list_remove(&session->accepting);
}

static void charge(struct tls_session *session, int64_t bytes)
{
    bytes = MAX(bytes, -session->heap_bytes);
    session->heap_bytes += bytes;
    session->layer->heap_bytes += bytes;
}

static void note_answer(struct tls_session *session)
{
    if (session->host)
        return;
    session->answered_at = session->layer->timers->now;
    list_remove(&session->accepting);
    list_append(&session->layer->accepting, &session->accepting);
}

static void free_connection(struct tls_session *session)
{
    SSL_free(session->connection);
    session->connection = NULL;
    charge(session, -session->heap_bytes);
}

/* Counts the limit that leaves no room, and returns its cause. NULL if there is room. */
static const char *count_refusal(const struct tls_layer *layer, const struct tcp_conn *conn)
{
    bool is_crowded = layer->handshakes > MAX_HANDSHAKES;
    if (!is_crowded && layer->heap_bytes <= layer->max_heap_bytes)
        return NULL;
    conn->stack->with.counters
        ->of[is_crowded ? COUNT_REFUSED_MAX_HANDSHAKES : COUNT_REFUSED_TLS_MEMORY]++;
    return is_crowded ? "TLS: too many handshakes are under way" : "TLS: tls_memory is used up";
}

/* The handshake that its peer has kept waiting longest, if that is long, or else `newcomer`. */
static struct tls_session *choose_loser(struct tls_session *newcomer)
{
    const struct tls_layer *layer = newcomer->layer;
    if (list_is_empty(&layer->accepting))
        return newcomer;
    struct tls_session *oldest = CONTAINER_OF(layer->accepting.next, struct tls_session, accepting);
    bool awaits_peer = !oldest->has_job && !list_is_linked(&oldest->link);
    return awaits_peer && layer->timers->now - oldest->answered_at >= PATIENCE_MS ? oldest
                                                                                  : newcomer;
}

/* Ends handshakes until the limits hold. Dials are exempt, being bounded by their owners. */
static bool make_room_for(struct tls_session *session)
{
    for (const char *cause;
         !session->host && (cause = count_refusal(session->layer, session->conn));) {
        struct tls_session *loser = choose_loser(session);
        session_fail(loser, cause);
        tcp_abort(loser->conn);
        free_connection(loser);
        if (loser == session)
            return false;
    }
    return true;
}

void session_fail(struct tls_session *session, const char *cause)
{
    leave_state(session, TLS_FAILED);
    list_remove(&session->link);
    session->handler->failed(session->conn, cause);
}

static void submit_job(struct tls_session *session)
{
    struct tls_layer *layer = session->layer;
    if (session->has_job || list_is_linked(&session->link))
        return;
    struct handshake_job *job = pool_get(&layer->jobs);
    if (!job) {
        list_append(&layer->awaiting_job, &session->link);
        return;
    }
    job->session = session;
    job->connection = session->connection;
    job->context = session->connection ? NULL : layer->context;
    if (job->context)
        SSL_CTX_up_ref(job->context);
    snprintf(job->host, sizeof job->host, "%s", session->host ?: "");
    job->pipe.input = job->input;
    job->pipe.input_length = MIN(session->undecrypted.length, sizeof job->input);
    byte_queue_read(&session->undecrypted, 0, job->input, (uint32_t)job->pipe.input_length);
    session->connection = NULL;
    session->has_job = true;
    layer->submit(layer->owner, job);
}

static void go_on_with_handshake(struct tls_session *session)
{
    if (session->undecrypted.length > 0)
        submit_job(session);
    else if (session->peer_has_finished && !session->has_job)
        session_fail(session, "TLS: the peer closed the connection during the handshake");
}

static void open_session(struct tls_session *session)
{
    leave_state(session, TLS_OPEN);
    BIO_set_data(SSL_get_rbio(session->connection), &session->pipe);
    tcp_withhold(session->conn, 0);
    session->handler->tcp.established(session->conn);
    records_catch_up(session);
}

static void take_outcome(struct tls_session *session, const struct handshake_job *job)
{
    byte_queue_drop(&session->undecrypted, &session->layer->chunks,
                    (uint64_t)(job->pipe.input - job->input));
    if (job->output_length > 0)
        note_answer(session);
    if (job->heap_growth > 0 && !make_room_for(session))
        return;
    if (job->output_length > 0 &&
        !records_write_to_tcp(&session->pipe, job->output, job->output_length))
        session_fail(session, "TLS: the handshake could not be answered");
    else if (job->outcome == HANDSHAKE_FAILED)
        session_fail(session, job->failure.text);
    else if (job->outcome == HANDSHAKE_DONE)
        open_session(session);
    else
        go_on_with_handshake(session);
}

static void free_session(struct tls_session *session)
{
    free_connection(session);
    pool_put(&session->layer->sessions, session);
}

void tls_layer_take_job(struct tls_layer *layer, struct handshake_job *job)
{
    struct tls_session *session = job->session;
    session->connection = job->connection;
    session->has_job = false;
    charge(session, job->heap_growth);
    if (!session->conn)
        free_session(session);
    else if (session->state == TLS_HANDSHAKING && session->conn->state != TCP_STATE_CLOSED)
        take_outcome(session, job);
    pool_put(&layer->jobs, job);
    struct list *next = list_take(&layer->awaiting_job);
    if (next)
        submit_job(CONTAINER_OF(next, struct tls_session, link));
}

static uint32_t receive(struct tcp_conn *conn, uint8_t *bytes, uint32_t length, bool lasting UNUSED)
{
    struct tls_session *session = conn->session;
    struct pool *chunks = &session->layer->chunks;
    if (LIKELY(session->state != TLS_HANDSHAKING))
        return session->undecrypted.length == 0 ? records_read(session, bytes, length) : 0;
    if (session->undecrypted.length >= MAX_UNDECRYPTED || chunks->available < CHUNKS_FOR_UNTAKEN ||
        !byte_queue_append(&session->undecrypted, chunks, bytes, length))
        return 0;
    submit_job(session);
    return length;
}

static void progress(struct tcp_conn *conn)
{
    records_take_acknowledged(conn->session);
    if (conn->session->state == TLS_OPEN)
        conn->session->handler->tcp.progress(conn);
}

static void peer_finished(struct tcp_conn *conn)
{
    struct tls_session *session = conn->session;
    session->peer_has_finished = true;
    if (session->state == TLS_HANDSHAKING)
        go_on_with_handshake(session);
    else if (session->state == TLS_OPEN)
        records_catch_up(session);
    else
        session->handler->tcp.peer_finished(conn);
}

static void detach(struct tcp_conn *conn)
{
    struct tls_session *session = conn->session;
    byte_queue_clear(&conn->send_queue, conn->stack->with.send_chunks);
    byte_queue_splice(&conn->send_queue, &session->written);
    conn->handler = &session->handler->tcp;
    conn->session = NULL;

    leave_state(session, TLS_FAILED);
    byte_queue_clear(&session->undecrypted, &session->layer->chunks);
    byte_queue_clear(&session->untaken, &session->layer->chunks);
    list_remove(&session->link);
    timer_cancel(&session->retry);
    session->conn = NULL;
    if (!session->has_job)
        free_session(session);
}

static void ended(struct tcp_conn *conn, enum tcp_end end)
{
    detach(conn);
    conn->handler->ended(conn, end);
}

static void retry(struct timer *timer)
{
    records_catch_up(CONTAINER_OF(timer, struct tls_session, retry));
}

bool stream_secure(struct tls_layer *layer, struct tcp_conn *conn,
                   const struct stream_handler *handler, const char *host)
{
    static const struct tcp_handler go_between = {
        .receive = receive, .progress = progress, .peer_finished = peer_finished, .ended = ended};
    if (!layer->context || conn->session)
        return false;
    struct tls_session *session = pool_get(&layer->sessions);
    if (!session) {
        handler->failed(conn, "TLS: out of memory");
        tcp_abort(conn);
        return true;
    }
    *session = (struct tls_session){.conn = conn,
                                    .layer = layer,
                                    .handler = handler,
                                    .pipe.write = records_write_to_tcp,
                                    .host = host,
                                    .retry.expire = retry};
    layer->handshakes++;
    conn->session = session;
    conn->handler = &go_between;
    /* The first window is all that a peer gets until it has proved itself. */
    tcp_withhold(conn, TCP_MAX_WINDOW);
    charge(session, RECORD_BUFFER);
    note_answer(session);
    if (make_room_for(session) && host)
        submit_job(session);
    return true;
}

void stream_discard(struct tcp_conn *conn)
{
    tcp_discard(conn);
    if (conn->session)
        detach(conn);
}

void stream_shutdown(struct tcp_conn *conn)
{
    struct tls_session *session = conn->session;
    if (session && session->state == TLS_OPEN && !conn->fin_wanted &&
        conn->state != TCP_STATE_CLOSED) {
        if (!records_seal(session, true)) {
            tcp_abort(conn);
            return;
        }
        if (session->state == TLS_OPEN && SSL_shutdown(session->connection) < 0)
            ERR_clear_error();
    }
    tcp_shutdown(conn);
}

bool stream_peer_may_be_database(const struct tcp_conn *conn, const char *name)
{
    return !conn->session || tls_peer_is_database(conn->session->connection, name);
}

bool stream_write_secure(struct tls_session *session, const void *bytes, uint32_t length)
{
    if (!byte_queue_append(&session->written, session->conn->stack->with.send_chunks, bytes,
                           length))
        return false;
    if (!list_is_linked(&session->link))
        list_append(&session->layer->unsealed, &session->link);
    if (session->written.length - session->sealed >= STREAM_RECORD)
        records_seal(session, false);
    return true;
}

void tls_layer_flush(struct tls_layer *layer)
{
    LIST_EACH (link, &layer->unsealed)
        if (records_seal(CONTAINER_OF(link, struct tls_session, link), true))
            list_remove(link);
}

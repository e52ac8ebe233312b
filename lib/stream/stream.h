/*
 * A connection's bytes, in the clear or through TLS. Once stream_secure has put a session between
 * TCP and the owner, the owner's handler and the functions below see plain text only, just as they
 * would without it. OpenSSL does the records; another thread does the handshakes.
 * The owning worker only.
 */
#pragma once

#include "stream/handshake.h"
#include "tcp/tcp.h"

enum {
    STREAM_MAX_JOBS = 64,
    STREAM_RECORD = SSL3_RT_MAX_PLAIN_LENGTH,
    STREAM_MARKS = 16,
};

/* All TLS of one worker. */
struct tls_layer {
    SSL_CTX *context; /* for new connections; NULL without encryption */
    struct timer_wheel *timers;
    struct pool sessions;
    struct pool jobs;
    struct pool chunks; /* for bytes that must wait before they can be read */
    uint32_t handshakes;
    int64_t heap_bytes;     /* that OpenSSL holds for the sessions */
    int64_t max_heap_bytes; /* the owner sets it; sessions that are accepted cannot pass it */
    struct list accepting;  /* in their handshakes; first the one that was answered longest ago */
    struct list awaiting_job;
    struct list unsealed;
    /* Has a job run, and then passed to tls_layer_take_job. It must take STREAM_MAX_JOBS. */
    void (*submit)(void *owner, struct handshake_job *job);
    void *owner;
    uint8_t incoming[STREAM_RECORD];
    uint8_t outgoing[STREAM_RECORD];
};

/* The owner of a connection that may have TLS. */
struct stream_handler {
    /* `established` is called again after the handshake, and `peer_finished` may be. */
    struct tcp_handler tcp;
    /* Nothing more will be read or written. The owner closes the connection. */
    void (*failed)(struct tcp_conn *conn, const char *cause);
};

struct tls_session {
    struct tcp_conn *conn; /* NULL if it ended while a job was out */
    struct tls_layer *layer;
    const struct stream_handler *handler;
    SSL *connection;
    struct tls_pipe pipe;
    enum {
        TLS_HANDSHAKING,
        TLS_OPEN,
        TLS_FAILED
    } state;
    bool has_job;
    bool peer_has_finished;
    const char *host;

    /* Plain text stays until it is acknowledged, so that it can go again on another connection. */
    struct byte_queue written;
    uint32_t sealed;       /* bytes of it that have gone into records */
    uint32_t acknowledged; /* and whose records the peer has acknowledged */
    uint32_t records;
    uint32_t mark_count;
    struct {
        uint32_t end_seq;
        uint32_t plain_length;
    } marks[STREAM_MARKS];

    struct byte_queue undecrypted;
    struct byte_queue untaken; /* plain text that the owner had no room for */
    struct list link;          /* in one of the layer's lists */
    struct timer retry;
    struct list accepting;
    uint64_t answered_at;
    int64_t heap_bytes;
};

/* Reserves nothing if `context` is NULL. */
void tls_layer_init(struct tls_layer *layer, struct arena *arena, SSL_CTX *context,
                    uint32_t max_sessions, struct timer_wheel *timers,
                    void (*submit)(void *owner, struct handshake_job *job), void *owner);
void tls_layer_take_job(struct tls_layer *layer, struct handshake_job *job);

/* Puts what was written into records. Call it before tcp_flush. */
void tls_layer_flush(struct tls_layer *layer);

/*
 * For an `established` callback. If the layer has a context and the connection no session yet, it
 * begins the handshake and returns true. `host` is NULL when accepting, and must outlive it.
 */
bool stream_secure(struct tls_layer *layer, struct tcp_conn *conn,
                   const struct stream_handler *handler, const char *host);

/* tcp_discard. What was written and not released is left in `send_queue`, as it is when it ends. */
void stream_discard(struct tcp_conn *conn);

void stream_shutdown(struct tcp_conn *conn);

/* True without TLS, where only the address tells who the peer is. */
bool stream_peer_may_be_database(const struct tcp_conn *conn, const char *name);

bool stream_write_secure(struct tls_session *session, const void *bytes, uint32_t length);

/* The plain text that was written and not released. */
static inline struct byte_queue *stream_written(struct tcp_conn *conn)
{
    return conn->session ? &conn->session->written : &conn->send_queue;
}

/* These are as their tcp_ namesakes. */

static inline bool stream_write(struct tcp_conn *conn, const void *bytes, uint32_t length)
{
    return conn->session ? stream_write_secure(conn->session, bytes, length)
                         : tcp_write(conn, bytes, length);
}

static inline uint32_t stream_acknowledged(const struct tcp_conn *conn)
{
    return conn->session ? conn->session->acknowledged : tcp_acknowledged(conn);
}

static inline void stream_release(struct tcp_conn *conn, uint32_t length)
{
    struct tls_session *session = conn->session;
    if (!session) {
        tcp_release(conn, length);
        return;
    }
    byte_queue_drop(&session->written, conn->stack->with.send_chunks, length);
    session->sealed -= length;
    session->acknowledged -= length;
}

/* A stream of checked frames on a socket that never blocks, in TLS or not. One thread only. */
#pragma once

#include <openssl/ssl.h>

#include "base/error.h"
#include "client/buffer.h"
#include "frame/frame.h"

struct connection {
    int socket; /* -1 while it is closed */
    SSL *tls;
    BIO_METHOD *sink; /* how `tls` writes to `encrypted` */
    bool is_greeted;
    bool has_more_input; /* which polling the socket may not show */
    struct buffer input;
    struct buffer output;
    struct buffer encrypted; /* TLS records that the socket has not taken */
};

/*
 * Takes over the socket, even if it fails, and queues a HELLO. `tls` and `database` may be NULL.
 * `host` is what was dialled, or NULL for a socket that was accepted.
 */
bool connection_start(struct connection *connection, int socket, SSL_CTX *tls, const char *host,
                      const char *database, struct error *error);

/* Leaves it closed and ready to start again. */
void connection_close(struct connection *connection);

/*
 * Reads a bounded amount, and passes each frame to `take`, which may refuse it as out of place.
 * False once the connection is of no more use; the error is empty if the peer simply closed it.
 */
bool connection_read(struct connection *connection,
                     bool (*take)(struct connection *connection, const struct frame_header *frame),
                     struct error *error);

/* Room for a frame, which counts as written. NULL while too much waits for the socket. */
void *connection_reserve(struct connection *connection, uint32_t length);

/* Hands the socket as much as it takes. */
bool connection_flush(struct connection *connection, struct error *error);

/* Whether bytes wait for the socket to become writable. */
static inline bool connection_is_backed_up(const struct connection *connection)
{
    return buffer_length(connection->tls ? &connection->encrypted : &connection->output) > 0;
}

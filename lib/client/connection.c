#include "client/connection.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tls/context.h"

enum {
    READ_SIZE = 128 << 10,
    READ_BUDGET = 1 << 20,
    MAX_OUTPUT = 256 << 10,
    SILENCE_LIMIT_SECONDS = 15,
};

/* A forwarder that is killed sends no FIN or reset, so silence has to end the connection. */
static void set_socket_options(int socket)
{
    static const int options[][3] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},
        {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, SILENCE_LIMIT_SECONDS / 3},
        {IPPROTO_TCP, TCP_KEEPINTVL, SILENCE_LIMIT_SECONDS / 3},
        {IPPROTO_TCP, TCP_USER_TIMEOUT, SILENCE_LIMIT_SECONDS * 1000},
    };
    for (size_t i = 0; i < ARRAY_SIZE(options); i++)
        (void)setsockopt(socket, options[i][0], options[i][1], &options[i][2], sizeof(int));
}

static int take_records(BIO *sink, const char *bytes, size_t length, size_t *written)
{
    *written = length;
    return buffer_append(BIO_get_data(sink), bytes, length);
}

static long control_sink(BIO *sink UNUSED, int command, long number UNUSED, void *pointer UNUSED)
{
    return command == BIO_CTRL_FLUSH;
}

/* OpenSSL's own writes to a socket would take a system call a record, and could raise SIGPIPE. */
static BIO *create_sink(struct connection *connection)
{
    BIO_METHOD *method = connection->sink = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "records");
    if (!method)
        return NULL;
    BIO_meth_set_write_ex(method, take_records);
    BIO_meth_set_ctrl(method, control_sink);
    BIO *sink = BIO_new(method);
    if (sink)
        BIO_set_data(sink, &connection->encrypted);
    return sink;
}

static bool start_tls(struct connection *connection, SSL_CTX *context, const char *host)
{
    if (!(connection->tls = tls_connection_create(context, host)))
        return false;
    SSL_set_bio(connection->tls, BIO_new_socket(connection->socket, BIO_NOCLOSE),
                create_sink(connection));
    SSL_set_options(connection->tls, SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_set_read_ahead(connection->tls, 1);
    SSL_set_default_read_buffer_len(connection->tls, READ_SIZE / 2);
    return SSL_get_rbio(connection->tls) && SSL_get_wbio(connection->tls);
}

bool connection_start(struct connection *connection, int socket, SSL_CTX *tls, const char *host,
                      const char *database, struct error *error)
{
    *connection = (struct connection){.socket = socket, .has_more_input = tls && host};
    set_socket_options(socket);
    struct frame_hello hello = frame_make_hello(0, database ? (uint16_t)strlen(database) : 0);
    return ((!tls || start_tls(connection, tls, host)) &&
            buffer_append(&connection->output, &hello, sizeof hello) &&
            buffer_append(&connection->output, database ?: "", hello.database_length)) ||
           error_set(error, "out of memory");
}

static bool send_buffer(int socket, struct buffer *buffer, struct error *error)
{
    if (buffer_length(buffer) == 0)
        return true;
    ssize_t sent = send(socket, buffer_front(buffer), buffer_length(buffer), MSG_NOSIGNAL);
    if (sent < 0)
        return errno == EAGAIN || error_set(error, "%s", strerror(errno));
    buffer_drop(buffer, (size_t)sent);
    return true;
}

static bool send_records(struct connection *connection, struct error *error)
{
    return send_buffer(connection->socket, &connection->encrypted, error);
}

void connection_close(struct connection *connection)
{
    /* An alert tells the peer why its handshake failed. */
    (void)send_records(connection, &(struct error){""});
    SSL_free(connection->tls);
    BIO_meth_free(connection->sink);
    if (connection->socket >= 0)
        close(connection->socket);
    buffer_free(&connection->input);
    buffer_free(&connection->output);
    buffer_free(&connection->encrypted);
    *connection = (struct connection){.socket = -1};
}

void *connection_reserve(struct connection *connection, uint32_t length)
{
    bool has_room = connection->socket >= 0 && buffer_length(&connection->output) < MAX_OUTPUT;
    return has_room ? buffer_extend(&connection->output, length) : NULL;
}

bool connection_flush(struct connection *connection, struct error *error)
{
    struct buffer *output = &connection->output;
    if (!connection->tls)
        return send_buffer(connection->socket, output, error);
    if (!send_records(connection, error))
        return false;
    if (buffer_length(output) == 0 || connection_is_backed_up(connection) ||
        !SSL_is_init_finished(connection->tls))
        return true;

    for (size_t written; buffer_length(output) > 0; buffer_drop(output, written)) {
        ERR_clear_error();
        if (!SSL_write_ex(connection->tls, buffer_front(output), buffer_length(output), &written))
            return tls_describe_failure(connection->tls, error);
    }
    return send_records(connection, error);
}

/* `length` is 0 if nothing has come. */
static bool receive(struct connection *connection, char *room, size_t *length, struct error *error)
{
    *length = 0;
    if (connection->tls) {
        ERR_clear_error();
        if (SSL_read_ex(connection->tls, room, READ_SIZE, length))
            return true;
        int reason = SSL_get_error(connection->tls, 0);
        if (reason == SSL_ERROR_SYSCALL && errno != 0)
            return error_set(error, "%s", strerror(errno));
        return reason == SSL_ERROR_WANT_READ ||
               (reason != SSL_ERROR_ZERO_RETURN && tls_describe_failure(connection->tls, error));
    }
    ssize_t received = recv(connection->socket, room, READ_SIZE, 0);
    if (received < 0)
        return errno == EAGAIN || error_set(error, "%s", strerror(errno));
    *length = (size_t)received;
    return received > 0;
}

static enum frame_fault cut_frames(struct connection *connection,
                                   bool (*take)(struct connection *, const struct frame_header *))
{
    struct buffer *input = &connection->input;
    while (buffer_length(input) >= sizeof(struct frame_header)) {
        const struct frame_header *frame = (const struct frame_header *)buffer_front(input);
        enum frame_fault fault = frame_check_start(frame, connection->is_greeted);
        if (fault != FRAME_OK || frame->length > buffer_length(input))
            return fault;
        if ((fault = frame_check_whole(frame)) != FRAME_OK)
            return fault;
        connection->is_greeted = true;
        if (!take(connection, frame))
            return FRAME_OUT_OF_PLACE;
        buffer_drop(input, frame->length);
    }
    return FRAME_OK;
}

bool connection_read(struct connection *connection,
                     bool (*take)(struct connection *connection, const struct frame_header *frame),
                     struct error *error)
{
    error->text[0] = '\0';
    connection->has_more_input = true;
    for (size_t total = 0, length; connection->has_more_input && total < READ_BUDGET;
         total += length) {
        char *room = buffer_reserve(&connection->input, READ_SIZE);
        if (!room)
            return error_set(error, "out of memory");
        if (!receive(connection, room, &length, error))
            return false;
        connection->input.end += length;
        connection->has_more_input = connection->tls ? length > 0 : length == READ_SIZE;

        enum frame_fault fault = cut_frames(connection, take);
        if (fault == FRAME_NOT_HELLO)
            return error_set(error,
                             "its first frame is no HELLO; are both sides set alike for TLS?");
        if (fault != FRAME_OK)
            return error_set(error, "%s", frame_fault_text(fault));
    }
    return true;
}

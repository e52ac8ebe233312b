#include "stream/handshake.h"

#include <pthread.h>
#include <string.h>

#include "stream/heap.h"

static BIO_METHOD *pipe_method;

static int read_pipe(BIO *bio, char *out, size_t room, size_t *length)
{
    struct tls_pipe *pipe = BIO_get_data(bio);
    *length = MIN(room, pipe->input_length);
    if (*length == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(out, pipe->input, *length);
    pipe->input += *length;
    pipe->input_length -= *length;
    return 1;
}

static int write_pipe(BIO *bio, const char *bytes, size_t length, size_t *written)
{
    struct tls_pipe *pipe = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    *written = length;
    return pipe->write(pipe, bytes, length);
}

static long control_pipe(BIO *bio UNUSED, int command, long number UNUSED, void *pointer UNUSED)
{
    return command == BIO_CTRL_FLUSH;
}

static void make_pipe_method(void)
{
    pipe_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "pipe");
    if (!pipe_method)
        return;
    BIO_meth_set_read_ex(pipe_method, read_pipe);
    BIO_meth_set_write_ex(pipe_method, write_pipe);
    BIO_meth_set_ctrl(pipe_method, control_pipe);
}

static bool write_output(struct tls_pipe *pipe, const void *bytes, size_t length)
{
    struct handshake_job *job = CONTAINER_OF(pipe, struct handshake_job, pipe);
    if (length > sizeof job->output - job->output_length)
        return false;
    memcpy(job->output + job->output_length, bytes, length);
    job->output_length += length;
    return true;
}

static bool begin(struct handshake_job *job)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_pipe_method);
    job->connection = tls_connection_create(job->context, job->host[0] ? job->host : NULL);
    SSL_CTX_free(job->context);
    job->context = NULL;
    BIO *bio = job->connection && pipe_method ? BIO_new(pipe_method) : NULL;
    if (!bio)
        return error_set(&job->failure, "TLS: out of memory");
    BIO_set_init(bio, 1);
    SSL_set_bio(job->connection, bio, bio);
    /* An idle connection would otherwise keep two records' worth of buffers. */
    SSL_set_mode(job->connection, SSL_MODE_RELEASE_BUFFERS);
    return true;
}

static enum handshake_outcome step(struct handshake_job *job)
{
    if (!job->connection && !begin(job))
        return HANDSHAKE_FAILED;
    BIO_set_data(SSL_get_rbio(job->connection), &job->pipe);
    int result = SSL_do_handshake(job->connection);
    if (result == 1)
        return HANDSHAKE_DONE;
    if (SSL_get_error(job->connection, result) == SSL_ERROR_WANT_READ)
        return HANDSHAKE_NEEDS_MORE;
    tls_describe_failure(job->connection, &job->failure);
    return HANDSHAKE_FAILED;
}

void handshake_run(struct handshake_job *job)
{
    int64_t heap_before = tls_heap_balance();
    job->pipe.write = write_output;
    job->output_length = 0;
    job->outcome = step(job);
    if (job->outcome == HANDSHAKE_FAILED) {
        SSL_free(job->connection);
        job->connection = NULL;
    }
    job->heap_growth = tls_heap_balance() - heap_before;
}

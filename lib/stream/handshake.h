/*
 * One step of a TLS handshake, which takes too long for a worker. A worker fills in the job and
 * gives it away; the thread that runs it gives it back. Only its present holder may touch it.
 */
#pragma once

#include "tls/context.h"

enum {
    HANDSHAKE_INPUT = 16 << 10,
    HANDSHAKE_OUTPUT = 32 << 10,
};

/* What a connection's BIO reads from and writes to. */
struct tls_pipe {
    const uint8_t *input;
    size_t input_length;
    bool (*write)(struct tls_pipe *pipe, const void *bytes, size_t length);
};

enum handshake_outcome {
    HANDSHAKE_NEEDS_MORE,
    HANDSHAKE_DONE,
    HANDSHAKE_FAILED,
};

struct handshake_job {
    struct tls_session *session; /* the worker's */
    SSL *connection;             /* made by the first step, and freed by one that fails */
    SSL_CTX *context;            /* a reference that the first step gives up */
    char host[256];              /* that is dialled; empty when accepting */
    struct tls_pipe pipe;
    enum handshake_outcome outcome;
    struct error failure;
    int64_t heap_growth;
    size_t output_length;
    uint8_t input[HANDSHAKE_INPUT];
    uint8_t output[HANDSHAKE_OUTPUT];
};

void handshake_run(struct handshake_job *job);

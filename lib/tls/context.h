/*
 * The rules of mutual TLS (docs/tls.md), the same for the daemon and libshunt: version 1.3 only,
 * both sides prove themselves, and only `ca` is trusted. No DPDK. Any thread.
 */
#pragma once

#include <openssl/ssl.h>
#include <stdint.h>

#include "base/error.h"

/* Paths of PEM files. `certificate` may go on with its intermediates. */
struct tls_files {
    const char *certificate;
    const char *key; /* NULL only to examine the others */
    const char *ca;
};

/* Serves for dialling and accepting alike. SSL_CTX_free frees it. */
SSL_CTX *tls_context_create(const struct tls_files *files, struct error *error);

/* When the certificate, an intermediate or their authority runs out, in seconds since 1970. */
int64_t tls_context_expiry(SSL_CTX *context);

/*
 * A connection that dials `host`, a name or IP address that the peer's certificate must have, or
 * with NULL one that accepts. It has no BIO yet. NULL when out of memory.
 */
SSL *tls_connection_create(SSL_CTX *context, const char *host);

/* Whether the peer's common name, or one of its DNS names, is this database's. Ignores case. */
bool tls_peer_is_database(const SSL *connection, const char *name);

/* Says why the thread's last call on the connection failed, and clears its errors. Always false. */
bool tls_describe_failure(const SSL *connection, struct error *error);

/* Whole days until tls_context_expiry; negative once that has passed. */
int64_t tls_context_days_left(SSL_CTX *context);

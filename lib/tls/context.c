#include "tls/context.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <time.h>

#include "base/address.h"
#include "base/text.h"

/* The first error is the cause; later ones only say who was calling. */
static const char *take_cause(void)
{
    unsigned long code = ERR_get_error();
    ERR_clear_error();
    if (ERR_SYSTEM_ERROR(code))
        return strerror(ERR_GET_REASON(code));
    return ERR_reason_error_string(code) ?: "the connection was closed";
}

static bool loaded(int result, const char *what, const char *path, const char *hint,
                   struct error *error)
{
    bool is_unreadable = ERR_SYSTEM_ERROR(ERR_peek_error());
    return result == 1 || error_set(error, "%s \"%s\": %s%s", what, text_escape_string(path).text,
                                    take_cause(), is_unreadable ? "" : hint);
}

static bool load_files(SSL_CTX *context, const struct tls_files *files, struct error *error)
{
    /* An empty passphrase, or OpenSSL would ask at the terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");
    return loaded(SSL_CTX_use_certificate_chain_file(context, files->certificate), "certificate",
                  files->certificate, "; expected a certificate in PEM", error) &&
           (!files->key ||
            loaded(SSL_CTX_use_PrivateKey_file(context, files->key, SSL_FILETYPE_PEM) == 1 &&
                       SSL_CTX_check_private_key(context) == 1,
                   "key", files->key,
                   "; expected the certificate's own key, in PEM and without a passphrase",
                   error)) &&
           loaded(SSL_CTX_load_verify_file(context, files->ca), "ca", files->ca,
                  "; expected certificates in PEM", error);
}

SSL_CTX *tls_context_create(const struct tls_files *files, struct error *error)
{
    ERR_clear_error();
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:"
                                           "TLS_CHACHA20_POLY1305_SHA256")) {
        error_set(error, "cannot set up TLS: %s", take_cause());
    } else if (load_files(context, files, error)) {
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
        /* Without resumption, every connection is checked against today's `ca` and date. */
        SSL_CTX_set_num_tickets(context, 0);
        SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
        SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE);
        /* Whatever is in `ca` is trusted, even if it is itself an intermediate. */
        X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
        return context;
    }
    SSL_CTX_free(context);
    return NULL;
}

static int64_t expiry_of(const X509 *certificate)
{
    struct tm utc;
    return ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &utc) ? timegm(&utc) : 0;
}

int64_t tls_context_expiry(SSL_CTX *context)
{
    X509 *own = SSL_CTX_get0_certificate(context);
    STACK_OF(X509) *intermediates = NULL;
    SSL_CTX_get0_chain_certs(context, &intermediates);
    int64_t earliest = expiry_of(own);
    X509_STORE_CTX *search = X509_STORE_CTX_new();
    if (search &&
        X509_STORE_CTX_init(search, SSL_CTX_get_cert_store(context), own, intermediates)) {
        /* Whatever the verdict, it leaves as much of the chain as it found. */
        (void)X509_verify_cert(search);
        STACK_OF(X509) *chain = X509_STORE_CTX_get0_chain(search);
        for (int i = 0; i < sk_X509_num(chain); i++)
            earliest = MIN(earliest, expiry_of(sk_X509_value(chain, i)));
    }
    X509_STORE_CTX_free(search);
    ERR_clear_error();
    return earliest;
}

SSL *tls_connection_create(SSL_CTX *context, const char *host)
{
    SSL *connection = SSL_new(context);
    if (!connection)
        return NULL;
    if (!host) {
        SSL_set_accept_state(connection);
        return connection;
    }
    SSL_set_connect_state(connection);
    /* A common name stands for a database, never for a host. */
    SSL_set_hostflags(connection,
                      X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    /* DNS takes a final dot. Certificates have none, and RFC 6066 forbids it in the server name. */
    char name[TLSEXT_MAXLEN_host_name + 1];
    int length = snprintf(name, sizeof name, "%.255s", host);
    if (length > 1 && name[length - 1] == '.')
        name[length - 1] = '\0';
    if (ip_parse(host, &(struct ip_address){{0}})
            ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(connection), host)
            : SSL_set1_host(connection, name) && SSL_set_tlsext_host_name(connection, name))
        return connection;
    SSL_free(connection);
    return NULL;
}

bool tls_peer_is_database(const SSL *connection, const char *name)
{
    X509 *certificate = SSL_get0_peer_certificate(connection);
    /* OpenSSL takes a leading dot to mean any name below it. */
    return certificate && name[0] != '.' &&
           X509_check_host(certificate, name, 0,
                           X509_CHECK_FLAG_ALWAYS_CHECK_SUBJECT | X509_CHECK_FLAG_NO_WILDCARDS,
                           NULL) == 1;
}

bool tls_describe_failure(const SSL *connection, struct error *error)
{
    unsigned long code = ERR_peek_error();
    int reason = ERR_GET_LIB(code) == ERR_LIB_SSL ? ERR_GET_REASON(code) : 0;
    const char *cause = take_cause();
    long verdict = SSL_get_verify_result(connection);
    if (verdict != X509_V_OK)
        return error_set(error, "TLS: the peer's certificate is refused: %s",
                         X509_verify_cert_error_string(verdict));
    if (reason == SSL_R_WRONG_VERSION_NUMBER || reason == SSL_R_PACKET_LENGTH_TOO_LONG ||
        reason == SSL_R_HTTP_REQUEST)
        return error_set(error, "TLS: the peer sent plain text, and encryption is required");
    return error_set(error, "TLS: %s%s", reason > SSL_AD_REASON_OFFSET ? "the peer refused: " : "",
                     cause);
}

int64_t tls_context_days_left(SSL_CTX *context)
{
    enum {
        DAY = 24 * 60 * 60
    };
    int64_t seconds = tls_context_expiry(context) - time(NULL) - 1;
    return seconds >= 0 ? seconds / DAY : (seconds - DAY + 1) / DAY;
}

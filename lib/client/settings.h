/* An application's options, checked and copied, with names looked up. One thread only. */
#pragma once

#include <netdb.h>
#include <openssl/ssl.h>

#include "base/address.h"
#include "base/error.h"
#include "base/guid.h"
#include "client/shunt.h"
#include "route/address.h"

struct settings {
    struct route_parsed_address via;
    struct addrinfo *via_addresses; /* NULL without a forwarder */
    struct addrinfo *listen_addresses;
    struct ip_prefix_list allow;
    char **services; /* ends with NULL */
    size_t service_count;
    struct guid broker_instance;
    char *database;
    SSL_CTX *tls;
    char *tls_paths[3]; /* certificate, key and ca */
    uint64_t tls_stamp; /* of those files when they were last read */
};

/* `settings` starts zeroed, and needs clearing even after a failure. */
bool settings_read(struct settings *settings, const struct shunt_options *options,
                   struct error *error);
void settings_clear(struct settings *settings);

/* Reads the TLS files again if they have changed. If they are unfit, `tls` stays as it was. */
bool settings_renew_tls(struct settings *settings, struct error *error);

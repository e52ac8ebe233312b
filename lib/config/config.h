/*
 * The configuration file (docs/configuration.md), loaded and checked. Loading needs no privilege,
 * device or name service. Any thread may load; a loaded configuration never changes.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/interface.h"
#include "base/region.h"
#include "import/import.h"
#include "route/listener.h"
#include "tds/connection.h"
#include "tls/context.h"

enum {
    CONFIG_MAX_PORTS = 32,
    CONFIG_MAX_ADDRESSES = 4096, /* of Shunt's own; also bounds the listeners */
};

/* Each `place` is "file:line", for errors that only show later. */

struct config_port {
    const char *device; /* a PCI address or a vdev name */
    struct interface ip;
    uint32_t mtu;
    uint32_t vlan; /* zero for untagged */
    const char *place;
};

struct config_endpoint {
    struct ip_endpoints address;
    struct ip_prefix_list allow;
    struct ip_prefix_list learned_allow;
    struct tls_files tls_files; /* all NULL when encryption is disabled */
    SSL_CTX *tls;               /* NULL until config_load_tls, and without encryption */
    uint32_t message_forward_size_mb;
    uint32_t max_connections;
    uint32_t max_hops; /* how many next hops may be in use at once */
    uint32_t drain_seconds;
    uint32_t handshake_seconds;
    uint32_t tls_memory_mb;
    const char *place;
};

/* A <passthrough>. */
struct config_listener {
    struct ip_endpoint address;
    struct ip_prefix_list allow;
    struct route_listener key;
    struct ip_address *sources; /* without any, the address of the port towards the next hop */
    size_t source_count;
    const char *place;
};

/* <passthrough_settings>, or its defaults. The two limits count only at start. */
struct config_passthrough {
    uint32_t max_flows;
    uint32_t max_hops;
    uint32_t hold_seconds;
    uint32_t idle_seconds;
    uint32_t rest_seconds;
    uint32_t drain_seconds;
    const char *place; /* NULL without the element */
};

struct config_sql_server {
    const struct route_address *address;
    const char *tds; /* "host:port"; if it is set, so are the next two */
    const char *user;
    const char *password_file;        /* already relative to the working directory */
    const char *ca;                   /* likewise; may be NULL */
    struct ip_prefix_list dials_from; /* beside its own address */
    const char *place;
};

static inline struct tds_target config_tds_target(const struct config_sql_server *server)
{
    return (struct tds_target){server->tds, server->user, server->password_file, server->ca};
}

struct config {
    struct router *router;
    struct config_port ports[CONFIG_MAX_PORTS];
    size_t port_count;
    bool has_endpoint;
    struct config_endpoint endpoint;
    bool has_passthrough; /* listeners, or settings that keep memory for later ones */
    struct config_passthrough passthrough;
    struct config_listener *listeners; /* in order of address */
    size_t listener_count;
    struct ip_address *addresses; /* all of Shunt's own, in order */
    size_t address_count;
    struct config_sql_server *sql_servers;
    size_t sql_server_count;
    uint32_t probe_interval_ms; /* how often partners are asked for their roles */
    struct import_lifetimes lifetimes;
    struct region region; /* owns the strings and lists above */
};

/* Accepts a file without ports or an endpoint, which is enough to check and explain routes. */
struct config *config_load(const char *path, struct error *error);

/*
 * The same for a reload. A script's LIFETIME goes on counting from when `previous`, or one before
 * it, first met the statement. `previous` may be NULL; it is only read, and not kept.
 */
struct config *config_load_after(const char *path, const struct config *previous,
                                 struct error *error);

/*
 * Reads the certificates, if there are any. Apart from loading, since the key is for few to read
 * and most commands have no use for it.
 */
bool config_load_tls(struct config *config, bool with_key, struct error *error);

/* Also leaves the tables as they are written in `catalog`, which must be empty. */
struct config *config_load_with_text(const char *path, struct catalog *catalog,
                                     struct error *error);

void config_free(struct config *config);

/* NULL if no <passthrough> has this address. */
const struct config_listener *config_find_listener(const struct config *config,
                                                   const struct ip_endpoint *address);

bool config_has_address(const struct config *config, const struct ip_address *address);

/* Whether some port has an address in it. */
bool config_has_family(const struct config *config, enum ip_family family);

/* Reads an IP address with an optional port. Returns NULL, or what is wrong. */
const char *config_read_listener_address(const char *text, struct ip_endpoint *endpoint);

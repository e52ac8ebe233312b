/* Looks for mistakes in whole tables and across forwarders (docs/fleet.md). Main thread. */
#pragma once

#include <jansson.h>

#include "config/config.h"

enum audit_kind {
    AUDIT_LOOP, /* the only error; the rest are warnings */
    AUDIT_DEAD_END,
    AUDIT_NO_RETURN_ROUTE,
    AUDIT_EXPIRED,
    AUDIT_NEVER_MATCHES,
    AUDIT_UNUSED_TABLE,
    AUDIT_LOOPBACK,
    AUDIT_CASE,
    AUDIT_SCATTERED_INSTANCE,
    AUDIT_KINDS,
};

struct audit_forwarder {
    const char *path;
    struct config *config;
    struct catalog *catalog;
};

/* All zero but for the forwarders and the time, at first. */
struct audit {
    struct audit_forwarder *forwarders;
    size_t forwarder_count;
    int64_t now;
    struct dictionary hosts; /* from a host name to its struct ip_address */
    struct dictionary looping_routes;
    json_t *findings; /* the first hundred of each kind */
    size_t counts[AUDIT_KINDS];
    struct region region;
};

void audit_run(struct audit *audit);
void audit_free(struct audit *audit);

/* The forwarder whose endpoint this is, or NULL. `address` may be NULL. */
const struct audit_forwarder *audit_find_forwarder(const struct audit *audit,
                                                   const struct route_address *address);

/* The same for a passthrough listener, which is returned too. */
const struct audit_forwarder *audit_find_listener(const struct audit *audit,
                                                  const struct route_address *address,
                                                  const struct config_listener **listener);

/* audit_dot.c */
void audit_print_dot(const struct audit *audit);

/* The rest is for the audit's own files. They exit if memory runs out. */

void audit_tables(struct audit *audit);
void audit_paths(struct audit *audit);

void **audit_enter(struct dictionary *dictionary, const void *scope, const void *key, size_t size);
void audit_report(struct audit *audit, enum audit_kind kind, const char *file, uint32_t line,
                  const char *format, ...) PRINTF_LIKE(5, 6);
void audit_report_route(struct audit *audit, enum audit_kind kind, const struct router *router,
                        const struct route *route, const char *format, ...) PRINTF_LIKE(5, 6);

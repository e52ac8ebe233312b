/*
 * A router is everything that the routing decision reads: the databases, their route tables and
 * the endpoint's policy. route/builder.h makes one. Once built it never changes, so any thread may
 * read it, and every pointer below lives as long as it does.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/address.h"
#include "base/guid.h"

enum {
    ROUTE_DEFAULT_PORT = 4022,
    ROUTE_MAX_DATABASES = 4095,
    ROUTE_MSDB_ID = 1,
    ROUTE_MAX_ROUTES = 10000000,
    ROUTE_MAX_NAME_UNITS = 128, /* of UTF-16, for routes and databases */
    ROUTE_MAX_SERVICE_UNITS = 256,
    ROUTE_MAX_HOST = 253,
};

#define ROUTE_NEVER_EXPIRES INT64_MAX
#define ROUTE_CONFIGURATION_SERVICE "SQL/ServiceBroker/BrokerConfiguration"

struct router;

/* A next hop. A router holds each host and port once, so its pointers may be compared. */
struct route_address {
    uint64_t hash;               /* of host and port; the same in every router and process */
    const char *host;            /* lower case; an IP address in its canonical form */
    struct ip_endpoint endpoint; /* the address is none when the host is a name */
    bool is_sql_server;
    bool is_own_endpoint;
};

enum route_kind {
    ROUTE_NETWORK,
    ROUTE_LOCAL,
    ROUTE_TRANSPORT,
};

struct route {
    const char *name;
    const char *service;                 /* not terminated; NULL for any */
    const struct route_address *address; /* NULL unless ROUTE_NETWORK */
    const struct route_address *mirror_address;
    const struct route *next; /* in this table, with this service and broker instance */
    struct guid broker_instance;
    int64_t expires; /* the first second, since 1970, in which it is ignored */
    uint32_t index;  /* dense, from 0, in the order added */
    uint32_t line;
    uint16_t source; /* see router_source() */
    uint16_t service_length;
    uint16_t database_id;
    uint8_t kind;    /* enum route_kind */
    bool is_learned; /* it belongs to an overlay */
};

struct route_database {
    const char *name;
    struct guid broker_instance;         /* may be none if it has no services */
    const struct route_address *address; /* may be NULL if it has no services */
    struct ip_prefix_list allow;         /* who may speak as this database */
    uint16_t id;                         /* 1 to ROUTE_MAX_DATABASES; msdb always exists */
};

/* Room for a next hop that no router holds. `address.host` points into it, so do not copy it. */
struct route_transport_address {
    struct route_address address;
    struct ip_text host;
};

struct route_address_text {
    char text[sizeof "tcp://[]:65535" + ROUTE_MAX_HOST];
};

void router_free(struct router *router);

/* Ignores case. NULL if there is none. */
const struct route_database *router_find_database(const struct router *router, const char *name,
                                                  size_t length);
/* NULL if there is none. */
const struct route_database *router_database_by_id(const struct router *router, uint16_t id);
const struct route_database *router_find_database_by_instance(const struct router *router,
                                                              const struct guid *guid);
uint16_t router_database_count(const struct router *router);

size_t router_route_count(const struct router *router);
const struct route *router_route(const struct router *router, size_t index);

/* Ignores case. NULL if there is none. Not for an overlay. */
const struct route *router_find_route(const struct router *router, uint16_t database_id,
                                      const char *name);

/* The first of the routes that match the same messages as this one; `next` leads to the others. */
const struct route *router_first_alike(const struct router *router, const struct route *route);

/* The first second after `now` in which a route expires, or ROUTE_NEVER_EXPIRES. */
int64_t router_next_expiry(const struct router *router, int64_t now);

/* The file that a route came from, fit to print. */
const char *router_source(const struct router *router, const struct route *route);

/* Whether a <sql_server> is declared by this IP address and port. */
bool router_is_sql_server(const struct router *router, const struct ip_endpoint *endpoint);

bool router_is_forwarding(const struct router *router);
bool router_permits_transport(const struct router *router);

/* Bytes of memory in use. */
size_t router_size(const struct router *router);

/* Describes a decision's `transport` endpoint just as a route to it would, hash included. */
const struct route_address *route_transport_address(struct route_transport_address *room,
                                                    const struct ip_endpoint *endpoint);

/* "tcp://host:port" */
struct route_address_text route_address_format(const struct route_address *address);

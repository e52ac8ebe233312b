/* Reads next hops from text. Any thread. */
#pragma once

#include "route/router.h"

/* `address.host` points into it, so do not copy it. */
struct route_parsed_address {
    struct route_address address;
    char host[ROUTE_MAX_HOST + 1];
    size_t length; /* of the text that was read */
};

/*
 * Reads host[:port] up to the first "/" or the end; an IPv6 host stands in brackets. Returns NULL,
 * or what is wrong as a fixed phrase, since a worker calls this and must not format text for it.
 */
const char *route_address_read_host(const char *text, size_t length, uint16_t default_port,
                                    struct route_parsed_address *parsed);

/* The same for tcp://host[:port]. */
const char *route_address_read(const char *text, size_t length,
                               struct route_parsed_address *parsed);

/* For keeping an address beyond the life of its router. */
void route_address_copy(struct route_parsed_address *copy, const struct route_address *address);

/* The same, where nothing but a "/" may follow. */
const char *route_address_read_whole(const char *text, struct route_parsed_address *parsed);

/* Whether it means "this host" to whoever dials it. */
bool route_address_is_loopback(const struct route_address *address);

/* Which connections a request is about. Both sides read it, so it needs no DPDK. Any thread. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "passthrough/filter.h"
#include "route/address.h"

/* `wanted` points into the rest and into the request, so do not copy it. */
struct control_filter {
    struct connection_filter wanted;
    struct route_parsed_address hop;
    struct route_parsed_address listener;
    struct ip_prefix client;
};

/* From the request's "route", "hop", "client" and "listener", each of which may be absent. */
bool control_filter_read(struct control_filter *filter, const json_t *request, struct error *error);

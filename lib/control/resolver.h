/*
 * Host names, looked up as the host's own programs do. Each lookup has a thread of its own, so a
 * slow name delays no other. Every request looks the name up afresh; when that fails or is slow,
 * the last good answer serves. Control thread, which also gets the answers.
 */
#pragma once

#include <event2/event.h>

#include "config/config.h"
#include "relay/request.h"

struct resolver;

typedef void resolver_answer(const struct relay_resolution *resolution, void *context);

/* It asks for the IP families that the ports have. NULL when out of memory or descriptors. */
struct resolver *resolver_create(struct event_base *loop, const struct config *config,
                                 resolver_answer *answer, void *context);

/* Does not wait for lookups that still run. */
void resolver_destroy(struct resolver *resolver);

/* An answer always follows. Requests for one name that overlap share it. */
void resolver_request(struct resolver *resolver, const char *host);

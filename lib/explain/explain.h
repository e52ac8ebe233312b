/*
 * Says where a message or connection would go, and why: for `shunt explain` on a file, and for the
 * daemon on what it knows. No DPDK. Any thread.
 */
#pragma once

#include <jansson.h>

#include "config/config.h"

/* Its strings point into the request. */
struct explain_question {
    const char *service; /* NULL for a connection */
    const char *from_database;
    struct guid broker_instance;
    struct guid conversation;
    bool from_target;
    struct ip_endpoint listener;
    struct ip_address client;
};

struct explain_role {
    bool is_watched;
    const struct route_address *principal; /* or NULL */
};

struct explain_scene {
    const char *name; /* of the configuration, for errors */
    const struct config *config;
    struct route_context context;
    /* Gets the context's owner, and a route with partners. NULL unless the daemon is asked. */
    struct explain_role (*find_role)(void *owner, const struct route *route, int64_t now);
};

/* The request's members are the options of `shunt explain`, with underscores. */
bool explain_read_question(const json_t *request, struct explain_question *question,
                           struct error *error);

/* {"words": printable lines, "decision": what --json prints} */
json_t *explain_answer(const struct explain_scene *scene, const struct explain_question *question,
                       struct error *error);

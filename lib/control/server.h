/*
 * Serves control/protocol.h from a table of commands. It never waits for a client, however slow
 * the client or long the reply. Control thread.
 */
#pragma once

#include <event2/event.h>
#include <jansson.h>

#include "base/error.h"

struct control_server;
struct control_client;

/* A table of them ends with one without a name, whose `run`, if any, takes all other commands. */
struct control_command {
    const char *name;
    /* Returns a new reference to the result. NULL with `error` untouched means out of memory. */
    json_t *(*run)(void *context, const json_t *request, struct error *error);
    /* In place of `run`, for slow work. control_server_reply must follow, before the server ends.
     */
    void (*start)(void *context, struct control_client *client);
};

/* `listener` stays the caller's. NULL when out of memory. */
struct control_server *control_server_create(struct event_base *loop, int listener,
                                             const struct control_command *commands, void *context);

void control_server_destroy(struct control_server *server);

/* Takes over `result`. Without one the client gets the error. */
void control_server_reply(struct control_client *client, json_t *result, const struct error *error);

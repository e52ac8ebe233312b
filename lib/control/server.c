#include "control/server.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/list.h"
#include "control/protocol.h"

enum {
    MAX_CLIENTS = 64, /* more wait in the kernel's queue */
};

struct control_server {
    struct evconnlistener *listener;
    const struct control_command *commands;
    void *context;
    struct list clients;
    unsigned client_count;
};

struct control_client {
    struct list link;
    struct control_server *server;
    struct bufferevent *stream;
    struct event *heartbeat; /* while slow work goes on */
};

static void close_client(struct control_client *client)
{
    if (client->server->client_count-- == MAX_CLIENTS)
        evconnlistener_enable(client->server->listener);
    list_remove(&client->link);
    if (client->heartbeat)
        event_free(client->heartbeat);
    bufferevent_free(client->stream);
    free(client);
}

static void on_ended(struct bufferevent *stream UNUSED, short what UNUSED, void *client)
{
    close_client(client);
}

static void on_replied(struct bufferevent *stream UNUSED, void *client)
{
    close_client(client);
}

static int append_text(const char *text, size_t length, void *output)
{
    return evbuffer_add(output, text, length);
}

void control_server_reply(struct control_client *client, json_t *result, const struct error *error)
{
    struct evbuffer *output = bufferevent_get_output(client->stream);
    json_t *json =
        result ? json_pack("{s:o}", "result", result) : json_pack("{s:s}", "error", error->text);
    if (client->heartbeat)
        event_del(client->heartbeat);
    bufferevent_disable(client->stream, EV_READ);
    bufferevent_enable(client->stream, EV_WRITE);
    bufferevent_setcb(client->stream, NULL, on_replied, on_ended, client);
    if (json_dump_callback(json, append_text, output, JSON_COMPACT) != 0 ||
        evbuffer_add(output, "\n", 1) != 0)
        close_client(client);
    json_decref(json);
}

/* White space before the reply tells the client that the daemon is still at work. */
static void on_heartbeat(int none UNUSED, short what UNUSED, void *stream)
{
    bufferevent_write(stream, " ", 1);
}

static void start_slow_command(struct control_client *client, const struct control_command *command)
{
    bufferevent_disable(client->stream, EV_READ);
    bufferevent_setcb(client->stream, NULL, NULL, NULL, NULL);
    client->heartbeat = event_new(bufferevent_get_base(client->stream), -1, EV_PERSIST,
                                  on_heartbeat, client->stream);
    if (client->heartbeat)
        event_add(client->heartbeat, &(struct timeval){.tv_sec = 1});
    command->start(client->server->context, client);
}

static void run_command(struct control_client *client, const json_t *request, struct error *error)
{
    const char *name = json_string_value(json_object_get(request, "command"));
    const struct control_command *command = client->server->commands;
    while (name && command->name && strcmp(name, command->name) != 0)
        command++;
    json_t *result = NULL;
    if (!name) {
        error_set(error, "a request is a JSON object with a \"command\"");
    } else if (!command->run && !command->start) {
        error_set(error, "shuntd " SHUNT_VERSION " has no such command");
    } else if (command->run) {
        result = command->run(client->server->context, request, error);
    } else {
        start_slow_command(client, command);
        return;
    }
    control_server_reply(client, result, error);
}

static void on_readable(struct bufferevent *stream, void *argument)
{
    struct control_client *client = argument;
    struct evbuffer *input = bufferevent_get_input(stream);
    struct error error = {"out of memory"};
    size_t length;
    char *line = evbuffer_readln(input, &length, EVBUFFER_EOL_LF);
    if (line) {
        json_t *request = json_loadb(line, length, 0, NULL);
        run_command(client, request, &error);
        json_decref(request);
        free(line);
    } else if (evbuffer_get_length(input) >= CONTROL_MAX_REQUEST) {
        error_set(&error, "a request takes at most %d bytes", CONTROL_MAX_REQUEST);
        control_server_reply(client, NULL, &error);
    }
}

static void on_accepted(struct evconnlistener *listener, int socket, struct sockaddr *peer UNUSED,
                        int peer_length UNUSED, void *argument)
{
    struct control_server *server = argument;
    struct event_base *loop = evconnlistener_get_base(listener);
    struct control_client *client = calloc(1, sizeof *client);
    if (client)
        client->stream = bufferevent_socket_new(loop, socket, BEV_OPT_CLOSE_ON_FREE);
    if (!client || !client->stream) {
        free(client);
        close(socket);
        return;
    }

    client->server = server;
    list_append(&server->clients, &client->link);
    if (++server->client_count == MAX_CLIENTS)
        evconnlistener_disable(listener);

    const struct timeval limit = {.tv_sec = CONTROL_TIMEOUT_SECONDS};
    bufferevent_set_timeouts(client->stream, &limit, &limit);
    bufferevent_setwatermark(client->stream, EV_READ, 0, CONTROL_MAX_REQUEST);
    bufferevent_setcb(client->stream, on_readable, NULL, on_ended, client);
    bufferevent_enable(client->stream, EV_READ);
}

struct control_server *control_server_create(struct event_base *loop, int listener,
                                             const struct control_command *commands, void *context)
{
    struct control_server *server = calloc(1, sizeof *server);
    if (!server)
        return NULL;
    *server = (struct control_server){.commands = commands, .context = context};
    list_init(&server->clients);
    server->listener =
        evconnlistener_new(loop, on_accepted, server, LEV_OPT_CLOSE_ON_EXEC, 0, listener);
    if (!server->listener) {
        free(server);
        return NULL;
    }
    return server;
}

void control_server_destroy(struct control_server *server)
{
    if (!server)
        return;
    LIST_EACH (member, &server->clients)
        close_client(CONTAINER_OF(member, struct control_client, link));
    evconnlistener_free(server->listener);
    free(server);
}

/* The control server, with a reply far larger than a socket holds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "control/protocol.h"
#include "control/server.h"
#include "control/socket.h"

enum {
    LARGE_COUNT = 200000,
    MAX_ROUNDS = 100000,
};

struct client {
    struct event_base *loop;
    int socket;
};

static json_t *run_large(void *calls, const json_t *request UNUSED, struct error *error UNUSED)
{
    ++*(int *)calls;
    json_t *numbers = json_array();
    for (int i = 0; i < LARGE_COUNT; i++)
        json_array_append_new(numbers, json_integer(i));
    return numbers;
}

static json_t *run_failing(void *calls UNUSED, const json_t *request UNUSED, struct error *error)
{
    error_set(error, "no");
    return NULL;
}

static struct client ask(struct event_base *loop, const char *path, const char *request)
{
    struct sockaddr_un address;
    struct error error;
    struct client client = {loop, socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0)};
    assert_true(control_address(path, &address, &error));
    assert_int_equal(connect(client.socket, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(send(client.socket, request, strlen(request), 0), strlen(request));
    return client;
}

/* Client and server take turns on one thread, so a server that blocked would hang the test. */
static size_t receive_some(void *buffer, size_t size, void *argument)
{
    const struct client *client = argument;
    ssize_t count = -1;
    for (int round = 0; count < 0 && round < MAX_ROUNDS; round++) {
        event_base_loop(client->loop, EVLOOP_NONBLOCK);
        count = recv(client->socket, buffer, size, 0);
    }
    return (size_t)count;
}

static json_t *read_reply(struct client *client)
{
    json_t *reply = json_load_callback(receive_some, client, 0, NULL);
    close(client->socket);
    return reply;
}

static void a_reply_that_nobody_reads_delays_no_other(void **state UNUSED)
{
    static const struct control_command commands[] = {
        {"large", .run = run_large}, {"failing", .run = run_failing}, {0}};
    char directory[] = "/tmp/shunt-XXXXXX";
    char path[64];
    assert_non_null(mkdtemp(directory));
    snprintf(path, sizeof path, "%s/control", directory);

    int calls = 0;
    struct error error;
    struct event_base *loop = event_base_new();
    struct control_socket *claim = control_socket_claim(path, &error);
    assert_non_null(claim);
    struct control_server *server =
        control_server_create(loop, control_socket_descriptor(claim), commands, &calls);

    struct client slow = ask(loop, path, "{\"command\": \"large\"}\n");
    while (calls == 0)
        event_base_loop(loop, EVLOOP_ONCE);
    struct client quick = ask(loop, path, "{\"command\": \"failing\"}\n");
    json_t *refusal = read_reply(&quick);
    assert_string_equal(json_string_value(json_object_get(refusal, "error")), "no");
    json_t *large = read_reply(&slow);
    assert_int_equal(json_array_size(json_object_get(large, "result")), LARGE_COUNT);

    json_decref(refusal);
    json_decref(large);
    control_server_destroy(server);
    control_socket_release(claim);
    event_base_free(loop);
    assert_int_equal(rmdir(directory), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reply_that_nobody_reads_delays_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

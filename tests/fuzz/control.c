/*
 * The bytes of one connection to the control socket, with the daemon's own commands behind it. A
 * whole line must get one JSON reply, with a result or else an error.
 */
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "control/commands.h"
#include "control/protocol.h"
#include "station.h"

static struct control_state state;
static struct event_base *loop;
static struct sockaddr_un address = {.sun_family = AF_UNIX};
static socklen_t address_length = sizeof address;

static void resolve(void *owner UNUSED, const char *host UNUSED)
{
}

static void probe(void *owner UNUSED, const struct config *config UNUSED)
{
}

int LLVMFuzzerInitialize(int *argc UNUSED, char ***argv UNUSED)
{
    station_open();
    state.forwarder = station.forwarder;
    state.duties =
        duties_create(station.forwarder,
                      &(struct duties_helpers){.resolve = resolve, .probe = probe}, station.now_ms);
    /* Each reload fails, which keeps one input from changing what the next meets. */
    reload_init(&state.reload, "/dev/null", station.config, station.forwarder);

    /* Without a name, the kernel picks an unused abstract one. */
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    REQUIRE(bind(listener, (struct sockaddr *)&address, sizeof address.sun_family) == 0);
    REQUIRE(getsockname(listener, (struct sockaddr *)&address, &address_length) == 0);
    REQUIRE(listen(listener, 1) == 0);
    loop = event_base_new();
    REQUIRE(control_server_create(loop, listener, control_commands, &state));
    return 0;
}

static size_t receive_some(void *buffer, size_t size, void *client)
{
    for (;;) {
        event_base_loop(loop, EVLOOP_NONBLOCK);
        reload_advance(&state.reload, state.duties);
        ssize_t count = recv(*(int *)client, buffer, size, MSG_DONTWAIT);
        if (count >= 0 || errno != EAGAIN)
            return (size_t)MAX(count, 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    int64_t start = control_seconds();
    int client = socket(AF_UNIX, SOCK_STREAM, 0);
    REQUIRE(connect(client, (struct sockaddr *)&address, address_length) == 0);
    REQUIRE(send(client, bytes, size, 0) == (ssize_t)size && send(client, "\n", 1, 0) == 1);
    json_t *reply = json_load_callback(receive_some, &client, 0, NULL);
    /* On a busy machine this thread may stall until the server has given up on its client. */
    if (reply || control_seconds() - start < CONTROL_TIMEOUT_SECONDS - 1)
        REQUIRE(!json_object_get(reply, "result") ==
                json_is_string(json_object_get(reply, "error")));
    json_decref(reply);
    close(client);
    return 0;
}

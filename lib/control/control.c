#include "control/control.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "control/commands.h"
#include "control/resolver.h"

enum {
    COLLECT_INTERVAL_MS = 5,
};

struct control {
    struct control_state state;
    struct event_base *loop;
    struct control_server *server;
    struct resolver *resolver;
    struct event *tick;
    struct event *signal;
    int signal_descriptor;
};

static sigset_t handled_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    return signals;
}

void control_hold_signals(void)
{
    sigset_t signals = handled_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
}

static void start_draining(struct control *control, int signal)
{
    uint32_t seconds = control->state.config->endpoint.drain_seconds;
    log_write(LOG_LEVEL_INFO, "SIG%s: draining for at most %u s", sigabbrev_np(signal), seconds);
    control->state.is_draining = true;
    forwarder_drain(control->state.forwarder);
    event_base_loopexit(control->loop, &(struct timeval){.tv_sec = seconds});
}

static void on_signal(int descriptor, short what UNUSED, void *argument)
{
    struct control *control = argument;
    struct signalfd_siginfo signal;
    if (read(descriptor, &signal, sizeof signal) != (ssize_t)sizeof signal)
        return;
    if (signal.ssi_signo == SIGHUP)
        log_write(LOG_LEVEL_WARNING, "SIGHUP ignored: the configuration is read only at start");
    else if (!control->state.is_draining)
        start_draining(control, (int)signal.ssi_signo);
    else if (signal.ssi_signo == SIGINT) /* a repeated SIGTERM may be a supervisor's echo */
        event_base_loopbreak(control->loop);
}

static void on_request(const struct relay_request *request, void *argument)
{
    struct control *control = argument;
    switch (request->kind) {
    case RELAY_RESOLVE:
        resolver_request(control->resolver, request->host);
        break;
    }
}

static void on_resolved(const struct relay_resolution *resolution, void *forwarder)
{
    forwarder_resolved(forwarder, resolution);
}

static void on_tick(int none UNUSED, short what UNUSED, void *argument)
{
    struct control *control = argument;
    forwarder_collect(control->state.forwarder, on_request, control);
    if (control->state.is_draining && forwarder_is_drained(control->state.forwarder))
        event_base_loopbreak(control->loop);
}

static bool open_loop(struct control *control, int listener)
{
    sigset_t signals = handled_signals();
    control->signal_descriptor = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    struct event_base *loop = control->loop = event_base_new();
    if (!loop || control->signal_descriptor < 0)
        return false;

    control->server = control_server_create(loop, listener, control_commands, &control->state);
    control->resolver = resolver_create(loop, on_resolved, control->state.forwarder);
    control->tick = event_new(loop, -1, EV_PERSIST, on_tick, control);
    control->signal =
        event_new(loop, control->signal_descriptor, EV_READ | EV_PERSIST, on_signal, control);
    return control->server && control->resolver && control->tick && control->signal &&
           event_add(control->tick, &(struct timeval){.tv_usec = COLLECT_INTERVAL_MS * 1000}) ==
               0 &&
           event_add(control->signal, NULL) == 0;
}

static void close_loop(struct control *control)
{
    if (control->signal)
        event_free(control->signal);
    if (control->tick)
        event_free(control->tick);
    resolver_destroy(control->resolver);
    control_server_destroy(control->server);
    if (control->loop)
        event_base_free(control->loop);
    if (control->signal_descriptor >= 0)
        close(control->signal_descriptor);
}

static bool serve(struct control *control)
{
    const struct config *config = control->state.config;
    struct forwarder *forwarder = control->state.forwarder;
    forwarder_start(forwarder);
    for (size_t i = 0; i < config->listener_count; i++)
        log_write(LOG_LEVEL_INFO, "listener %s passes connections through to \"%s\"",
                  ip_endpoint_format(&config->listeners[i].address).text,
                  text_escape_string(config->listeners[i].key.service).text);
    log_write(LOG_LEVEL_INFO, "shuntd %s is forwarding%s%s (workers: %u, routes: %zu)",
              SHUNT_VERSION, config->has_endpoint ? " on " : "",
              config->has_endpoint ? ip_endpoint_format(&config->endpoint.address).text : "",
              forwarder_worker_count(forwarder), router_route_count(config->router));
    if (event_base_dispatch(control->loop) != 0)
        return false;

    uint64_t left = forwarder_counters(forwarder).of[COUNT_MESSAGES_WAITING];
    log_write(left > 0 ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
              "stopping; messages left unsent: %" PRIu64, left);
    return true;
}

bool control_run(const struct config *config, struct forwarder *forwarder,
                 const struct control_socket *socket, struct error *error)
{
    struct control control = {
        .state = {.config = config, .forwarder = forwarder, .started = control_seconds()},
    };
    bool done = (open_loop(&control, control_socket_descriptor(socket)) && serve(&control)) ||
                error_set(error, "the control loop failed: %s", strerror(errno));
    close_loop(&control);
    return done;
}

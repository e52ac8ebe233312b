#include "control/control.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "control/commands.h"
#include "control/health.h"
#include "control/metrics.h"
#include "control/resolver.h"

enum {
    TICK_MS = 4,
};

struct control {
    struct control_state state;
    struct health health;
    struct event_base *loop;
    struct control_server *server;
    struct metrics *metrics;
    struct resolver *resolver;
    struct sql_probes *probes;
    struct event *tick;
    struct event *signal;
    int signal_descriptor;
    const char *failed_device;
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
    uint32_t seconds = control_config(&control->state)->endpoint.drain_seconds;
    log_write(LOG_LEVEL_INFO, "SIG%s: draining for at most %u s", sigabbrev_np(signal), seconds);
    control->state.is_draining = true;
    health_tick(&control->health);
    forwarder_drain(control->state.forwarder);
    event_base_loopexit(control->loop, &(struct timeval){.tv_sec = seconds});
}

static void on_signal(int descriptor, short what UNUSED, void *argument)
{
    struct control *control = argument;
    struct signalfd_siginfo signal;
    if (read(descriptor, &signal, sizeof signal) != (ssize_t)sizeof signal)
        return;
    if (signal.ssi_signo == SIGHUP && !control->state.is_draining)
        reload_request(&control->state.reload, NULL);
    else if (!control->state.is_draining)
        start_draining(control, (int)signal.ssi_signo);
    else if (signal.ssi_signo == SIGINT) /* a repeated SIGTERM may be a supervisor's echo */
        event_base_loopbreak(control->loop);
}

static void resolve(void *control, const char *host)
{
    resolver_request(((struct control *)control)->resolver, host);
}

static void on_resolved(const struct relay_resolution *resolution, void *control)
{
    duties_resolved(((struct control *)control)->state.duties, resolution);
}

static void probe(void *control, const struct config *config)
{
    sql_probes_configure(((struct control *)control)->probes, config, config->probe_interval_ms);
}

static void on_probed(const struct sql_report *report, void *control)
{
    sql_servers_take_report(&((struct control *)control)->state.duties->sql_servers, report);
}

static void on_tick(int none UNUSED, short what UNUSED, void *argument)
{
    struct control *control = argument;
    duties_tick(control->state.duties, clock_now_ms());
    reload_advance(&control->state.reload, control->state.duties);
    health_tick(&control->health);
    control->failed_device = forwarder_watch_ports(control->state.forwarder);
    if (control->failed_device)
        event_base_loopbreak(control->loop);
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
    control->resolver =
        resolver_create(loop, control_config(&control->state), on_resolved, control);
    control->probes = sql_probes_create(loop, on_probed, control);
    if (control->resolver && control->probes)
        control->state.duties =
            duties_create(control->state.forwarder,
                          &(struct duties_helpers){resolve, probe, control}, clock_now_ms());
    int metrics_listener = control->state.metrics_listener;
    if (metrics_listener >= 0 &&
        !(control->metrics = metrics_create(loop, metrics_listener, &control->state)))
        return false;
    control->tick = event_new(loop, -1, EV_PERSIST, on_tick, control);
    control->signal =
        event_new(loop, control->signal_descriptor, EV_READ | EV_PERSIST, on_signal, control);
    return control->server && control->state.duties && control->tick && control->signal &&
           event_add(control->tick, &(struct timeval){.tv_usec = TICK_MS * 1000}) == 0 &&
           event_add(control->signal, NULL) == 0;
}

static void close_loop(struct control *control)
{
    if (control->signal)
        event_free(control->signal);
    if (control->tick)
        event_free(control->tick);
    metrics_destroy(control->metrics);
    reload_finish(&control->state.reload);
    duties_destroy(control->state.duties);
    sql_probes_destroy(control->probes);
    resolver_destroy(control->resolver);
    control_server_destroy(control->server);
    if (control->loop)
        event_base_free(control->loop);
    if (control->signal_descriptor >= 0)
        close(control->signal_descriptor);
}

static bool serve(struct control *control)
{
    const struct config *config = control_config(&control->state);
    struct forwarder *forwarder = control->state.forwarder;
    forwarder_start(forwarder);
    for (size_t i = 0; i < config->listener_count; i++)
        log_write(LOG_LEVEL_INFO, "listener %s passes connections through to \"%s\"",
                  ip_endpoint_format(&config->listeners[i].address).text,
                  text_escape_string(config->listeners[i].key.service).text);
    log_write(LOG_LEVEL_INFO, "shuntd %s is forwarding%s%s (workers: %u, routes: %zu)",
              SHUNT_VERSION, config->has_endpoint ? " on " : "",
              ip_endpoints_format(&config->endpoint.address).text,
              forwarder_worker_count(forwarder), router_route_count(config->router));
    if (event_base_dispatch(control->loop) != 0)
        return false;

    uint64_t left = forwarder_counters(forwarder).of[COUNT_MESSAGES_WAITING];
    log_write(left > 0 ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
              "stopping; messages left unsent: %" PRIu64, left);
    return true;
}

bool control_run(const char *config_path, struct config **config, struct forwarder *forwarder,
                 const struct control_socket *socket, int metrics_listener, struct error *error)
{
    struct control control = {
        .state = {.forwarder = forwarder,
                  .started = control_seconds(),
                  .metrics_listener = metrics_listener},
    };
    reload_init(&control.state.reload, config_path, *config, forwarder);
    health_init(&control.health, &control.state, control_socket_descriptor(socket));
    bool done = (open_loop(&control, control_socket_descriptor(socket)) && serve(&control)) ||
                error_set(error, "the control loop failed: %s", strerror(errno));
    if (control.failed_device)
        done = error_set(error, "device %s was reset, and works again only after a restart",
                         control.failed_device);
    close_loop(&control);
    *config = control.state.reload.current;
    return done;
}

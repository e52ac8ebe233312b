#include "control/commands.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "control/connections.h"
#include "control/metrics.h"
#include "control/views.h"

int64_t control_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec;
}

static json_t *describe_port(const struct forwarder_port *port)
{
    const uint8_t *mac = port->mac;
    json_t *mac_text = json_sprintf("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3],
                                    mac[4], mac[5]);
    return json_pack("{s:s, s:o*, s:s, s:o, s:s, s:I, s:I}", "device", port->device, "vlan",
                     port->vlan ? json_integer(port->vlan) : NULL, "address", port->addresses.text,
                     "mac", mac_text, "link", port->link_up ? "up" : "down", "queues",
                     (json_int_t)port->queues, "missed", (json_int_t)port->missed);
}

static json_t *describe_ports(const struct control_state *state)
{
    json_t *ports = json_array();
    for (unsigned i = 0; i < control_config(state)->port_count; i++) {
        struct forwarder_port port = forwarder_port(state->forwarder, i);
        if (json_array_append_new(ports, describe_port(&port)) != 0) {
            json_decref(ports);
            return NULL;
        }
    }
    return ports;
}

json_t *control_status(void *context, const json_t *request UNUSED, struct error *error UNUSED)
{
    const struct control_state *state = context;
    const struct config *config = control_config(state);
    struct interface_text endpoint = ip_endpoints_format(&config->endpoint.address);
    SSL_CTX *tls = config->endpoint.tls;
    /* clang-format off */
    return json_pack("{s:s, s:o*, s:s, s:i, s:I, s:I, s:I, s:s?, s:s?, s:o*, s:I, s:b, s:o}",
        "state", state->has_stuck_worker ? "stuck" : state->is_draining ? "draining" : "forwarding",
        "stuck_worker", state->has_stuck_worker ? json_integer(state->stuck_worker) : NULL,
        "version", SHUNT_VERSION,
        "pid", getpid(),
        "uptime_seconds", (json_int_t)(control_seconds() - state->started),
        "workers", (json_int_t)forwarder_worker_count(state->forwarder),
        "routes", (json_int_t)router_route_count(config->router),
        "endpoint", config->has_endpoint ? endpoint.text : NULL,
        "metrics", state->metrics_listener >= 0 ? metrics_address(state->metrics_listener).text : NULL,
        "certificate_days_left", tls ? json_integer(tls_context_days_left(tls)) : NULL,
        "passthrough_listeners", (json_int_t)config->listener_count,
        "message_forwarding", router_is_forwarding(config->router),
        "ports", describe_ports(state));
    /* clang-format on */
}

/* Sets "a.b.c" as {"a": {"b": {"c": value}}}. */
static bool set_nested(json_t *object, const char *name, uint64_t value)
{
    for (const char *dot; (dot = strchr(name, '.')); name = dot + 1) {
        size_t length = (size_t)(dot - name);
        if (!json_object_getn(object, name, length))
            json_object_setn_new(object, name, length, json_object());
        object = json_object_getn(object, name, length);
    }
    return json_object_set_new(object, name, json_integer((json_int_t)value)) == 0;
}

static json_t *run_stats(void *context, const json_t *request UNUSED, struct error *error UNUSED)
{
    const struct control_state *state = context;
    struct counters counters = forwarder_counters(state->forwarder);
    json_t *stats = json_object();
    for (int i = 0; i < COUNTER_COUNT; i++) {
        if (!set_nested(stats, counter_descriptions[i].name, counters.of[i])) {
            json_decref(stats);
            return NULL;
        }
    }
    return stats;
}

struct reloading_client {
    struct reload_waiter waiter;
    struct control_client *client;
};

static void on_reloaded(struct reload_waiter *waiter, json_t *report, const struct error *error)
{
    struct reloading_client *reloading = CONTAINER_OF(waiter, struct reloading_client, waiter);
    control_server_reply(reloading->client, json_incref(report), error);
    free(reloading);
}

static void start_reload(void *context, struct control_client *client)
{
    struct control_state *state = context;
    struct reloading_client *reloading = state->is_draining ? NULL : malloc(sizeof *reloading);
    if (!reloading) {
        struct error error;
        error_set(&error, "%s", state->is_draining ? "shuntd is stopping" : "out of memory");
        control_server_reply(client, NULL, &error);
        return;
    }
    *reloading = (struct reloading_client){.waiter.done = on_reloaded, .client = client};
    reload_request(&state->reload, &reloading->waiter);
}

const struct control_command control_commands[] = {
    {"connections", .run = connections_list},
    {"explain", .run = view_explain},
    {"forget", .run = view_forget},
    {"hops", .run = view_hops},
    {"mirrors", .run = view_mirrors},
    {"reload", .start = start_reload},
    {"reset", .run = connections_reset},
    {"routes", .run = view_routes},
    {"stats", .run = run_stats},
    {"status", .run = control_status},
    {"waiting", .run = view_waiting},
    {0},
};

#include "control/metrics_text.h"

#include <inttypes.h>
#include <time.h>

enum {
    MAX_LISTED_HOPS = 256,
};

static const struct {
    const char *key;
    const char *help;
} hop_figures[] = {
    {"down", "1 while the next hop cannot be reached."},
    {"probe_failing", "1 while the next hop cannot be asked for its roles."},
    {"waiting_messages", "Messages that wait for the next hop."},
    {"flows", "Passthrough connections to the next hop."},
};

static void begin(struct evbuffer *text, const char *name, const char *type, const char *help)
{
    evbuffer_add_printf(text, "# HELP shunt_%s %s\n# TYPE shunt_%s %s\n", name, help, name, type);
}

static void write_labelled(struct evbuffer *text, const char *name, const char *label,
                           const char *value, uint64_t number)
{
    evbuffer_add_printf(text, "shunt_%s{%s=\"", name, label);
    for (; *value; value++) {
        if (strchr("\\\"\n", *value))
            evbuffer_add(text, "\\", 1);
        evbuffer_add(text, *value == '\n' ? "n" : value, 1);
    }
    evbuffer_add_printf(text, "\"} %" PRIu64 "\n", number);
}

static void write_gauge(struct evbuffer *text, const char *name, const char *help, int64_t number)
{
    begin(text, name, "gauge", help);
    evbuffer_add_printf(text, "shunt_%s %" PRId64 "\n", name, number);
}

/* The third part of a name such as "messages.dropped.expired", or NULL. */
static const char *reason_of(const char *name)
{
    return strchr(name, '.') == strrchr(name, '.') ? NULL : strrchr(name, '.') + 1;
}

static bool are_one_family(int one, int other)
{
    const char *name = counter_descriptions[one].name;
    return one == other || (reason_of(name) && strncmp(name, counter_descriptions[other].name,
                                                       (size_t)(reason_of(name) - name)) == 0);
}

static void write_family(struct evbuffer *text, const struct counters *counters, int first)
{
    const char *full = counter_descriptions[first].name;
    int length = (int)(reason_of(full) ? (size_t)(reason_of(full) - full) - 1 : strlen(full));
    bool is_total = counter_descriptions[first].kind == COUNTER_TOTAL;
    char name[96], help[128];
    snprintf(name, sizeof name, "%.*s%s", length, full, is_total ? "_total" : "");
    snprintf(help, sizeof help, "%.*s of shunt stats.", length, full);
    *strchrnul(name, '.') = '_';
    begin(text, name, is_total ? "counter" : "gauge", help);
    if (!reason_of(full)) {
        evbuffer_add_printf(text, "shunt_%s %" PRIu64 "\n", name, counters->of[first]);
        return;
    }
    for (int i = first; i < COUNTER_COUNT; i++)
        if (are_one_family(first, i))
            write_labelled(text, name, "reason", reason_of(counter_descriptions[i].name),
                           counters->of[i]);
}

static void write_counters(struct evbuffer *text, struct forwarder *forwarder)
{
    struct counters counters = forwarder_counters(forwarder);
    for (int i = 0; i < COUNTER_COUNT; i++) {
        int first = 0;
        while (!are_one_family(i, first))
            first++;
        if (first == i)
            write_family(text, &counters, i);
    }
}

static void write_ports(struct evbuffer *text, const struct control_state *state)
{
    struct forwarder_port ports[CONFIG_MAX_PORTS];
    unsigned count = 0;
    for (unsigned i = 0; i < control_config(state)->port_count; i++) {
        ports[count] = forwarder_port(state->forwarder, i);
        unsigned first = 0; /* VLANs share a device */
        while (strcmp(ports[first].device, ports[count].device) != 0)
            first++;
        count += first == count;
    }
    begin(text, "port_link_up", "gauge", "1 while the port has a link.");
    for (unsigned i = 0; i < count; i++)
        write_labelled(text, "port_link_up", "device", ports[i].device, ports[i].link_up);
    begin(text, "port_missed_total", "counter", "Packets lost before a worker saw them.");
    for (unsigned i = 0; i < count; i++)
        write_labelled(text, "port_missed_total", "device", ports[i].device, ports[i].missed);
}

static json_int_t figure(const json_t *hop, const char *key)
{
    return json_integer_value(json_object_get(hop, key));
}

bool metrics_text_add_hop(json_t *hops, const json_t *row)
{
    const char *address = json_string_value(json_object_get(row, "hop"));
    const char *state = json_string_value(json_object_get(row, "state")) ?: "";
    const json_t *sum = json_object_get(hops, address);
    /* clang-format off */
    return json_object_set_new(hops, address, json_pack("{si si sI sI}",
        "down", figure(sum, "down") || strcmp(state, "down") == 0,
        "probe_failing",
            figure(sum, "probe_failing") || json_is_string(json_object_get(row, "probe_error")),
        "waiting_messages", figure(sum, "waiting_messages") + figure(row, "waiting_messages"),
        "flows", figure(sum, "flows") + figure(row, "flows"))) == 0;
    /* clang-format on */
}

/* Those in trouble come first, so that they are the last to be left out. */
static void write_hop_figure(struct evbuffer *text, json_t *hops, const char *name, const char *key)
{
    unsigned listed = 0;
    for (int is_troubled = 1; is_troubled >= 0; is_troubled--) {
        const char *address;
        const json_t *hop;
        json_object_foreach (hops, address, hop) {
            if ((figure(hop, "down") || figure(hop, "probe_failing")) == is_troubled &&
                listed++ < MAX_LISTED_HOPS)
                write_labelled(text, name, "hop", address, (uint64_t)figure(hop, key));
        }
    }
}

static void write_hops(struct evbuffer *text, json_t *hops)
{
    for (size_t i = 0; i < ARRAY_SIZE(hop_figures); i++) {
        char name[32];
        snprintf(name, sizeof name, "hop_%s", hop_figures[i].key);
        begin(text, name, "gauge", hop_figures[i].help);
        write_hop_figure(text, hops, name, hop_figures[i].key);
    }
    write_gauge(text, "hops_unlisted", "Next hops beyond the limit on series.",
                MAX(0, (int64_t)json_object_size(hops) - MAX_LISTED_HOPS));
}

static int64_t count_without_principal(const struct mirrors *mirrors)
{
    int64_t count = 0;
    LIST_EACH (link, &mirrors->groups.entries)
        count += KEY_OWNER(link, struct mirror_group)->principal == ELECTION_NOBODY;
    return count;
}

void metrics_text_write(struct evbuffer *text, const struct control_state *state, json_t *hops)
{
    const struct config *config = control_config(state);
    begin(text, "build_info", "gauge", "Always 1.");
    write_labelled(text, "build_info", "version", SHUNT_VERSION, 1);
    write_gauge(text, "draining", "1 while the daemon is stopping.", state->is_draining);
    write_gauge(text, "uptime_seconds", "Time since the start.",
                control_seconds() - state->started);
    write_gauge(text, "routes", "Routes in the configuration.",
                (int64_t)router_route_count(config->router));
    write_gauge(text, "mirrors_without_principal", "Sets of partners that have no principal.",
                count_without_principal(&state->duties->mirrors));
    if (config->endpoint.tls)
        write_gauge(text, "certificate_left_seconds", "Time until the certificate expires.",
                    tls_context_expiry(config->endpoint.tls) - time(NULL));
    write_counters(text, state->forwarder);
    write_ports(text, state);
    write_hops(text, hops);
}

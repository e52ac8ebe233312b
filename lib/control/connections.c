#include "control/connections.h"

#include <rte_cycles.h>

#include "control/commands.h"
#include "control/filter.h"
#include "passthrough/report.h"

/* Between two pages the control core sees to its other work. */
enum {
    SLICES_PER_PAGE = 32,
};

/* One request's way through the kinds of connection, and for each through the workers. */
struct walk {
    struct forwarder *forwarder;
    struct control_filter filter;
    bool must_reset;
    json_t *rows;
    bool is_short_of_memory;
    json_int_t kind;
    json_int_t worker;
    json_int_t next; /* where the kind goes on within the worker; zero at first */
};

static json_t *endpoint_json(const struct ip_endpoint *endpoint)
{
    return ip_is_none(&endpoint->address) ? json_null()
                                          : json_string(ip_endpoint_format(endpoint).text);
}

static json_t *describe_flow(const struct passthrough_row *row)
{
    struct route_address hop = {.host = row->host, .endpoint.port = row->server.port};
    /* clang-format off */
    return json_pack("{ss ss so so so so ss? ss? sI sI sI sI}",
        "kind", "passthrough",
        "state", row->state,
        "client", endpoint_json(&row->client),
        "listener", endpoint_json(&row->listener),
        "source", endpoint_json(&row->source),
        "server", endpoint_json(&row->server),
        "hop", row->host[0] ? route_address_format(&hop).text : NULL,
        "route", row->route[0] ? row->route : NULL,
        "bytes_from_client", (json_int_t)row->bytes_from_client,
        "bytes_from_server", (json_int_t)row->bytes_from_server,
        "age_seconds", (json_int_t)(row->age_ms / MS_PER_S),
        "idle_seconds", (json_int_t)row->idle_seconds);
    /* clang-format on */
}

static void turn_flow_page(struct worker *worker, void *page)
{
    passthrough_turn_page(&worker->passthrough, page);
}

static bool take_flows(struct walk *walk)
{
    struct passthrough_page page = {.filter = walk->filter.wanted,
                                    .must_reset = walk->must_reset,
                                    .next = (uint32_t)walk->next};
    forwarder_call_one(walk->forwarder, (unsigned)walk->worker, turn_flow_page, &page);
    for (unsigned i = 0; i < page.row_count; i++)
        walk->is_short_of_memory |=
            json_array_append_new(walk->rows, describe_flow(&page.rows[i])) != 0;
    walk->next = page.next;
    return page.is_last;
}

/* Each adds the rows of one bounded slice of a worker, and returns whether that was its last. */
static bool (*const kinds[])(struct walk *walk) = {take_flows};

static bool has_ended(const struct walk *walk)
{
    return walk->kind == (json_int_t)ARRAY_SIZE(kinds);
}

static void take_slice(struct walk *walk)
{
    if (!kinds[walk->kind](walk))
        return;
    walk->next = 0;
    walk->worker = (walk->worker + 1) % forwarder_worker_count(walk->forwarder);
    walk->kind += walk->worker == 0;
}

#define CURSOR_FORMAT "{sI sI sI sI}"

static json_t *make_page(const struct control_state *state, const json_t *request, bool must_reset,
                         struct error *error)
{
    struct walk walk = {.forwarder = state->forwarder, .must_reset = must_reset};
    json_int_t began = (json_int_t)forwarder_now_ms();
    json_t *cursor = json_object_get(request, "cursor");
    if (!control_filter_read(&walk.filter, request, error))
        return NULL;
    if (cursor && (json_unpack(cursor, CURSOR_FORMAT, "kind", &walk.kind, "worker", &walk.worker,
                               "next", &walk.next, "began", &began) != 0 ||
                   (size_t)walk.kind >= ARRAY_SIZE(kinds) ||
                   (size_t)walk.worker >= forwarder_worker_count(walk.forwarder))) {
        error_set(error, "the cursor is not one that this daemon gave");
        return NULL;
    }
    walk.filter.wanted.begun_by_ms = (uint64_t)began;
    walk.rows = json_array();
    for (int slice = 0; slice < SLICES_PER_PAGE && !has_ended(&walk); slice++)
        take_slice(&walk);
    if (walk.is_short_of_memory) {
        json_decref(walk.rows);
        return NULL;
    }
    return json_pack("{so so}", "rows", walk.rows, "cursor",
                     has_ended(&walk) ? json_null()
                                      : json_pack(CURSOR_FORMAT, "kind", walk.kind, "worker",
                                                  walk.worker, "next", walk.next, "began", began));
}

json_t *connections_list(void *context, const json_t *request, struct error *error)
{
    return make_page(context, request, false, error);
}

json_t *connections_reset(void *context, const json_t *request, struct error *error)
{
    return make_page(context, request, !json_is_true(json_object_get(request, "dry_run")), error);
}

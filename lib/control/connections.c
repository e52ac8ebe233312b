#include "control/connections.h"

#include <rte_cycles.h>

#include "control/page.h"
#include "passthrough/report.h"
#include "relay/report.h"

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

static bool turn_flows(struct page *page, bool must_reset)
{
    struct passthrough_page slice = {
        .filter = page->filter.wanted, .must_reset = must_reset, .next = (uint32_t)page->next};
    page_call(page, turn_flow_page, &slice);
    for (unsigned i = 0; i < slice.row_count; i++)
        page_add(page, describe_flow(&slice.rows[i]));
    page->next = slice.next;
    return slice.is_last;
}

static bool take_flows(struct page *page)
{
    return turn_flows(page, false);
}

static bool reset_flows(struct page *page)
{
    return turn_flows(page, !json_is_true(json_object_get(page->request, "dry_run")));
}

static json_t *describe_sender(const struct sender_row *row)
{
    /* clang-format off */
    return json_pack("{ss ss so so ss? sI sI sI}",
        "kind", "endpoint",
        "state", row->state,
        "client", endpoint_json(&row->client),
        "listener", endpoint_json(&row->endpoint),
        "database", row->database ? row->database->name : NULL,
        "parked_messages", (json_int_t)row->parked_messages,
        "age_seconds", (json_int_t)row->age_seconds,
        "idle_seconds", (json_int_t)row->idle_seconds);
    /* clang-format on */
}

static void report_senders(struct worker *worker, void *slice)
{
    relay_report_senders(&worker->relay, slice);
}

/* A sender has no route or hop of its own, so a filter by either leaves it out. */
static bool take_senders(struct page *page)
{
    const struct connection_filter *filter = &page->filter.wanted;
    if (!control_config(page->state)->has_endpoint || filter->route || filter->hop)
        return true;
    struct sender_slice slice = {.walk.next = (uint32_t)page->next};
    page_call(page, report_senders, &slice);
    for (const struct sender_row *row = slice.rows; row < slice.rows + slice.row_count; row++)
        if (connection_filter_has_ends(filter, &row->client, &row->endpoint))
            page_add(page, describe_sender(row));
    page->next = slice.walk.next;
    return slice.walk.has_ended;
}

json_t *connections_list(void *context, const json_t *request, struct error *error)
{
    static const struct page_source sources[] = {{take_flows, true}, {take_senders, true}, {0}};
    return page_make(context, request, sources, error);
}

json_t *connections_reset(void *context, const json_t *request, struct error *error)
{
    static const struct page_source sources[] = {{reset_flows, true}, {0}};
    return page_make(context, request, sources, error);
}

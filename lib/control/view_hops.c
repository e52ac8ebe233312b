/* What each part of the daemon knows of next hops: the workers, the elections and the probes. */
#include <inttypes.h>

#include "control/page.h"
#include "control/views.h"
#include "passthrough/report_hops.h"
#include "relay/report.h"

enum {
    BUCKETS_PER_SLICE = 128,
};

/* `facts` are taken over. */
static void add_part(struct page *page, const struct route_address *hop, json_t *facts)
{
    if (!page_wants_hop(page, hop)) {
        json_decref(facts);
        return;
    }
    page->is_short_of_memory |=
        json_object_set_new(facts, "hop", json_string(route_address_format(hop).text)) != 0;
    page_add(page, facts);
}

static void report_hops(struct worker *worker, void *argument)
{
    struct hop_slice *slice = argument;
    if (worker->has_relay)
        relay_report_hops(&worker->relay, slice);
    else
        slice->walk.has_ended = true;
}

static bool take_relay_hops(struct page *page)
{
    struct hop_slice slice = {.walk.next = (uint32_t)page->next};
    page_call(page, report_hops, &slice);
    for (const struct hop_row *row = slice.rows; row < slice.rows + slice.row_count; row++)
        add_part(page, &row->address.address,
                 json_pack("{ss si sI sI so}", "state", row->state, "connections",
                           row->is_connected, "waiting_messages", (json_int_t)row->messages,
                           "waiting_bytes", (json_int_t)row->bytes, "last_error",
                           page_string(row->last_error)));
    page->next = slice.walk.next;
    return slice.walk.has_ended;
}

static bool take_passthrough(struct page *page, void (*report)(struct worker *, void *))
{
    struct passthrough_hop_slice slice = {.walk.next = (uint32_t)page->next};
    page_call(page, report, &slice);
    for (unsigned i = 0; i < slice.row_count; i++) {
        const struct passthrough_hop_row *row = &slice.rows[i];
        const char *state = row->flows > 0 ? "up" : NULL;
        add_part(page, &(struct route_address){.host = row->host, .endpoint.port = row->port},
                 json_pack("{ss? sI ss?}", "state", row->is_down ? "down" : state, "flows",
                           (json_int_t)row->flows, "last_error", row->last_error));
    }
    page->next = slice.walk.next;
    return slice.walk.has_ended;
}

static void report_targets(struct worker *worker, void *slice)
{
    passthrough_report_targets(&worker->passthrough, slice);
}

static bool take_targets(struct page *page)
{
    return take_passthrough(page, report_targets);
}

static void report_ways(struct worker *worker, void *slice)
{
    passthrough_report_ways(&worker->passthrough, slice);
}

static bool take_ways(struct page *page)
{
    return take_passthrough(page, report_ways);
}

/* By bucket, which an entry keeps for as long as it lives. */
static bool take_entries(struct page *page, const struct key_table *table,
                         void (*take)(struct page *page, const void *entry))
{
    for (int i = 0; i < BUCKETS_PER_SLICE && page->next <= table->mask; i++)
        for (struct key_entry *entry = table->buckets[page->next++]; entry; entry = entry->next)
            take(page, entry);
    return page->next > table->mask;
}

static const char *server_failure(const struct sql_server *server)
{
    return server && server->is_failing ? server->failure : NULL;
}

static void take_server(struct page *page, const void *entry)
{
    const struct sql_server *server = entry;
    add_part(page, &server->broker_port.peer.address,
             json_pack("{so}", "probe_error", page_string(server_failure(server))));
}

static bool take_servers(struct page *page)
{
    return take_entries(page, &page->state->duties->sql_servers.by_address, take_server);
}

static json_t *probe_error(const struct page *page, const struct mirror_partner *partner)
{
    if (partner->watch.question)
        return page_string(peer_watch_failure(&partner->watch));
    return page_string(server_failure(key_table_find(&page->state->duties->sql_servers.by_address,
                                                     partner->address.address.hash)));
}

static void count_roles(struct page *page, const void *entry)
{
    const struct mirror_group *group = entry;
    for (int i = 0; i < (int)group->count; i++) {
        const struct mirror_partner *partner = &group->partners[i];
        /* A SQL Server that cannot be asked may still take connections. */
        bool is_down = partner->watch.question && group->claims[i].kind == CLAIM_SILENT;
        add_part(page, &partner->address.address,
                 json_pack("{ss? si si so}", "state", is_down ? "down" : NULL, "partner_in", 1,
                           "principal_of", i == group->principal, "probe_error",
                           probe_error(page, partner)));
    }
}

static bool take_role_counts(struct page *page)
{
    return take_entries(page, &page->state->duties->mirrors.groups, count_roles);
}

json_t *view_hops(void *context, const json_t *request, struct error *error)
{
    static const struct page_source sources[] = {
        {take_relay_hops, true}, {take_targets, true},      {take_ways, true},
        {take_servers, false},   {take_role_counts, false}, {0},
    };
    return page_make(context, request, sources, error);
}

static void list_partners(struct page *page, const void *entry)
{
    const struct mirror_group *group = entry;
    const struct role_subject *subject = &group->subject;
    for (int i = 0; i < (int)group->count; i++) {
        /* clang-format off */
        add_part(page, &group->partners[i].address.address, json_pack("{so so sb ss so so}",
            "service", page_text(subject->service, subject->service_length),
            "broker_instance", page_guid(&subject->broker_instance),
            "principal", i == group->principal,
            "claim", claim_name(group->claims[i].kind),
            "epoch", json_sprintf("%" PRIu64, group->claims[i].epoch), /* it may pass INT64_MAX */
            "probe_error", probe_error(page, &group->partners[i])));
        /* clang-format on */
    }
}

static bool take_partners(struct page *page)
{
    return take_entries(page, &page->state->duties->mirrors.groups, list_partners);
}

json_t *view_mirrors(void *context, const json_t *request, struct error *error)
{
    static const struct page_source sources[] = {{take_partners, false}, {0}};
    return page_make(context, request, sources, error);
}

#include "passthrough/report.h"

#include <inttypes.h>
#include <strings.h>

#include "base/text.h"
#include "passthrough/internal.h"

enum {
    VISITS_PER_PAGE = 2048,
};

static const char *const ending_words[COUNTER_COUNT] = {
    [COUNT_FLOW_END_CLIENT_RESET] = "reset by the client",
    [COUNT_FLOW_END_SERVER_RESET] = "reset by the server",
    [COUNT_FLOW_MAX_HOPS] = "refused by Shunt: max_hops are in use",
    [COUNT_FLOW_NO_SOURCE_PORT] = "refused by Shunt: no source port is free for this next hop",
    [COUNT_FLOW_NO_NEXT_HOP] = "refused by Shunt: no next hop took it within hold_seconds",
    [COUNT_FLOW_END_HANDSHAKE_TIMEOUT] = "reset by Shunt: the client never finished its handshake",
    [COUNT_FLOW_END_EVICTED] = "dropped by Shunt: too many handshakes are unfinished",
    [COUNT_FLOW_END_IDLE] = "reset by Shunt: idle for idle_seconds",
    [COUNT_FLOW_END_ROLE_LOST] = "reset by Shunt: one of its ends is no longer principal",
    [COUNT_FLOW_END_NOT_ALLOWED] = "reset by Shunt: the client is no longer allowed",
    [COUNT_FLOW_END_DRAINED] = "reset by Shunt: the configuration no longer leads this way",
    [COUNT_FLOW_END_OPERATOR] = "reset by Shunt: an operator ran shunt reset",
    [COUNT_FLOW_END_SHUTDOWN] = "ended by Shunt: shuntd is stopping",
};

/* Of the stream, so what was sent twice counts once. */
static uint64_t bytes_from(const struct flow *flow, const struct flow_record *record,
                           enum side_index index)
{
    return ((uint64_t)record->wraps[index] << 32) + flow->sides[index].sent -
           record->first_sequence[index] - record->has_fin[index];
}

static const char *state_name(const struct flow *flow, const struct way *way)
{
    if (flow_state(flow) < FLOW_OPEN)
        return flow_state(flow) == FLOW_HELD ? "held" : "connecting";
    if (flow_state(flow) == FLOW_CLOSING)
        return "closing";
    return way && way->drained_at != 0 ? "draining" : "open";
}

static void describe(const struct passthrough *pass, const struct flow *flow,
                     struct passthrough_row *row)
{
    const struct flow_record *record = flow_record(pass, flow);
    const struct way *way = record->way;
    bool was_heard = flow->sides[CLIENT].was_heard || flow->sides[SERVER].was_heard;
    row->state = state_name(flow, way);
    row->client = flow_remote(&flow->sides[CLIENT].entry.key);
    row->listener = flow_local(&flow->sides[CLIENT].entry.key);
    row->source = flow_state(flow) == FLOW_HELD ? (struct ip_endpoint){0}
                                                : flow_local(&flow->sides[SERVER].entry.key);
    row->server = way ? flow_remote(&way->member.entry.key) : (struct ip_endpoint){0};
    row->bytes_from_client = bytes_from(flow, record, CLIENT);
    row->bytes_from_server = bytes_from(flow, record, SERVER);
    row->age_ms = pass_now(pass) - MIN(record->stamp >> STAMP_SHIFT, pass_now(pass));
    row->idle_seconds = was_heard ? 0 : pass_seconds(pass) - record->active_at;
    strcpy(row->host, way ? way->host : "");   /* NOLINT: the arrays are of one size */
    strcpy(row->route, way ? way->route : ""); /* NOLINT */
}

static struct ip_text endpoint_or_dash(const struct ip_endpoint *endpoint)
{
    return ip_is_none(&endpoint->address) ? (struct ip_text){"-"} : ip_endpoint_format(endpoint);
}

void report_end(const struct passthrough *pass, const struct flow *flow)
{
    const struct flow_record *record = flow_record(pass, flow);
    const char *words = ending_words[record->ending];
    if (record->ending == COUNT_FLOW_END_CLOSED)
        words = record->first_closer == CLIENT ? "closed by the client" : "closed by the server";
    struct passthrough_row row;
    describe(pass, flow, &row);
    /* The route comes last, since its name is the one part that may not fit. */
    log_write(LOG_LEVEL_INFO,
              "flow %s; client=%s listener=%s source=%s server=%s bytes_from_client=%" PRIu64
              " bytes_from_server=%" PRIu64 " seconds=%u route=\"%s\"",
              words, ip_endpoint_format(&row.client).text, ip_endpoint_format(&row.listener).text,
              endpoint_or_dash(&row.source).text, endpoint_or_dash(&row.server).text,
              row.bytes_from_client, row.bytes_from_server,
              record->active_at - (uint32_t)((record->stamp >> STAMP_SHIFT) / MS_PER_S),
              text_escape_string(row.route).text);
}

static bool matches_way(const struct connection_filter *filter, const struct way *way)
{
    if (!way)
        return !filter->route && !filter->hop;
    const struct flow_key *server = &way->member.entry.key;
    const struct route_address *hop = filter->hop;
    return (!filter->route || strcasecmp(filter->route, way->route) == 0) &&
           (!hop || (connection_filter_has_port(hop->endpoint.port, ntohs(server->remote_port)) &&
                     (ip_equal(&hop->endpoint.address, &server->remote) ||
                      strcmp(hop->host, way->host) == 0)));
}

static bool matches(const struct connection_filter *filter, const struct flow *flow,
                    const struct flow_record *record)
{
    const struct flow_key *key = &flow->sides[CLIENT].entry.key;
    struct ip_endpoint client = flow_remote(key);
    struct ip_endpoint listener = flow_local(key);
    return record->stamp >> STAMP_SHIFT <= filter->begun_by_ms &&
           connection_filter_has_ends(filter, &client, &listener) &&
           matches_way(filter, record->way);
}

void passthrough_turn_page(struct passthrough *pass, struct passthrough_page *page)
{
    page->row_count = 0;
    bool must_wait = page->must_reset && net_is_backed_up(pass->with.net);
    for (unsigned visits = 0; visits < VISITS_PER_PAGE && page->next < pass->fresh &&
                              page->row_count < (must_wait ? 1 : PASSTHROUGH_PAGE_ROWS);
         visits++) {
        struct flow *flow = &pass->flows[page->next++];
        if (!flow_is_live(flow) || !matches(&page->filter, flow, flow_record(pass, flow)))
            continue;
        describe(pass, flow, &page->rows[page->row_count++]);
        if (page->must_reset)
            flow_reset(pass, flow, COUNT_FLOW_END_OPERATOR);
    }
    page->is_last = page->next >= pass->fresh;
}

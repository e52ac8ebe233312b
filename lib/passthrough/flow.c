/*
 * A flow's place and its end. One that has ended waits for room in the log, and then rests, so
 * that its source port is not used again while the server may remember it.
 */
#include "passthrough/internal.h"

static struct flow *flow_at(const struct passthrough *pass, const struct list *link)
{
    return &pass->flows[CONTAINER_OF(link, struct flow_record, link) - pass->records];
}

void flow_list(struct passthrough *pass, struct flow *flow, enum side_index index)
{
    flow_record(pass, flow)->is_listed[index] = true;
    flow_insert(&pass->with.net->flows, &flow->sides[index].entry);
}

void flow_unlist(struct passthrough *pass, struct flow *flow, enum side_index index)
{
    struct flow_record *record = flow_record(pass, flow);
    if (!record->is_listed[index])
        return;
    record->is_listed[index] = false;
    flow_remove(&pass->with.net->flows, &flow->sides[index].entry);
    if (index == SERVER)
        source_give_back(pass, &flow->sides[SERVER].entry.key);
}

static void leave_way(struct passthrough *pass, struct flow_record *record)
{
    way_leave(pass, record->way);
    record->way = NULL;
}

static void release(struct passthrough *pass, struct flow *flow)
{
    struct flow_record *record = flow_record(pass, flow);
    flow_unlist(pass, flow, CLIENT);
    flow_unlist(pass, flow, SERVER);
    leave_way(pass, record);
    pass->counts[COUNT_FLOWS_RESTING] -= record->was_open;
    flow_set_state(flow, FLOW_UNUSED);
    list_remove(&record->link);
    list_append(&pass->unused, &record->link);
}

static struct flow *take_place(struct passthrough *pass)
{
    if (list_is_empty(&pass->unused)) {
        if (pass->fresh < pass->with.max_flows)
            return &pass->flows[pass->fresh++];
        struct list *ended = list_is_empty(&pass->resting) ? &pass->unlogged : &pass->resting;
        if (list_is_empty(ended))
            return NULL;
        pass->counts[COUNT_FLOW_LINES_LOST] += ended == &pass->unlogged;
        release(pass, flow_at(pass, ended->next));
    }
    return flow_at(pass, list_take(&pass->unused));
}

struct flow *flow_create(struct passthrough *pass, const struct segment *syn)
{
    struct flow *flow = take_place(pass);
    if (!flow)
        return NULL;
    uint32_t first = ntohl(syn->header->sequence) + 1;
    *flow = (struct flow){{
        {.entry = {.key = syn->key, .kind = FLOW_TRANSLATED}, .sent = first},
        {.entry.kind = FLOW_TRANSLATED, .acked = first},
    }};
    *flow_record(pass, flow) = (struct flow_record){.stamp = pass_take_stamp(pass),
                                                    .active_at = pass_seconds(pass),
                                                    .first_sequence[CLIENT] = first,
                                                    .client_port = (uint8_t)syn->port};
    flow_set_state(flow, FLOW_HELD);
    flow_list(pass, flow, CLIENT);
    return flow;
}

static uint16_t preferred_port(const struct passthrough *pass, struct side *side)
{
    return side_index(side) == CLIENT ? flow_record(pass, side_flow(side))->client_port
                                      : NET_ANY_PORT;
}

bool flow_find_path(struct passthrough *pass, struct side *side, struct net_path *path)
{
    return net_find_path(pass->with.net, &side->entry.key.remote, preferred_port(pass, side), path);
}

/*
 * An end takes a reset only at the very number that it expects (RFC 5961). With data in flight
 * that is most likely one of these two; if not, its challenge is answered.
 */
void flow_send_reset(struct passthrough *pass, struct side *side)
{
    struct net *net = pass->with.net;
    uint32_t sent = side_peer(side)->sent;
    net_send_reset(net, preferred_port(pass, side), &side->entry.key, sent, side->sent, TCP_ACK);
    if (side->acked != sent)
        net_send_reset(net, preferred_port(pass, side), &side->entry.key, side->acked, side->sent,
                       TCP_ACK);
}

void flow_end(struct passthrough *pass, struct flow *flow, enum counter ending)
{
    struct flow_record *record = flow_record(pass, flow);
    if (record->was_open) {
        pass->counts[COUNT_FLOWS_OPEN]--;
        record->way->open_flows--;
        pass->counts[COUNT_FLOWS_RESTING]++;
    } else {
        dial_free(record->dial);
        flow_unlist(pass, flow, CLIENT);
        flow_unlist(pass, flow, SERVER);
    }
    pass->counts[ending]++;
    record->ending = (uint16_t)ending;
    record->active_at = pass_seconds(pass);
    flow_set_state(flow, ending == COUNT_FLOW_END_CLOSED ? FLOW_CLOSED : FLOW_RESET);
    list_append(&pass->unlogged, &record->link);
}

void flow_reset(struct passthrough *pass, struct flow *flow, enum counter ending)
{
    flow_send_reset(pass, &flow->sides[CLIENT]);
    if (flow_state(flow) != FLOW_HELD)
        flow_send_reset(pass, &flow->sides[SERVER]);
    flow_end(pass, flow, ending);
}

/* The client is not told: if it is real, it sends its SYN again. */
void flow_evict(struct passthrough *pass, struct flow *flow)
{
    if (flow_state(flow) != FLOW_HELD)
        flow_send_reset(pass, &flow->sides[SERVER]);
    flow_end(pass, flow, COUNT_FLOW_END_EVICTED);
    if (log_limit_allows(&pass->refusal_log, pass_now(pass)))
        report_end(pass, flow);
    release(pass, flow);
}

bool flow_log_next(struct passthrough *pass)
{
    struct list *link = list_take(&pass->unlogged);
    if (!link)
        return false;
    struct flow *flow = flow_at(pass, link);
    struct flow_record *record = flow_record(pass, flow);
    report_end(pass, flow);
    leave_way(pass, record);
    if (record->was_open)
        list_append(&pass->resting, link);
    else
        release(pass, flow);
    return true;
}

bool flow_release_rested(struct passthrough *pass)
{
    if (list_is_empty(&pass->resting))
        return false;
    struct flow *flow = flow_at(pass, pass->resting.next);
    uint32_t rest_seconds = pass->config->passthrough.rest_seconds;
    if (rest_seconds > 0 && pass_seconds(pass) - flow_record(pass, flow)->active_at <= rest_seconds)
        return false;
    release(pass, flow);
    return true;
}

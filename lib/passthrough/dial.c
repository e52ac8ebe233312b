/*
 * A flow's handshake. The client's SYN is kept until a server answers it: a client that is refused
 * stays away for a minute, so it hears of no failure until `hold_seconds` have passed.
 */
#include "passthrough/internal.h"

enum {
    RETRY_MS = 250,       /* while held, should nothing stir the dial sooner */
    SILENCE_MS = 1000,    /* after which a server has failed */
    FINAL_ACK_MS = 30000, /* for the client, once the server has answered */
    TRIES_PER_ROUND = 32,
};

static struct flow_record *record_of(const struct dial *dial)
{
    return flow_record(dial->pass, dial->flow);
}

static void wake_in(struct dial *dial, uint32_t ms)
{
    uint64_t due = MIN(pass_now(dial->pass) + ms, dial->deadline);
    timer_set(dial->pass->with.net->timers, &dial->timer, due);
}

void dial_free(struct dial *dial)
{
    timer_cancel(&dial->timer);
    list_remove(&dial->link);
    list_remove(&dial->queue);
    dial->pass->counts[COUNT_FLOWS_CONNECTING]--;
    pool_put(&dial->pass->dial_pool, dial);
}

static void hang_up(struct dial *dial)
{
    if (flow_state(dial->flow) == FLOW_HELD)
        return;
    flow_send_reset(dial->pass, &dial->flow->sides[SERVER]);
    flow_unlist(dial->pass, dial->flow, SERVER);
    flow_set_state(dial->flow, FLOW_HELD);
}

static void hold(struct dial *dial, const char *obstacle)
{
    hang_up(dial);
    dial->obstacle = obstacle;
    dial->pass->counts[COUNT_FLOWS_HELD] += !dial->was_held;
    dial->was_held = true;
    wake_in(dial, RETRY_MS);
}

void dial_clamp_mss(struct passthrough *pass, struct flow *flow, struct tcp_header *syn)
{
    struct tcp_options options;
    tcp_options_parse(syn, &options);
    uint16_t mss = options.mss;
    struct net_path path;
    for (int index = CLIENT; index <= SERVER; index++)
        if (flow_find_path(pass, &flow->sides[index], &path))
            mss = MIN(mss, (uint16_t)(path.max_segment - sizeof *syn));
    if (mss < options.mss)
        memcpy((uint8_t *)(syn + 1) + options.mss_offset, &(uint16_t){htons(mss)}, sizeof mss);
}

static void send_syn(struct dial *dial)
{
    struct side *server = &dial->flow->sides[SERVER];
    struct saved_segment syn = dial->syn;
    struct net_path path;
    if (!flow_find_path(dial->pass, server, &path))
        return;
    dial_clamp_mss(dial->pass, dial->flow, &syn.tcp);
    translate_send_saved(dial->pass->with.net, &path, &server->entry.key, &syn);
    if (dial->obstacle)
        net_doubt_path(dial->pass->with.net, &path);
}

static void dial_server(struct dial *dial, const struct config_listener *listener,
                        const struct route_choice *choice, const struct route_address *hop,
                        const struct ip_address *address)
{
    struct passthrough *pass = dial->pass;
    struct flow_record *record = record_of(dial);
    struct flow_key key = {.remote = *address, .remote_port = htons(hop->endpoint.port)};
    struct net_path path;
    if (!net_find_path(pass->with.net, address, NET_ANY_PORT, &path)) {
        hold(dial, "no port leads to the next hop");
        return;
    }
    hang_up(dial);
    way_leave(pass, record->way);
    record->way = way_join(pass, listener, choice, hop, address);
    enum counter refusal = COUNT_FLOW_MAX_HOPS;
    if (!record->way || !source_take(pass, listener, &path, &key, &refusal)) {
        flow_reset(pass, dial->flow, refusal);
        return;
    }
    dial->flow->sides[SERVER].entry.key = key;
    flow_list(pass, dial->flow, SERVER);
    flow_set_state(dial->flow, FLOW_DIALLING);
    send_syn(dial);
    wake_in(dial, SILENCE_MS);
}

static void dial_hop(struct dial *dial, const struct config_listener *listener,
                     const struct route_choice *choice, const struct route_address *hop,
                     bool may_repeat)
{
    struct target *target = target_of(dial->pass, hop);
    if (!target) {
        flow_reset(dial->pass, dial->flow, COUNT_FLOW_MAX_HOPS);
        return;
    }
    const struct flow_key *dialled = &dial->flow->sides[SERVER].entry.key;
    bool is_at_hop =
        flow_state(dial->flow) == FLOW_DIALLING && record_of(dial)->way->hop_hash == hop->hash;
    const struct ip_address *address =
        target_pick(dial->pass, target, ip_family(&listener->address.address),
                    is_at_hop ? &dialled->remote : NULL);
    if (!address) {
        hold(dial, "the next hop's name did not resolve in the listener's IP family");
    } else if (!is_at_hop || !ip_equal(address, &dialled->remote)) {
        dial_server(dial, listener, choice, hop, address);
    } else if (may_repeat) {
        send_syn(dial);
        wake_in(dial, SILENCE_MS);
    }
}

/* Works out where the SYN belongs now. One that is on its way there is repeated only if it may. */
static void attempt(struct dial *dial, bool may_repeat)
{
    struct passthrough *pass = dial->pass;
    const struct flow_key *key = &dial->flow->sides[CLIENT].entry.key;
    struct ip_endpoint address = flow_local(key);
    const struct config_listener *listener = config_find_listener(pass->config, &address);
    struct route_choice choice;
    list_remove(&dial->queue);
    list_append(&pass->waiting, &dial->queue);
    if (!listener || !ip_prefix_list_contains(&listener->allow, &key->remote)) {
        flow_reset(pass, dial->flow,
                   listener ? COUNT_FLOW_END_NOT_ALLOWED : COUNT_FLOW_END_DRAINED);
        return;
    }
    if (!route_listener_choose(pass->config->router, &pass->route_context, &listener->key,
                               &key->remote, &choice)) {
        hold(dial, choice.fault);
        return;
    }
    const struct route_address *hop = choice.follows_role
                                          ? pass->with.principal(pass->with.owner, &choice.decision)
                                          : choice.decision.address;
    if (hop)
        dial_hop(dial, listener, &choice, hop, may_repeat);
    else
        hold(dial, "no partner is known to be principal");
}

void dial_fail(struct dial *dial, const char *obstacle)
{
    target_note(dial->pass, record_of(dial)->way, false);
    flow_unlist(dial->pass, dial->flow, SERVER);
    flow_set_state(dial->flow, FLOW_HELD);
    hold(dial, obstacle);
}

static void expire(struct timer *timer)
{
    struct dial *dial = CONTAINER_OF(timer, struct dial, timer);
    struct passthrough *pass = dial->pass;
    struct flow *flow = dial->flow;
    if (flow_state(flow) == FLOW_ANSWERED) {
        flow_reset(pass, flow, COUNT_FLOW_END_HANDSHAKE_TIMEOUT);
        return;
    }
    if (flow_state(flow) == FLOW_DIALLING && (pass_now(pass) < dial->deadline || !dial->obstacle)) {
        dial->obstacle = "the next hop did not answer";
        target_note(pass, record_of(dial)->way, false);
    }
    if (pass_now(pass) < dial->deadline) {
        attempt(dial, true);
        return;
    }
    const struct flow_key *key = &flow->sides[CLIENT].entry.key;
    struct ip_endpoint listener = flow_local(key);
    LOG_LIMITED(&pass->refusal_log, pass_now(pass), LOG_LEVEL_WARNING,
                "listener %s gave up holding a connection from %s: %s",
                ip_endpoint_format(&listener).text, ip_format(&key->remote).text, dial->obstacle);
    flow_reset(pass, flow, COUNT_FLOW_NO_NEXT_HOP);
}

static bool evict_oldest(struct passthrough *pass)
{
    if (list_is_empty(&pass->dials))
        return false;
    flow_evict(pass, CONTAINER_OF(pass->dials.next, struct dial, link)->flow);
    return true;
}

void dial_begin(struct passthrough *pass, const struct segment *syn)
{
    struct net_path path;
    if (!net_find_path(pass->with.net, &syn->key.remote, syn->port, &path)) {
        pass->counts[COUNT_PACKET_NO_PATH]++;
        return;
    }
    if (pass->dial_pool.available == 0)
        evict_oldest(pass);
    struct flow *flow = flow_create(pass, syn);
    if (!flow && evict_oldest(pass))
        flow = flow_create(pass, syn);
    if (!flow) {
        pass->counts[COUNT_FLOW_MAX_FLOWS]++;
        LOG_LIMITED(&pass->refusal_log, pass_now(pass), LOG_LEVEL_WARNING,
                    "refused %s, because max_flows are open", ip_format(&syn->key.remote).text);
        net_answer_with_reset(pass->with.net, syn);
        return;
    }
    struct dial *dial = flow_record(pass, flow)->dial = pool_get(&pass->dial_pool);
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): room was made above */
    *dial = (struct dial){.pass = pass,
                          .flow = flow,
                          .timer.expire = expire,
                          .deadline = pass_now(pass) +
                                      (uint64_t)pass->config->passthrough.hold_seconds * MS_PER_S};
    translate_save(&dial->syn, syn);
    list_append(&pass->dials, &dial->link);
    pass->counts[COUNT_FLOWS_CONNECTING]++;
    attempt(dial, true);
}

void dial_stir_all(struct passthrough *pass)
{
    list_move_all(&pass->stirred, &pass->waiting);
}

bool dial_try_stirred(struct passthrough *pass)
{
    int tries = 0;
    for (; tries < TRIES_PER_ROUND && !list_is_empty(&pass->stirred); tries++)
        attempt(CONTAINER_OF(pass->stirred.next, struct dial, queue), false);
    return tries > 0;
}

static void set_first_server_sequence(struct dial *dial, uint32_t first)
{
    struct side *client = &dial->flow->sides[CLIENT];
    record_of(dial)->first_sequence[SERVER] = dial->flow->sides[SERVER].sent = first;
    client->acked = first;
    client->edge = first + ntohs(dial->syn.tcp.window);
}

static void take_answer(struct dial *dial, const struct tcp_header *answer)
{
    struct side *client = &dial->flow->sides[CLIENT];
    struct side *server = &dial->flow->sides[SERVER];
    uint32_t first = ntohl(answer->sequence) + 1;
    if (flow_state(dial->flow) == FLOW_ANSWERED) {
        if (first != record_of(dial)->first_sequence[SERVER]) {
            dial->earlier_sequence = record_of(dial)->first_sequence[SERVER];
            set_first_server_sequence(dial, first);
        }
        return;
    }
    struct tcp_options offered;
    struct tcp_options agreed;
    tcp_options_parse(&dial->syn.tcp, &offered);
    tcp_options_parse(answer, &agreed);
    if (offered.has_scale && agreed.has_scale) {
        client->window_scale = offered.scale;
        server->window_scale = agreed.scale;
    }
    server->edge = server->acked + ntohs(answer->window);
    set_first_server_sequence(dial, first);
    dial->earlier_sequence = first;
    target_note(dial->pass, record_of(dial)->way, true);
    flow_set_state(dial->flow, FLOW_ANSWERED);
    list_remove(&dial->queue);
    dial->deadline = pass_now(dial->pass) + FINAL_ACK_MS;
    wake_in(dial, FINAL_ACK_MS);
}

/* An answer must not settle a dial that has yet to hear of a reload or a new principal. */
static bool is_still_wanted(struct dial *dial, const struct segment *answer)
{
    struct flow *flow = dial->flow;
    if (list_is_empty(&dial->pass->stirred) || flow_state(flow) != FLOW_DIALLING)
        return true;
    attempt(dial, false); /* may free it */
    return flow_state(flow) == FLOW_DIALLING &&
           flow_key_equal(&flow->sides[SERVER].entry.key, &answer->key);
}

static bool take_from_server(struct dial *dial, const struct segment *segment)
{
    const struct tcp_header *header = segment->header;
    bool is_answer =
        header->flags & TCP_ACK && ntohl(header->acknowledgement) == dial->flow->sides[CLIENT].sent;
    if (is_answer && (header->flags & (TCP_SYN | TCP_RST)) == TCP_SYN) {
        if (!is_still_wanted(dial, segment))
            return false;
        take_answer(dial, header);
        return true;
    }
    if (flow_state(dial->flow) == FLOW_ANSWERED)
        return !(header->flags & TCP_SYN);
    if (is_answer && header->flags & TCP_RST)
        dial_fail(dial, "the next hop refused the connection");
    else /* it remembers an older connection from this port, which a reset clears away */
        net_answer_with_reset(dial->pass->with.net, segment);
    return false;
}

static void take_another_syn(struct dial *dial, const struct segment *segment)
{
    struct passthrough *pass = dial->pass;
    if (segment->header->sequence != dial->syn.tcp.sequence) {
        hang_up(dial);
        flow_end(pass, dial->flow, COUNT_FLOW_END_CLIENT_RESET);
        passthrough_accept(pass, segment);
        return;
    }
    translate_save(&dial->syn, segment);
    if (flow_state(dial->flow) != FLOW_HELD)
        send_syn(dial);
}

static void open_flow(struct dial *dial)
{
    struct passthrough *pass = dial->pass;
    record_of(dial)->was_open = true;
    record_of(dial)->active_at = pass_seconds(pass);
    flow_set_state(dial->flow, FLOW_OPEN);
    pass->counts[COUNT_FLOWS_OPEN]++;
    pass->counts[COUNT_FLOWS_OPENED]++;
    record_of(dial)->way->open_flows++;
    if (record_of(dial)->way->route_count)
        ++*record_of(dial)->way->route_count;
    dial_free(dial);
}

static bool take_from_client(struct dial *dial, const struct segment *segment)
{
    const struct tcp_header *header = segment->header;
    const struct side *client = &dial->flow->sides[CLIENT];
    if (header->flags & TCP_SYN) {
        if (!(header->flags & (TCP_ACK | TCP_RST | TCP_FIN)))
            take_another_syn(dial, segment);
        return false;
    }
    if (flow_state(dial->flow) != FLOW_ANSWERED) {
        if (header->flags & TCP_RST && ntohl(header->sequence) == client->sent) {
            hang_up(dial);
            flow_end(dial->pass, dial->flow, COUNT_FLOW_END_CLIENT_RESET);
        }
        return false;
    }
    uint32_t acknowledgement = ntohl(header->acknowledgement);
    if ((header->flags & (TCP_ACK | TCP_RST)) != TCP_ACK)
        return true;
    if (acknowledgement == dial->earlier_sequence && acknowledgement != client->acked)
        set_first_server_sequence(dial, acknowledgement);
    if (seq_is_within(acknowledgement, client->acked, dial->flow->sides[SERVER].sent))
        open_flow(dial);
    return true;
}

bool dial_take(struct dial *dial, struct side *from, const struct segment *segment)
{
    return side_index(from) == CLIENT ? take_from_client(dial, segment)
                                      : take_from_server(dial, segment);
}

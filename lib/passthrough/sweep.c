/*
 * Visits the flows in the order of their places, and resets those that should no longer be. Orders
 * are left as marks on ways, or as bans, so that giving one costs nothing for each flow.
 */
#include "passthrough/internal.h"

enum {
    VISITS_PER_SLICE = 512,
    RESETS_PER_SLICE = 16,
    PASS_INTERVAL_MS = 100,
    NO_ENDING = COUNTER_COUNT,
};

void sweep_hurry(struct passthrough *pass)
{
    /* Flows beyond `fresh` begin after the order, so the pass need not reach them. */
    pass->sweep.next = 0;
    pass->sweep.urgent_left = pass->fresh;
    if (pass->fresh == 0)
        pass->sweep.ban_count = 0;
}

static bool is_banned(const struct passthrough *pass, const struct flow *flow,
                      const struct flow_record *record)
{
    for (unsigned i = 0; i < pass->sweep.ban_count; i++) {
        const struct passthrough_ban *ban = &pass->sweep.bans[i];
        if (record->stamp < ban->stamp && record->way->hop_hash != ban->spared_hop &&
            ip_prefix_contains(&ban->clients, &flow->sides[CLIENT].entry.key.remote))
            return true;
    }
    return false;
}

/* A listener that is gone has no say; its flows drain. */
static bool is_allowed(const struct passthrough *pass, const struct flow_key *client)
{
    struct ip_endpoint address = flow_local(client);
    const struct config_listener *listener = config_find_listener(pass->config, &address);
    return !listener || ip_prefix_list_contains(&listener->allow, &client->remote);
}

static unsigned judge(struct passthrough *pass, struct flow *flow, struct flow_record *record)
{
    struct way *way = record->way;
    bool is_urgent = pass->sweep.urgent_left > 0;
    if (pass->is_stopping)
        return COUNT_FLOW_END_SHUTDOWN;
    if (is_urgent && (record->stamp < way->deposed_stamp || is_banned(pass, flow, record)))
        return COUNT_FLOW_END_ROLE_LOST;
    if (is_urgent && !is_allowed(pass, &flow->sides[CLIENT].entry.key))
        return COUNT_FLOW_END_NOT_ALLOWED;
    if (way->expires <= pass->route_context.now)
        way_judge(pass, way);
    if (way->drained_at != 0 && pass_now(pass) >= way->drained_at)
        return COUNT_FLOW_END_DRAINED;
    if (pass_now(pass) >= pass_address_ends_at(pass, &flow->sides[SERVER].entry.key.local))
        return COUNT_FLOW_END_DRAINED;
    if (pass_seconds(pass) - record->active_at > pass->config->passthrough.idle_seconds)
        return COUNT_FLOW_END_IDLE;
    return NO_ENDING;
}

/* Returns whether it reset the flow. */
static bool visit(struct passthrough *pass, struct flow *flow)
{
    if (!flow_is_live(flow))
        return false;
    struct flow_record *record = flow_record(pass, flow);
    if (flow->sides[CLIENT].was_heard || flow->sides[SERVER].was_heard) {
        flow->sides[CLIENT].was_heard = flow->sides[SERVER].was_heard = false;
        record->active_at = pass_seconds(pass);
    }
    /* A dial looks after itself. Its client must not be refused just because Shunt restarts. */
    if (flow_state(flow) < FLOW_ANSWERED) {
        if (pass->is_stopping)
            flow_end(pass, flow, COUNT_FLOW_END_SHUTDOWN);
        return false;
    }
    unsigned ending = judge(pass, flow, record);
    if (ending != NO_ENDING)
        flow_reset(pass, flow, ending);
    return ending != NO_ENDING;
}

void sweep_urgently(struct passthrough *pass)
{
    struct passthrough_sweep *sweep = &pass->sweep;
    unsigned resets = 0;
    for (unsigned visits = 0;
         visits < VISITS_PER_SLICE && resets < RESETS_PER_SLICE && sweep->next < pass->fresh;
         visits++) {
        resets += visit(pass, &pass->flows[sweep->next++]);
        if (sweep->urgent_left > 0 && --sweep->urgent_left == 0)
            sweep->ban_count = 0;
    }
}

void sweep_slowly(struct passthrough *pass)
{
    struct passthrough_sweep *sweep = &pass->sweep;
    if (sweep->next == pass->fresh && pass_now(pass) >= sweep->rests_until) {
        sweep->next = 0;
        sweep->rests_until = pass_now(pass) + PASS_INTERVAL_MS;
    }
    sweep_urgently(pass);
}

static void ban(struct passthrough *pass, const struct ip_prefix *clients, uint64_t spared_hop)
{
    struct passthrough_sweep *sweep = &pass->sweep;
    struct passthrough_ban *entry = sweep->bans;
    while (entry < sweep->bans + sweep->ban_count &&
           !(entry->spared_hop == spared_hop && entry->clients.length == clients->length &&
             ip_equal(&entry->clients.address, &clients->address)))
        entry++;
    if (entry == sweep->bans + PASSTHROUGH_MAX_BANS) {
        /* So many addresses in one pass that waiting for it is the lesser evil. */
        for (sweep_hurry(pass); sweep->urgent_left > 0;)
            sweep_urgently(pass);
        entry = sweep->bans;
    }
    sweep->ban_count += entry == sweep->bans + sweep->ban_count;
    *entry = (struct passthrough_ban){*clients, spared_hop, pass_take_stamp(pass)};
}

static void ban_host(struct passthrough *pass, const struct ip_address *address, uint64_t hop_hash)
{
    struct ip_prefix host = ip_prefix_of(address);
    ban(pass, &host, hop_hash);
}

static bool is_for_database(const struct way *way, const struct guid *broker_instance)
{
    if (guid_is_none(broker_instance))
        return way->follows_role && guid_is_none(&way->route_instance);
    return guid_equal(broker_instance, &way->route_instance) ||
           guid_equal(broker_instance, &way->listener_instance);
}

void passthrough_role_lost(struct passthrough *pass, const struct route_address *partner,
                           const struct guid *broker_instance)
{
    if (pass->with.max_flows == 0)
        return;
    LIST_EACH (link, &pass->ways.all) {
        struct way *way = CONTAINER_OF(link, struct way, member.link);
        if (way->hop_hash != partner->hash)
            continue;
        if (is_for_database(way, broker_instance))
            way->deposed_stamp = pass_take_stamp(pass);
        /* Its name may have moved on since these flows began. */
        ban_host(pass, &way->member.entry.key.remote, partner->hash);
    }
    const struct target *target = target_of(pass, partner);
    for (unsigned i = 0; target && i < target->address_count; i++)
        ban_host(pass, &target->addresses[i], partner->hash);
    for (size_t i = 0; i < pass->config->sql_server_count; i++) {
        const struct config_sql_server *server = &pass->config->sql_servers[i];
        for (size_t n = 0; n < server->dials_from.count && server->address->hash == partner->hash;
             n++)
            ban(pass, &server->dials_from.prefixes[n], partner->hash);
    }
    dial_stir_all(pass);
    sweep_hurry(pass);
}

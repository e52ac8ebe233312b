/* Next hops: what their names resolve to, and which of their addresses have failed of late. */
#include <stdio.h>

#include "passthrough/internal.h"

enum {
    /* An answer serves new flows this long, and is renewed from half that age if it is in use. */
    FRESH_MS = 1000,
    ASK_AGAIN_MS = 2000,
    /* Names that no flow asks for are looked up too, since a partner's address may be needed. */
    REFRESH_MS = 30000,
    DOWN_MS = 10000,
};

static struct flow_key key_of(uint64_t hop_hash)
{
    return (struct flow_key){.remote.words = {(uint32_t)hop_hash, (uint32_t)(hop_hash >> 32)}};
}

static struct target *target_at(struct list *link)
{
    return CONTAINER_OF(link, struct target, member.link);
}

struct target *target_find(const struct passthrough *pass, uint64_t hop_hash)
{
    struct flow_key key = key_of(hop_hash);
    return set_find(&pass->targets, &key);
}

struct target *target_of(struct passthrough *pass, const struct route_address *hop)
{
    struct flow_key key = key_of(hop->hash);
    struct target *target = set_find(&pass->targets, &key);
    if (target || !(target = set_add(&pass->targets, &key)))
        return target;
    snprintf(target->host, sizeof target->host, "%s", hop->host);
    target->hop_hash = hop->hash;
    target->port = hop->endpoint.port;
    target->is_named = ip_is_none(&hop->endpoint.address);
    target->addresses[0] = hop->endpoint.address;
    target->address_count = !target->is_named;
    target->serves[ip_family(&hop->endpoint.address)] = !target->is_named;
    return target;
}

static int index_of(const struct target *target, const struct ip_address *address)
{
    for (unsigned i = 0; target && i < target->address_count; i++)
        if (ip_equal(address, &target->addresses[i]))
            return (int)i;
    return -1;
}

bool target_has_address(const struct target *target, const struct ip_address *address)
{
    return index_of(target, address) >= 0;
}

static bool is_older(const struct passthrough *pass, uint64_t moment, uint32_t ms)
{
    return moment == 0 || pass_now(pass) - moment >= ms;
}

static void ask_if_older(struct passthrough *pass, struct target *target, uint32_t ms)
{
    if (!target->is_named || !is_older(pass, target->answered_at, ms) ||
        !is_older(pass, target->asked_at, ASK_AGAIN_MS) || !pass->with.can_post(pass->with.owner))
        return;
    struct relay_request request = {.kind = RELAY_RESOLVE};
    memcpy(request.host, target->host, sizeof target->host);
    target->asked_at = pass_now(pass);
    pass->with.ask(pass->with.owner, &request);
}

const struct ip_address *target_pick(struct passthrough *pass, struct target *target,
                                     enum ip_family family, const struct ip_address *current)
{
    target->serves[family] = true;
    ask_if_older(pass, target, FRESH_MS / 2);
    int best = current ? index_of(target, current) : -1;
    if (best < 0 && target->is_named && is_older(pass, target->answered_at, FRESH_MS))
        return NULL;
    for (int i = 0; i < (int)target->address_count; i++)
        if (ip_family(&target->addresses[i]) == family &&
            (best < 0 || target->failed_at[i] < target->failed_at[best]))
            best = i;
    return best < 0 ? NULL : &target->addresses[best];
}

void target_note(struct passthrough *pass, const struct way *way, bool has_answered)
{
    struct target *target = target_find(pass, way->hop_hash);
    int index = index_of(target, &way->member.entry.key.remote);
    if (index < 0)
        return;
    if (has_answered && target->failed_at[index] != 0)
        dial_stir_all(pass);
    target->failed_at[index] = has_answered ? 0 : pass_now(pass);
}

bool target_is_down(void *passthrough, const struct route_address *hop)
{
    const struct passthrough *pass = passthrough;
    const struct target *target = target_find(pass, hop->hash);
    if (!target || (target->is_named && target->answered_at == 0))
        return false;
    for (unsigned i = 0; i < target->address_count; i++)
        if (target->serves[ip_family(&target->addresses[i])] &&
            is_older(pass, target->failed_at[i], DOWN_MS))
            return false;
    return true;
}

static void take_addresses(struct target *target, const struct relay_resolution *resolution)
{
    uint64_t failed_at[RELAY_MAX_ADDRESSES] = {0};
    for (unsigned i = 0; i < resolution->address_count; i++) {
        int known = index_of(target, &resolution->addresses[i]);
        failed_at[i] = known < 0 ? 0 : target->failed_at[known];
    }
    memcpy(target->failed_at, failed_at, sizeof failed_at);
    memcpy(target->addresses, resolution->addresses, sizeof target->addresses);
    target->address_count = resolution->address_count;
}

void passthrough_resolved(struct passthrough *pass, const struct relay_resolution *resolution)
{
    bool was_wanted = false;
    LIST_EACH (link, &pass->targets.all) {
        struct target *target = target_at(link);
        if (!target->is_named || strcmp(target->host, resolution->host) != 0)
            continue;
        take_addresses(target, resolution);
        target->answered_at = pass_now(pass);
        target->asked_at = 0;
        was_wanted = true;
    }
    if (!was_wanted)
        return;
    dial_stir_all(pass);
    /* A reload may have replaced an address by a name for the same server. */
    LIST_EACH (link, &pass->ways.all) {
        struct way *way = CONTAINER_OF(link, struct way, member.link);
        if (way->drained_at != 0)
            way_judge(pass, way);
    }
}

void target_refresh_next(struct passthrough *pass)
{
    struct list *link = list_take(&pass->targets.all);
    if (!link)
        return;
    list_append(&pass->targets.all, link);
    ask_if_older(pass, target_at(link), REFRESH_MS);
}

/* `listener` may be NULL. */
static void keep(struct passthrough *pass, const struct config_listener *listener,
                 const struct route_address *hop)
{
    struct target *target = hop ? target_of(pass, hop) : NULL;
    if (target)
        target->is_configured = true;
    if (target && listener)
        target->serves[ip_family(&listener->address.address)] = true;
}

static void keep_configured(struct passthrough *pass)
{
    const struct config *config = pass->config;
    for (size_t i = 0; i < config->listener_count; i++) {
        struct route_choice choice;
        if (!route_listener_choose(config->router, &pass->route_context, &config->listeners[i].key,
                                   &(struct ip_address){{0}}, &choice))
            continue;
        for (const struct route *route = NULL; (route = route_choice_next(&choice, route));) {
            keep(pass, &config->listeners[i], route->address);
            keep(pass, &config->listeners[i], route->mirror_address);
        }
    }
    for (size_t i = 0; i < config->sql_server_count; i++)
        keep(pass, NULL, config->sql_servers[i].address);
}

void target_configure_all(struct passthrough *pass)
{
    LIST_EACH (link, &pass->targets.all)
        target_at(link)->is_configured = false;
    keep_configured(pass);
    bool was_full = pass->targets.pool.available == 0;
    LIST_EACH (link, &pass->targets.all)
        if (!target_at(link)->is_configured)
            set_remove(&pass->targets, target_at(link));
    if (was_full)
        keep_configured(pass);
}

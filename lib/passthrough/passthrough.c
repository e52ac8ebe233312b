/* Start, configuration, the work between packets, and the end. */
#include "passthrough/internal.h"

enum {
    TICK_MS = 4,
    /* Flows that may be in their handshake at once. One more takes the place of the oldest. */
    MAX_DIALS = 8192,
    LINES_PER_ROUND = 8,
    RELEASES_PER_TICK = 256,
    /* An address is answered for this long after its drain, so that the resets get through. */
    RETIREMENT_GRACE_MS = 5000,
};

static void set_init(struct passthrough_set *set, struct arena *arena, size_t size,
                     const struct passthrough_settings *settings)
{
    flow_table_init(&set->by_key, arena, settings->max_hops, &settings->net->flows.secret);
    pool_init(&set->pool, arena, size, settings->max_hops);
}

void *set_find(const struct passthrough_set *set, const struct flow_key *key)
{
    return flow_find(&set->by_key, key);
}

void *set_add(struct passthrough_set *set, const struct flow_key *key)
{
    struct passthrough_member *member = pool_get(&set->pool);
    if (!member)
        return NULL;
    memset(member, 0, set->pool.object_size);
    member->entry.key = *key;
    flow_insert(&set->by_key, &member->entry);
    list_append(&set->all, &member->link);
    return member;
}

void set_remove(struct passthrough_set *set, void *object)
{
    struct passthrough_member *member = object;
    flow_remove(&set->by_key, &member->entry);
    list_remove(&member->link);
    pool_put(&set->pool, member);
}

uint64_t pass_address_ends_at(const struct passthrough *pass, const struct ip_address *address)
{
    if (config_has_address(pass->config, address))
        return UINT64_MAX;
    for (size_t i = 0; i < pass->with.net->retired_count; i++)
        if (ip_equal(address, &pass->retired[i]))
            return pass->retired_until[i];
    return 0;
}

static void forget_retired(struct passthrough *pass)
{
    size_t *count = &pass->with.net->retired_count;
    for (size_t i = *count; i-- > 0;) {
        if (pass_now(pass) < pass->retired_until[i] + RETIREMENT_GRACE_MS &&
            !config_has_address(pass->config, &pass->retired[i]))
            continue;
        --*count;
        pass->retired[i] = pass->retired[*count];
        pass->retired_until[i] = pass->retired_until[*count];
    }
}

/* Every worker keeps the same ones, since any of them may receive a draining flow's packet. */
static void retire_addresses(struct passthrough *pass, const struct config *old)
{
    size_t *count = &pass->with.net->retired_count;
    forget_retired(pass);
    for (size_t i = 0; i < old->address_count && *count < CONFIG_MAX_ADDRESSES; i++) {
        if (config_has_address(pass->config, &old->addresses[i]))
            continue;
        pass->retired[*count] = old->addresses[i];
        pass->retired_until[(*count)++] =
            pass_now(pass) + (uint64_t)pass->config->passthrough.drain_seconds * MS_PER_S;
    }
}

static void tick(struct timer *timer)
{
    struct passthrough *pass = CONTAINER_OF(timer, struct passthrough, tick);
    for (int i = 0; i < RELEASES_PER_TICK && flow_release_rested(pass); i++)
        continue;
    sweep_slowly(pass);
    target_refresh_next(pass);
    if (pass_now(pass) % MS_PER_S < TICK_MS)
        forget_retired(pass);
    timer_set(pass->with.net->timers, timer, pass_now(pass) + TICK_MS);
}

static void reserve(struct passthrough *pass, struct arena *arena)
{
    const struct passthrough_settings *settings = &pass->with;
    char *lines = arena_reserve(arena, settings->max_flows * sizeof(struct flow) + CACHE_LINE);
    pass->flows = lines ? (struct flow *)(lines + (uintptr_t)lines % sizeof(struct flow)) : NULL;
    pass->records = arena_reserve(arena, settings->max_flows * sizeof *pass->records);
    pool_init(&pass->dial_pool, arena, sizeof(struct dial), MIN(MAX_DIALS, settings->max_flows));
    set_init(&pass->targets, arena, sizeof(struct target), settings);
    set_init(&pass->ways, arena, sizeof(struct way), settings);
    set_init(&pass->sources, arena, source_size(), settings);
    pass->retired = arena_reserve(arena, CONFIG_MAX_ADDRESSES * sizeof *pass->retired);
    pass->retired_until = arena_reserve(arena, CONFIG_MAX_ADDRESSES * sizeof *pass->retired_until);
    settings->net->retired = pass->retired;
}

void passthrough_init(struct passthrough *pass, struct arena *arena,
                      const struct passthrough_settings *settings)
{
    *pass = (struct passthrough){.with = *settings,
                                 .counts = settings->net->counters->of,
                                 .route_context = {.is_down = target_is_down, .owner = pass},
                                 .tick.expire = tick};
    struct list *lists[] = {&pass->unused,      &pass->unlogged, &pass->resting,
                            &pass->dials,       &pass->waiting,  &pass->stirred,
                            &pass->targets.all, &pass->ways.all, &pass->sources.all};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        list_init(lists[i]);
    if (settings->max_flows > 0)
        reserve(pass, arena);
}

static void judge_ways(struct passthrough *pass)
{
    LIST_EACH (link, &pass->ways.all)
        way_judge(pass, CONTAINER_OF(link, struct way, member.link));
}

void passthrough_configure(struct passthrough *pass, const struct config *config)
{
    const struct config *old = pass->config;
    pass->config = config;
    net_set_listeners(pass->with.net, config->addresses, config->address_count);
    if (pass->with.max_flows == 0)
        return;
    if (old)
        retire_addresses(pass, old);
    target_configure_all(pass);
    judge_ways(pass);
    dial_stir_all(pass);
    sweep_hurry(pass);
    timer_set_by(pass->with.net->timers, &pass->tick, pass_now(pass));
}

void passthrough_principals_changed(struct passthrough *pass)
{
    dial_stir_all(pass);
}

bool passthrough_end_round(struct passthrough *pass)
{
    bool was_busy = false;
    if (UNLIKELY(!list_is_empty(&pass->stirred) || pass->sweep.urgent_left > 0) &&
        !net_is_backed_up(pass->with.net)) {
        was_busy = true;
        if (!dial_try_stirred(pass))
            sweep_urgently(pass);
    }
    for (int i = 0; i < LINES_PER_ROUND && !list_is_empty(&pass->unlogged) &&
                    pass->with.can_post(pass->with.owner);
         i++)
        was_busy |= flow_log_next(pass);
    return was_busy;
}

void passthrough_drain(struct passthrough *pass)
{
    pass->is_stopping = true;
    sweep_hurry(pass);
}

bool passthrough_is_drained(const struct passthrough *pass)
{
    return pass->is_stopping && pass->sweep.urgent_left == 0 && list_is_empty(&pass->unlogged);
}

void passthrough_abort(struct passthrough *pass)
{
    passthrough_drain(pass);
    while (pass->sweep.urgent_left > 0)
        sweep_urgently(pass);
    while (flow_log_next(pass))
        continue;
}

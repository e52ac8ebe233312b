#include "control/mirrors.h"

#include <stdlib.h>
#include <time.h>

#include "base/text.h"

enum {
    /* How much older than one interval an answer may be and still win the role. */
    FRESHNESS_SLACK_MS = 100,
    SETTLING_MS = 250,
    UNUSED_LIMIT_MS = 3 * PRINCIPALS_RENEWAL_MS,
    PUBLISH_BATCH = 1024,
};

struct publication {
    struct principal_change changes[PUBLISH_BATCH];
    size_t count;
};

void mirrors_init(struct mirrors *mirrors, struct arena *arena, struct forwarder *forwarder,
                  struct peers *peers, struct timer_wheel *timers)
{
    *mirrors = (struct mirrors){.forwarder = forwarder, .peers = peers, .timers = timers};
    key_table_init(&mirrors->groups, arena, PRINCIPALS_MAX);
    list_init(&mirrors->stirred);
}

static void stir(struct mirror_group *group)
{
    if (!list_is_linked(&group->stirred))
        list_append(&group->mirrors->stirred, &group->stirred);
}

static void free_group(struct mirror_group *group)
{
    for (size_t i = 0; i < group->count; i++)
        peer_watch_end(&group->partners[i].watch);
    key_table_remove(&group->mirrors->groups, &group->entry);
    forwarder_own_counts(group->mirrors->forwarder)[COUNT_MIRRORS_WATCHED]--;
    list_remove(&group->stirred);
    timer_cancel(&group->timer);
    free(group->claims);
    free(group);
}

void mirrors_finish(struct mirrors *mirrors)
{
    LIST_EACH (link, &mirrors->groups.entries)
        free_group(KEY_OWNER(link, struct mirror_group));
}

/* SQL Servers need no asking here: each is asked about all its databases at once. */
static void ask_partners(struct mirror_group *group)
{
    for (int i = 0; i < (int)group->count; i++)
        if (group->partners[i].watch.question && (group->is_troubled || i == group->principal))
            peer_watch_ask(&group->partners[i].watch);
}

static void keep_asking(struct mirror_group *group)
{
    struct mirrors *mirrors = group->mirrors;
    uint64_t now = mirrors->timers->now;
    if (group->settling_until != 0)
        stir(group);
    ask_partners(group);
    /* All groups keep one beat, so that their questions to a peer travel together. */
    uint64_t beat = now - now % mirrors->interval_ms + mirrors->interval_ms;
    timer_set(mirrors->timers, &group->timer,
              group->settling_until > now ? MIN(beat, group->settling_until) : beat);
}

static void on_interval(struct timer *timer)
{
    struct mirror_group *group = CONTAINER_OF(timer, struct mirror_group, timer);
    if (group->is_for_listener || group->mirrors->timers->now - group->used_at <= UNUSED_LIMIT_MS)
        keep_asking(group);
    else
        free_group(group);
}

static void on_heard(struct peer_watch *watch, const struct claim *claim)
{
    struct mirror_partner *partner = CONTAINER_OF(watch, struct mirror_partner, watch);
    partner->group->claims[partner - partner->group->partners] = *claim;
    stir(partner->group);
}

/* Where this instance is a partner, its database's application answers for it. */
static void watch_partners(struct mirror_group *group)
{
    const struct config *config = forwarder_routing(group->mirrors->forwarder)->config;
    for (size_t i = 0; i < group->count; i++) {
        struct mirror_partner *partner = &group->partners[i];
        const struct route_address *address = &partner->address.address;
        if (address->is_sql_server)
            continue;
        if (ip_endpoints_contain(&config->endpoint.address, &address->endpoint))
            address = role_subject_application(&group->subject, config->router);
        if (!peer_watch_set(&partner->watch, group->mirrors->peers, address, &group->subject,
                            on_heard))
            on_heard(&partner->watch, &(struct claim){.kind = CLAIM_SILENT});
    }
}

static struct mirror_group *add_group(struct mirrors *mirrors, uint64_t key,
                                      const struct partners *partners)
{
    size_t count = 0;
    for (const struct route_address *each = NULL; (each = partners_next(partners, each));)
        count++;
    struct mirror_group *group = calloc(1, sizeof *group + count * sizeof *group->partners);
    if (!group)
        return NULL;
    const struct route *route = partners->route;
    group->mirrors = mirrors;
    group->subject.broker_instance = route->broker_instance;
    group->subject.service_length = route->service_length;
    memcpy(group->subject.service, route->service, route->service_length);
    group->principal = group->last_holder = group->last_principal = group->published =
        ELECTION_NOBODY;
    group->is_troubled = true;
    group->used_at = mirrors->timers->now;
    /* A SQL Server is not asked out of turn, so its first answer may take an interval more. */
    group->settling_until =
        group->used_at + SETTLING_MS + (route->address->is_sql_server ? mirrors->interval_ms : 0);
    group->timer.expire = on_interval;
    group->claims = calloc(count + 1, sizeof *group->claims);
    key_table_add(&mirrors->groups, &group->entry, key);
    forwarder_own_counts(mirrors->forwarder)[COUNT_MIRRORS_WATCHED]++;
    if (!group->claims) {
        free_group(group);
        return NULL;
    }
    for (const struct route_address *each = NULL; (each = partners_next(partners, each));) {
        group->partners[group->count].group = group;
        route_address_copy(&group->partners[group->count++].address, each);
    }
    watch_partners(group);
    keep_asking(group);
    return group;
}

static void watch_for_listener(struct mirrors *mirrors, const struct config *config,
                               const struct config_listener *listener)
{
    struct route_choice choice;
    if (!route_listener_choose(config->router, &(struct route_context){.now = time(NULL)},
                               &listener->key, &(struct ip_address){{0}}, &choice) ||
        !choice.follows_role)
        return;
    for (const struct route *route = NULL; (route = route_choice_next(&choice, route));) {
        struct partners partners = partners_of(config->router, route, choice.now);
        uint64_t key = partners_key(&partners);
        struct mirror_group *group =
            key_table_find(&mirrors->groups, key) ?: add_group(mirrors, key, &partners);
        if (group)
            group->is_for_listener = true;
    }
}

static void watch_for_listeners(struct mirrors *mirrors)
{
    const struct config *config = forwarder_routing(mirrors->forwarder)->config;
    LIST_EACH (link, &mirrors->groups.entries)
        KEY_OWNER(link, struct mirror_group)->is_for_listener = false;
    for (size_t i = 0; i < config->listener_count; i++)
        watch_for_listener(mirrors, config, &config->listeners[i]);
}

void mirrors_watch(struct mirrors *mirrors, uint64_t key, const struct route *route)
{
    if (!key_table_find(&mirrors->groups, key)) {
        if (route->address->is_sql_server) /* an expiry has changed a listener's partners */
            watch_for_listeners(mirrors);
        else if (mirrors->groups.count < PRINCIPALS_MAX)
            add_group(mirrors, key, &(struct partners){.route = route});
    }
    struct mirror_group *group = key_table_find(&mirrors->groups, key);
    if (!group)
        return;
    group->used_at = mirrors->timers->now;
    group->is_awaited = true;
    stir(group);
}

void mirrors_configure(struct mirrors *mirrors, const struct config *config)
{
    mirrors->interval_ms = config->probe_interval_ms;
    LIST_EACH (link, &mirrors->groups.entries) {
        watch_partners(KEY_OWNER(link, struct mirror_group));
        keep_asking(KEY_OWNER(link, struct mirror_group));
    }
    watch_for_listeners(mirrors);
}

void mirrors_take_sql(struct mirrors *mirrors, uint64_t address_hash, const struct tds_roles *roles,
                      enum claim_kind doubt)
{
    LIST_EACH (link, &mirrors->groups.entries) {
        struct mirror_group *group = KEY_OWNER(link, struct mirror_group);
        for (size_t i = 0; i < group->count; i++) {
            if (group->partners[i].address.address.hash != address_hash ||
                !group->partners[i].address.address.is_sql_server)
                continue;
            const struct tds_role *role =
                roles ? tds_roles_find(roles, &group->subject.broker_instance) : NULL;
            if (roles)
                claim_take_answer(&group->claims[i], role && role->is_principal,
                                  role ? role->epoch : 0, mirrors->timers->now);
            else
                claim_doubt(&group->claims[i], doubt);
            stir(group);
        }
    }
}

/* The first to answer may be a stale principal, so the others get a moment too. */
static bool is_settling(struct mirror_group *group)
{
    bool awaits_any = false;
    for (size_t i = 0; i < group->count; i++)
        awaits_any |= group->claims[i].kind == CLAIM_UNKNOWN;
    if (!awaits_any || group->mirrors->timers->now >= group->settling_until)
        group->settling_until = 0;
    return group->settling_until != 0;
}

static void log_outcome(struct mirror_group *group, struct election outcome)
{
    const struct role_subject *subject = &group->subject;
    struct error text;
    if (outcome.principal != ELECTION_NOBODY)
        error_set(&text, "the principal is %s%s",
                  route_address_format(&group->partners[outcome.principal].address.address).text,
                  outcome.is_tied ? ", but another partner claims the role with the same epoch"
                                  : "");
    else
        error_set(&text, "holding traffic, as %s",
                  outcome.is_tied ? "several partners claim the principal role with the same epoch"
                                  : "no partner claims the principal role");
    bool is_well = outcome.principal != ELECTION_NOBODY && !outcome.is_tied;
    log_write(is_well ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING,
              "service \"%s\" at broker instance %s: %s",
              text_escape(subject->service, subject->service_length).text,
              guid_is_none(&subject->broker_instance) ? "none"
                                                      : guid_format(&subject->broker_instance).text,
              text.text);
}

/*
 * A principal that is overruled may be dead. Its next answer, or the lack of one, tells whether
 * what it has not acknowledged must go to the successor first.
 */
static bool must_hear_from_principal(const struct mirror_group *group, int successor)
{
    int principal = group->principal;
    return principal != ELECTION_NOBODY && successor != ELECTION_NOBODY && successor != principal &&
           group->partners[principal].watch.question &&
           group->claims[principal].kind == CLAIM_YES &&
           group->claims[principal].heard_at < group->claims[successor].since;
}

static void count_failover(struct mirror_group *group, int principal)
{
    if (principal == ELECTION_NOBODY)
        return;
    if (group->last_principal != ELECTION_NOBODY && group->last_principal != principal)
        forwarder_own_counts(group->mirrors->forwarder)[COUNT_FAILOVERS]++;
    group->last_principal = principal;
}

static void hold_election(struct mirror_group *group)
{
    struct mirrors *mirrors = group->mirrors;
    uint64_t now = mirrors->timers->now;
    bool is_first = group->settling_until != 0;
    if (is_settling(group))
        return;
    uint64_t fresh_for = MAX(mirrors->interval_ms, SETTLING_MS) + FRESHNESS_SLACK_MS;
    struct election outcome =
        elect(group->claims, group->count, group->principal, now - MIN(now, fresh_for));
    if (must_hear_from_principal(group, outcome.principal)) {
        group->is_troubled = true;
        peer_watch_ask(&group->partners[group->principal].watch);
        return;
    }
    count_failover(group, outcome.principal);
    bool is_news =
        is_first || outcome.principal != group->principal || (outcome.is_tied && !group->is_tied);
    if (is_news && log_limit_allows(&mirrors->log, now))
        log_outcome(group, outcome);
    group->principal = outcome.principal;
    group->is_tied = outcome.is_tied;

    bool was_troubled = group->is_troubled;
    group->is_troubled = outcome.principal == ELECTION_NOBODY || outcome.is_tied ||
                         group->claims[outcome.principal].kind != CLAIM_YES;
    if (group->is_troubled && !was_troubled)
        ask_partners(group);
}

static uint64_t hash_of(const struct mirror_group *group, int index)
{
    return index == ELECTION_NOBODY ? 0 : group->partners[index].address.address.hash;
}

/* Returns whether the workers need to hear of it. */
static bool describe_change(struct mirror_group *group, struct principal_change *change)
{
    *change = (struct principal_change){.key = group->entry.key,
                                        .principal = hash_of(group, group->principal),
                                        .broker_instance = group->subject.broker_instance};
    bool has_changed = group->published != group->principal;
    if (has_changed && group->published != ELECTION_NOBODY) {
        enum claim_kind kind = group->claims[group->published].kind;
        change->previous = hash_of(group, group->published);
        change->previous_is_silent = kind == CLAIM_SILENT || kind == CLAIM_OVERDUE;
    }
    int holder = group->last_holder;
    if (holder != ELECTION_NOBODY && holder != group->principal &&
        (group->principal != ELECTION_NOBODY || group->claims[holder].kind == CLAIM_NO)) {
        change->demoted = &group->partners[holder].address.address;
        group->last_holder = ELECTION_NOBODY;
    }
    if (group->principal != ELECTION_NOBODY)
        group->last_holder = group->principal;
    group->published = group->principal;

    bool is_needed = has_changed || change->demoted || group->is_awaited;
    group->is_awaited = false;
    return is_needed;
}

static void tell_worker(struct worker *worker, void *argument)
{
    const struct publication *publication = argument;
    worker_change_principals(worker, publication->changes, publication->count);
}

void mirrors_publish(struct mirrors *mirrors)
{
    while (!list_is_empty(&mirrors->stirred)) {
        struct publication publication;
        publication.count = 0;
        while (!list_is_empty(&mirrors->stirred) && publication.count < PUBLISH_BATCH) {
            struct mirror_group *group =
                CONTAINER_OF(list_take(&mirrors->stirred), struct mirror_group, stirred);
            hold_election(group);
            publication.count += describe_change(group, &publication.changes[publication.count]);
        }
        if (publication.count > 0)
            forwarder_call(mirrors->forwarder, tell_worker, &publication);
    }
}

bool mirrors_rely_on(const struct mirrors *mirrors, uint64_t address_hash)
{
    LIST_EACH (link, &mirrors->groups.entries) {
        const struct mirror_group *group = KEY_OWNER(link, struct mirror_group);
        if (hash_of(group, group->principal) == address_hash)
            return true;
    }
    return false;
}

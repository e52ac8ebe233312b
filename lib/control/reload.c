#include "control/reload.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "config/compare.h"

enum {
    MAX_LISTED_CHANGES = 100,
    HELPER_NICENESS = 10, /* it shares the control thread's CPU */
};

void reload_init(struct reload *reload, const char *path, struct config *config,
                 struct forwarder *forwarder)
{
    *reload =
        (struct reload){.path = path, .current = config, .counts = forwarder_own_counts(forwarder)};
    list_init(&reload->next_waiters);
    list_init(&reload->waiters);
}

void reload_request(struct reload *reload, struct reload_waiter *waiter)
{
    reload->is_wanted = true;
    if (waiter)
        list_append(&reload->next_waiters, &waiter->link);
}

struct tally {
    json_int_t counts[ROUTE_CHANGE_KINDS];
    json_t *changes;
};

static void note_change(void *owner, enum route_change change, const char *database,
                        const char *name)
{
    static const char *const names[] = {
        [ROUTE_ADDED] = "added", [ROUTE_CHANGED] = "changed", [ROUTE_REMOVED] = "removed"};
    struct tally *tally = owner;
    tally->counts[change]++;
    if (json_array_size(tally->changes) < MAX_LISTED_CHANGES)
        json_array_append_new(tally->changes, json_pack("{s:s, s:s, s:s}", "change", names[change],
                                                        "database", database, "name", name));
}

static bool prepare(struct reload *reload)
{
    const struct router *router = reload->fresh->router;
    struct tally tally = {.changes = json_array()};
    reload->fresh_counts = route_counts_create(router, reload->worker_count);
    reload->former_indexes =
        config_compare_routes(reload->old.config, reload->fresh, note_change, &tally);
    reload->report =
        json_pack("{s:I, s:I, s:I, s:I, s:o}", "routes", (json_int_t)router_route_count(router),
                  "added", tally.counts[ROUTE_ADDED], "changed", tally.counts[ROUTE_CHANGED],
                  "removed", tally.counts[ROUTE_REMOVED], "changes", tally.changes);
    return (reload->fresh_counts && reload->former_indexes && reload->report) ||
           error_set(&reload->error, "out of memory");
}

static void discard_fresh(struct reload *reload)
{
    config_free(reload->fresh);
    route_counts_free(reload->fresh_counts);
    json_decref(reload->report);
    free(reload->former_indexes);
    reload->fresh = NULL;
    reload->fresh_counts = NULL;
    reload->report = NULL;
    reload->former_indexes = NULL;
}

static void read_fresh(struct reload *reload)
{
    reload->fresh = config_load_after(reload->path, reload->old.config, &reload->error);
    if (!reload->fresh)
        return;
    config_keep_passthrough(reload->old.config, reload->fresh);
    if (!config_can_follow(reload->old.config, reload->fresh, reload->path, &reload->error) ||
        !config_load_tls(reload->fresh, true, &reload->error) || !prepare(reload))
        discard_fresh(reload);
}

static void retire_old(struct reload *reload)
{
    for (size_t i = 0; i < router_route_count(reload->current->router); i++)
        if (reload->former_indexes[i] != ROUTE_HAS_NO_FORMER)
            route_counts_carry(reload->fresh_counts, i,
                               route_counts_total(reload->old.counts, reload->former_indexes[i]));
    route_counts_free(reload->old.counts);
    config_free(reload->retiring);
    reload->fresh_counts = NULL;
}

static void do_phase(struct reload *reload)
{
    if (reload->phase == RELOAD_READING)
        read_fresh(reload);
    else
        retire_old(reload);
    atomic_store(&reload->is_thread_done, true);
}

static void *run_helper(void *reload)
{
    setpriority(PRIO_PROCESS, (id_t)gettid(), HELPER_NICENESS);
    do_phase(reload);
    return NULL;
}

static void start_phase(struct reload *reload, int phase)
{
    reload->phase = phase;
    atomic_store(&reload->is_thread_done, false);
    reload->has_thread = pthread_create(&reload->thread, NULL, run_helper, reload) == 0;
    if (!reload->has_thread)
        do_phase(reload);
}

static void join_helper(struct reload *reload)
{
    if (reload->has_thread)
        pthread_join(reload->thread, NULL);
    reload->has_thread = false;
}

static json_int_t number_of(const json_t *report, const char *key)
{
    return json_integer_value(json_object_get(report, key));
}

static void conclude(struct reload *reload)
{
    const json_t *report = reload->report;
    if (report)
        log_write(LOG_LEVEL_INFO, "reloaded: %lld routes added, %lld changed, %lld removed",
                  number_of(report, "added"), number_of(report, "changed"),
                  number_of(report, "removed"));
    else
        log_write(LOG_LEVEL_ERROR, "not reloaded: %s", reload->error.text);
    reload->counts[report ? COUNT_RELOADS_DONE : COUNT_RELOADS_FAILED]++;
    for (struct list *link; (link = list_take(&reload->waiters));) {
        struct reload_waiter *waiter = CONTAINER_OF(link, struct reload_waiter, link);
        waiter->done(waiter, reload->report, &reload->error);
    }
    discard_fresh(reload);
    reload->phase = RELOAD_IDLE;
}

static bool switch_over(struct reload *reload, struct duties *duties)
{
    if (!reload->fresh)
        return false;
    if (!duties_switch_config(duties, reload->fresh, reload->fresh_counts)) {
        discard_fresh(reload);
        return error_set(&reload->error, "out of memory");
    }
    reload->retiring = reload->current;
    reload->current = reload->fresh;
    reload->fresh = NULL;
    return true;
}

void reload_advance(struct reload *reload, struct duties *duties)
{
    if (reload->phase == RELOAD_IDLE && reload->is_wanted) {
        reload->is_wanted = false;
        list_move_all(&reload->waiters, &reload->next_waiters);
        reload->old = *forwarder_routing(duties->forwarder);
        reload->worker_count = forwarder_worker_count(duties->forwarder);
        start_phase(reload, RELOAD_READING);
    } else if (reload->phase != RELOAD_IDLE && atomic_load(&reload->is_thread_done)) {
        join_helper(reload);
        if (reload->phase == RELOAD_READING && switch_over(reload, duties))
            start_phase(reload, RELOAD_RETIRING);
        else
            conclude(reload);
    }
}

void reload_finish(struct reload *reload)
{
    join_helper(reload);
    discard_fresh(reload);
    error_set(&reload->error, "shuntd is stopping");
    list_move_all(&reload->waiters, &reload->next_waiters);
    if (!list_is_empty(&reload->waiters))
        conclude(reload);
}

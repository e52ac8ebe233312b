#include <stdlib.h>

#include "control/commands.h"
#include "control/views.h"
#include "explain/explain.h"
#include "passthrough/report_hops.h"
#include "relay/report.h"

struct moment {
    const struct control_state *state;
    bool is_passthrough; /* each path judges the health of a hop for itself */
    /* The hashes of the hops that any worker finds down. */
    uint64_t *down;
    size_t down_count;
    size_t capacity;
};

static void collect_down(struct worker *worker, void *argument)
{
    struct moment *moment = argument;
    uint64_t *room = moment->down + moment->down_count;
    size_t left = moment->capacity - moment->down_count;
    if (moment->is_passthrough)
        moment->down_count += passthrough_report_down(&worker->passthrough, room, left);
    else if (worker->has_relay)
        moment->down_count += relay_report_down(&worker->relay, room, left);
}

static int compare_hashes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(uint64_t));
}

static bool is_down(void *owner, const struct route_address *address)
{
    const struct moment *moment = owner;
    return bsearch(&address->hash, moment->down, moment->down_count, sizeof *moment->down,
                   compare_hashes);
}

static struct explain_role find_role(void *owner, const struct route *route, int64_t now)
{
    const struct moment *moment = owner;
    struct partners partners = partners_of(control_config(moment->state)->router, route, now);
    const struct mirror_group *group =
        key_table_find(&moment->state->duties->mirrors.groups, partners_key(&partners));
    bool has_principal = group && group->principal != ELECTION_NOBODY;
    return (struct explain_role){
        .is_watched = group,
        .principal = has_principal ? &group->partners[group->principal].address.address : NULL};
}

json_t *view_explain(void *context, const json_t *request, struct error *error)
{
    const struct control_state *state = context;
    const struct routing *routing = forwarder_routing(state->forwarder);
    const struct config *config = routing->config;
    struct explain_question question;
    if (!explain_read_question(request, &question, error))
        return NULL;

    struct moment moment = {.state = state, .is_passthrough = !question.service};
    moment.capacity = (size_t)forwarder_worker_count(state->forwarder) *
                      (question.service ? config->endpoint.max_hops : config->passthrough.max_hops);
    moment.down = malloc((moment.capacity + 1) * sizeof *moment.down);
    if (!moment.down)
        return NULL;
    forwarder_call(state->forwarder, collect_down, &moment);
    qsort(moment.down, moment.down_count, sizeof *moment.down, compare_hashes);

    struct explain_scene scene = {
        .name = "the running configuration",
        .config = config,
        .context = {time(NULL), is_down, &moment, routing->learned},
        .find_role = find_role,
    };
    json_t *answer = explain_answer(&scene, &question, error);
    free(moment.down);
    return answer;
}

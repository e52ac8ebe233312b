#include <stdlib.h>

#include "base/text.h"
#include "explain/internal.h"
#include "frame/frame.h"

json_t *explain_address_json(const struct route_address *address)
{
    return address ? json_string(route_address_format(address).text) : json_null();
}

static const struct route_address *tell_principal(FILE *out, const struct explain_scene *scene,
                                                  const struct route *route)
{
    struct explain_role role = scene->find_role(scene->context.owner, route, scene->context.now);
    if (role.principal)
        fprintf(out, "The principal is now %s.\n", route_address_format(role.principal).text);
    else if (role.is_watched)
        fputs("No partner is principal now, so it would wait.\n", out);
    else
        fputs("The partners are not being asked for their roles; traffic starts that.\n", out);
    return role.principal;
}

json_t *explain_moment(FILE *out, const struct explain_scene *scene,
                       const struct route_decision *decision, bool follows_role, json_t *result)
{
    if (!scene->find_role)
        return result;
    struct route_transport_address room;
    const struct route_address *hop = follows_role ? tell_principal(out, scene, decision->route)
                                                   : route_decision_address(decision, &room);
    bool is_down = hop && scene->context.is_down(scene->context.owner, hop);
    if (is_down)
        fprintf(out, "%s is down now, so it would wait.\n", route_address_format(hop).text);
    json_t *more =
        json_pack("{so sb sb}", "principal", explain_address_json(follows_role ? hop : NULL),
                  "hop_down", is_down, "learned", decision->route && decision->route->is_learned);
    if (json_object_update_new(result, more) == 0)
        return result;
    json_decref(result);
    return NULL;
}

static json_t *describe(FILE *out, const struct explain_scene *scene,
                        const struct route_query *query, const struct route_decision *decision)
{
    /* Of a message that goes nowhere, only the route that stopped it is worth naming. */
    static const struct route_decision nowhere;
    const struct route_decision *way = decision->outcome == ROUTE_DROP ? &nowhere : decision;
    bool is_sent = decision->outcome == ROUTE_FORWARD || decision->outcome == ROUTE_DELIVER;
    const struct guid *instance = decision->broker_instance ?: query->broker_instance;
    struct route_transport_address room;
    /* clang-format off */
    json_t *result = json_pack("{ss si ss? so so ss? ss? ss?}",
        "outcome", route_outcome_name(decision->outcome),
        "step", decision->step,
        "route", decision->route ? decision->route->name : NULL,
        "address", explain_address_json(route_decision_address(way, &room)),
        "mirror_address", explain_address_json(way->mirror_address),
        "database", way->database ? way->database->name : NULL,
        "broker_instance", is_sent && !guid_is_none(instance) ? guid_format(instance).text : NULL,
        "reason", route_reason_name(decision->reason));
    /* clang-format on */
    return explain_moment(out, scene, is_sent ? way : &nowhere, is_sent && way->mirror_address,
                          result);
}

static json_t *explain_message(FILE *out, const struct explain_scene *scene,
                               const struct explain_question *question, struct error *error)
{
    struct route_query query = {
        .service = question->service,
        .service_length = (uint16_t)strlen(question->service),
        .broker_instance = &question->broker_instance,
        .conversation = &question->conversation,
        .time_to_live_ms = UINT32_MAX,
        .hops_left = FRAME_INITIAL_HOPS,
        .from_target = question->from_target,
    };
    const char *origin = question->from_database;
    if (origin &&
        !(query.origin = router_find_database(scene->config->router, origin, strlen(origin)))) {
        error_set(error, "%s has no database \"%s\"", text_escape_string(scene->name).text,
                  text_escape_string(origin).text);
        return NULL;
    }
    struct route_decision decision;
    explain_in_words(out, scene, &query, &decision);
    return describe(out, scene, &query, &decision);
}

json_t *explain_answer(const struct explain_scene *scene, const struct explain_question *question,
                       struct error *error)
{
    char *words = NULL;
    size_t length;
    error_set(error, "out of memory");
    FILE *out = open_memstream(&words, &length);
    if (!out)
        return NULL;
    json_t *decision = question->service ? explain_message(out, scene, question, error)
                                         : explain_listener(out, scene, question, error);
    bool is_whole = fclose(out) == 0;
    json_t *answer = json_pack("{ss so}", "words", is_whole ? words : NULL, "decision", decision);
    free(words);
    return answer;
}

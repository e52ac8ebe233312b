/* Explains a connection to a passthrough listener. */
#include "base/text.h"
#include "explain/internal.h"

static json_t *replicas_json(const struct route_choice *choice)
{
    if (!choice->follows_role || choice->decision.mirror_address)
        return json_null();
    json_t *replicas = json_array();
    for (const struct route *route = NULL; (route = route_choice_next(choice, route));)
        json_array_append_new(replicas, explain_address_json(route->address));
    return replicas;
}

/* Has the fields of a message's result. A client that is refused meets no route. */
static json_t *describe(FILE *out, const struct explain_scene *scene,
                        const struct config_listener *listener, const struct route_choice *choice,
                        const char *reason)
{
    static const struct route_choice nowhere;
    const struct route_choice *way = reason ? &nowhere : choice;
    const struct route *route = way->decision.route;
    const struct guid *instance = way->decision.broker_instance ?: &listener->key.broker_instance;
    /* clang-format off */
    json_t *result = json_pack("{ss si ss? so so sn ss? ss? ss ss so}",
        "outcome", reason ? "drop" : "forward",
        "step", choice->decision.step,
        "route", route ? route->name : NULL,
        "address", explain_address_json(way->decision.address),
        "mirror_address", explain_address_json(way->decision.mirror_address),
        "database",
        "broker_instance", reason || guid_is_none(instance) ? NULL : guid_format(instance).text,
        "reason", reason,
        "listener", ip_endpoint_format(&listener->address).text,
        "service", listener->key.service,
        "replicas", replicas_json(way));
    /* clang-format on */
    return explain_moment(out, scene, &way->decision, way->follows_role, result);
}

static void print_result(FILE *out, const struct config_listener *listener,
                         const struct route_choice *choice)
{
    fprintf(out, "Result: forward to %s", route_address_format(choice->decision.address).text);
    if (choice->decision.mirror_address)
        fprintf(out, " or %s", route_address_format(choice->decision.mirror_address).text);
    else if (choice->follows_role)
        fprintf(out, " or another replica");
    fputs(choice->follows_role ? ", whichever is principal.\n" : ".\n", out);
    if (listener->source_count == 0)
        fputs("The server sees it come from the address of the port that leads there.\n", out);
    else
        fprintf(out, "The server sees it come from %s%s.\n", ip_format(&listener->sources[0]).text,
                listener->source_count > 1 ? ", or from a later address in source" : "");
}

static void print_connection(FILE *out, const struct config_listener *listener,
                             const struct ip_address *client)
{
    fprintf(out, "A connection from %s to listener %s (%s), for \"%s\"", ip_format(client).text,
            ip_endpoint_format(&listener->address).text, listener->place,
            text_escape_string(listener->key.service).text);
    if (!guid_is_none(&listener->key.broker_instance))
        fprintf(out, " at broker instance %s", guid_format(&listener->key.broker_instance).text);
    fputs(".\n", out);
}

json_t *explain_listener(FILE *out, const struct explain_scene *scene,
                         const struct explain_question *question, struct error *error)
{
    const struct ip_address *client = &question->client;
    const struct config_listener *listener =
        config_find_listener(scene->config, &question->listener);
    struct route_choice choice;
    if (!listener) {
        error_set(error, "no <passthrough> has the address %s",
                  ip_endpoint_format(&question->listener).text);
        return NULL;
    }
    if (!route_listener_choose(scene->config->router, &scene->context, &listener->key, client,
                               &choice)) {
        error_set(error, "%s: %s", listener->place, choice.fault);
        return NULL;
    }
    print_connection(out, listener, client);
    if (!ip_prefix_list_contains(&listener->allow, client)) {
        fputs("Result: drop (not_allowed): the client is not in the listener's allow list.\n", out);
        return describe(out, scene, listener, &choice, "not_allowed");
    }
    fputs("It is routed as a message from outside, with the client's address as conversation id.\n",
          out);
    struct guid key;
    struct route_query query = route_listener_query(&listener->key, client, &key);
    explain_routes(out, scene, &query, &choice.decision);
    print_result(out, listener, &choice);
    return describe(out, scene, listener, &choice, NULL);
}

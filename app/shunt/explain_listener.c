#include "explain_listener.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/text.h"
#include "command.h"
#include "explain_words.h"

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
static int print_json(const struct config_listener *listener, const struct route_choice *choice,
                      const char *reason)
{
    static const struct route_choice nowhere;
    const struct route_choice *way = reason ? &nowhere : choice;
    const struct route *route = way->decision.route;
    const struct guid *instance = way->decision.broker_instance ?: &listener->key.broker_instance;
    /* clang-format off */
    return command_print_json(json_pack("{ss si ss? so so sn ss? ss? ss ss so}",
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
        "replicas", replicas_json(way)));
    /* clang-format on */
}

static void print_result(const struct config_listener *listener, const struct route_choice *choice)
{
    printf("Result: forward to %s", route_address_format(choice->decision.address).text);
    if (choice->decision.mirror_address)
        printf(" or %s", route_address_format(choice->decision.mirror_address).text);
    else if (choice->follows_role)
        printf(" or another replica");
    puts(choice->follows_role ? ", whichever is principal." : ".");
    if (listener->source_count == 0)
        puts("The server sees it come from the address of the port that leads there.");
    else
        printf("The server sees it come from %s%s.\n", ip_format(&listener->sources[0]).text,
               listener->source_count > 1 ? ", or from a later address in source" : "");
}

int explain_listener(const struct config *config, const struct ip_endpoint *address,
                     const struct ip_address *client, bool json)
{
    struct error error;
    const struct config_listener *listener = config_find_listener(config, address);
    struct route_context context = {.now = time(NULL)};
    struct route_choice choice;
    if (!listener) {
        error_set(&error, "no <passthrough> has the address %s", ip_endpoint_format(address).text);
        return command_fail(&error);
    }
    if (!route_listener_choose(config->router, &context, &listener->key, client, &choice)) {
        error_set(&error, "%s: %s", listener->place, choice.fault);
        return command_fail(&error);
    }
    bool is_allowed = ip_prefix_list_contains(&listener->allow, client);
    if (json)
        return print_json(listener, &choice, is_allowed ? NULL : "not_allowed");

    printf("A connection from %s to listener %s (%s), for \"%s\"", ip_format(client).text,
           ip_endpoint_format(address).text, listener->place,
           text_escape_string(listener->key.service).text);
    if (!guid_is_none(&listener->key.broker_instance))
        printf(" at broker instance %s", guid_format(&listener->key.broker_instance).text);
    puts(".");
    if (!is_allowed) {
        puts("Result: drop (not_allowed): the client is not in the listener's allow list.");
        return EXIT_SUCCESS;
    }
    puts("It is routed as a message from outside, with the client's address as conversation id.");
    struct guid key;
    struct route_query query = route_listener_query(&listener->key, client, &key);
    explain_routes(config->router, &context, &query, &choice.decision);
    print_result(listener, &choice);
    return EXIT_SUCCESS;
}

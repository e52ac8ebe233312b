/* shunt explain: where one message or connection would go, and why. */
#include <stdlib.h>
#include <time.h>
#include <unistr.h>

#include "base/text.h"
#include "command.h"
#include "config/config.h"
#include "explain_listener.h"
#include "explain_words.h"
#include "frame/frame.h"
#include "route/builder.h"

struct request {
    const char *path;
    const char *service;
    const char *from_database;
    struct guid broker_instance;
    struct guid conversation;
    struct ip_endpoint listener; /* these two in place of a service */
    struct ip_address client;
    bool from_target;
    bool json;
};

static void parse_guid(const struct command *command, const char *option, const char *text,
                       struct guid *guid)
{
    if (text && !guid_parse(text, guid))
        exit(command_usage_error(command, "--%s \"%s\" is not a GUID (8-4-4-4-12 hex digits)",
                                 option, text_escape_string(text).text));
}

static void parse_connection(const struct command *command, const char *listener,
                             const char *client, struct request *request)
{
    if (!listener || !client)
        exit(
            command_usage_error(command, "--service is required, or else --listener and --client"));
    const char *fault = config_read_listener_address(listener, &request->listener);
    if (fault)
        exit(command_usage_error(command, "--listener \"%s\": %s",
                                 text_escape_string(listener).text, fault));
    if (!ip_parse(client, &request->client))
        exit(command_usage_error(command, "--client \"%s\" is not an IP address",
                                 text_escape_string(client).text));
}

static void parse_request(const struct command *command, int argc, char **argv,
                          struct request *request)
{
    const char *broker_instance = NULL;
    const char *conversation = NULL;
    const char *listener = NULL;
    const char *client = NULL;
    const struct command_option options[] = {
        {"config", "the configuration to consult", "FILE", .value = &request->path,
         .required = true},
        {"service", "the service that the message is for", "NAME", .value = &request->service},
        {"broker-instance", "the broker instance that it names, if any", "GUID",
         .value = &broker_instance},
        {"conversation", "its conversation id, which settles ties", "GUID", .value = &conversation},
        {"from-database", "the database that sends it (default: outside)", "NAME",
         .value = &request->from_database},
        {"from-target", "the target side sends it, so it is a reply",
         .flag = &request->from_target},
        {"listener", "in place of a message: the passthrough address", "ADDRESS",
         .value = &listener},
        {"client", "the address that dials it", "ADDRESS", .value = &client},
        {"json", "print the result as JSON", .flag = &request->json},
        {0},
    };
    command_parse(command, options, argc, argv);
    if ((listener || client) && (request->service || broker_instance || conversation ||
                                 request->from_database || request->from_target))
        exit(command_usage_error(command, "--listener and --client go with no message's options"));
    if (!request->service) {
        parse_connection(command, listener, client, request);
        return;
    }
    parse_guid(command, "broker-instance", broker_instance, &request->broker_instance);
    parse_guid(command, "conversation", conversation, &request->conversation);

    struct error error;
    if (u8_check((const uint8_t *)request->service, strlen(request->service)))
        exit(command_usage_error(command, "--service is not UTF-8"));
    if (!route_check_service_name(request->service, &error))
        exit(command_usage_error(command, "%s", error.text));
}

static int print_json(const struct route_query *query, const struct route_decision *decision)
{
    /* Of a message that goes nowhere, only the route that stopped it is worth naming. */
    static const struct route_decision nowhere;
    const struct route_decision *way = decision->outcome == ROUTE_DROP ? &nowhere : decision;
    bool is_sent = decision->outcome == ROUTE_FORWARD || decision->outcome == ROUTE_DELIVER;
    const struct guid *instance = decision->broker_instance ?: query->broker_instance;
    struct guid_text instance_text = guid_format(instance);
    struct route_transport_address room;

    return command_print_json(
        json_pack("{ss si ss? so so ss? ss? ss?}", "outcome", route_outcome_name(decision->outcome),
                  "step", decision->step, "route", decision->route ? decision->route->name : NULL,
                  "address", explain_address_json(route_decision_address(way, &room)),
                  "mirror_address", explain_address_json(way->mirror_address), "database",
                  way->database ? way->database->name : NULL, "broker_instance",
                  is_sent && !guid_is_none(instance) ? instance_text.text : NULL, "reason",
                  route_reason_name(decision->reason)));
}

static int explain(const struct router *router, const struct request *request)
{
    struct route_context context = {.now = time(NULL)};
    struct route_query query = {
        .service = request->service,
        .service_length = (uint16_t)strlen(request->service),
        .broker_instance = &request->broker_instance,
        .conversation = &request->conversation,
        .time_to_live_ms = UINT32_MAX,
        .hops_left = FRAME_INITIAL_HOPS,
        .from_target = request->from_target,
    };
    const char *origin = request->from_database;
    if (origin && !(query.origin = router_find_database(router, origin, strlen(origin)))) {
        struct error error;
        error_set(&error, "%s has no database \"%s\"", text_escape_string(request->path).text,
                  text_escape_string(origin).text);
        return command_fail(&error);
    }

    if (!request->json) {
        explain_in_words(router, &context, &query);
        return EXIT_SUCCESS;
    }
    struct route_decision decision;
    route_decide(router, &context, &query, &decision, 1);
    return print_json(&query, &decision);
}

int command_explain(const struct command *command, int argc, char **argv)
{
    struct request request = {0};
    parse_request(command, argc, argv, &request);

    struct error error;
    struct config *config = config_load(request.path, &error);
    if (!config)
        return command_fail(&error);
    int status = request.service
                     ? explain(config->router, &request)
                     : explain_listener(config, &request.listener, &request.client, request.json);
    config_free(config);
    return status;
}

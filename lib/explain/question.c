#include "base/text.h"
#include "explain/explain.h"
#include "route/builder.h"

static const char *member(const json_t *request, const char *key)
{
    return json_string_value(json_object_get(request, key));
}

static bool read_guid(const char *option, const char *text, struct guid *guid, struct error *error)
{
    return !text || guid_parse(text, guid) ||
           error_set(error, "--%s \"%s\" is not a GUID (8-4-4-4-12 hex digits)", option,
                     text_escape_string(text).text);
}

static bool read_connection(const char *listener, const char *client,
                            struct explain_question *question, struct error *error)
{
    if (!listener || !client)
        return error_set(error, "--service is required, or else --listener and --client");
    const char *fault = config_read_listener_address(listener, &question->listener);
    if (fault)
        return error_set(error, "--listener \"%s\": %s", text_escape_string(listener).text, fault);
    return ip_parse(client, &question->client) ||
           error_set(error, "--client \"%s\" is not an IP address",
                     text_escape_string(client).text);
}

bool explain_read_question(const json_t *request, struct explain_question *question,
                           struct error *error)
{
    const char *broker_instance = member(request, "broker_instance");
    const char *conversation = member(request, "conversation");
    const char *listener = member(request, "listener");
    const char *client = member(request, "client");
    *question = (struct explain_question){
        .service = member(request, "service"),
        .from_database = member(request, "from_database"),
        .from_target = json_is_true(json_object_get(request, "from_target")),
    };
    if ((listener || client) && (question->service || broker_instance || conversation ||
                                 question->from_database || question->from_target))
        return error_set(error, "--listener and --client go with no message's options");
    if (!question->service)
        return read_connection(listener, client, question, error);
    return read_guid("broker-instance", broker_instance, &question->broker_instance, error) &&
           read_guid("conversation", conversation, &question->conversation, error) &&
           route_check_service_name(question->service, error);
}

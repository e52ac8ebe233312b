/* shunt explain: where one message or connection would go, and why. */
#include "explain/explain.h"

#include <stdlib.h>
#include <time.h>

#include "control/protocol.h"
#include "remote.h"

static json_t *explain_file(const char *path, const struct explain_question *question,
                            struct error *error)
{
    struct config *config = config_load(path, error);
    struct explain_scene scene = {.name = path, .config = config, .context.now = time(NULL)};
    json_t *answer = config ? explain_answer(&scene, question, error) : NULL;
    config_free(config);
    return answer;
}

static int print(json_t *answer, bool json)
{
    if (json)
        return command_print_json(json_incref(json_object_get(answer, "decision")));
    fputs(json_string_value(json_object_get(answer, "words")) ?: "", stdout);
    return EXIT_SUCCESS;
}

int command_explain(const struct command *command, int argc, char **argv)
{
    struct {
        const char *config, *control, *service, *instance, *conversation, *database;
        const char *listener, *client;
        bool from_target, json;
    } given = {0};
    const struct command_option options[] = {
        {"config", "the configuration to consult, in place of the daemon", "FILE",
         .value = &given.config},
        REMOTE_CONTROL_OPTION(&given.control),
        {"service", "the service that the message is for", "NAME", .value = &given.service},
        {"broker-instance", "the broker instance that it names, if any", "GUID",
         .value = &given.instance},
        {"conversation", "its conversation id, which settles ties", "GUID",
         .value = &given.conversation},
        {"from-database", "the database that sends it (default: outside)", "NAME",
         .value = &given.database},
        {"from-target", "the target side sends it, so it is a reply", .flag = &given.from_target},
        {"listener", "in place of a message: the passthrough address", "ADDRESS",
         .value = &given.listener},
        {"client", "the address that dials it", "ADDRESS", .value = &given.client},
        {"json", "print the result as JSON", .flag = &given.json},
        {0},
    };
    command_parse(command, options, argc, argv);
    if (given.config && given.control)
        return command_usage_error(command, "give --config or --control, not both");
    json_t *request = remote_make_request(command, options);
    struct explain_question question;
    struct error error;
    if (!explain_read_question(request, &question, &error)) {
        json_decref(request);
        return command_usage_error(command, "%s", error.text);
    }

    json_t *answer =
        given.config ? explain_file(given.config, &question, &error)
                     : control_request(given.control ?: CONTROL_DEFAULT_SOCKET, request, &error);
    int status = answer ? print(answer, given.json) : command_fail(&error);
    json_decref(answer);
    json_decref(request);
    return status;
}

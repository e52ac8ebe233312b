#include "remote.h"

#include <stdlib.h>

#include "control/protocol.h"

json_t *remote_report(const struct command *command, int argc, char **argv,
                      void (*print)(json_t *result))
{
    const char *path = CONTROL_DEFAULT_SOCKET;
    bool json = false;
    const struct command_option options[] = {
        {"control", "the daemon's socket (" CONTROL_DEFAULT_SOCKET ")", "SOCKET", .value = &path},
        {"json", "print JSON", .flag = &json},
        {0},
    };
    command_parse(command, options, argc, argv);

    struct error error;
    json_t *result = control_ask(path, command->name, &error);
    if (!result)
        exit(command_fail(&error));
    if (json)
        command_print_json(json_incref(result));
    else
        print(result);
    return result;
}

struct escaped_text remote_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text_escape_string(text ? text : "?");
}

json_int_t remote_number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

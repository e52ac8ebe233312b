#include "remote.h"

#include <stdlib.h>
#include <string.h>

#include "control/filter.h"

/* These concern only this program. A path need not be UTF-8. */
static const char *const local_options[] = {"config", "control", "json", NULL};

size_t remote_find_word(const char *const *words, const char *word)
{
    size_t index = 0;
    while (words[index] && strcmp(words[index], word) != 0)
        index++;
    return index;
}

void remote_check_word(const struct command *command, const char *option, const char *const *words,
                       const char *value)
{
    if (!value || words[remote_find_word(words, value)])
        return;
    char list[256] = "";
    for (const char *const *word = words; *word; word++)
        snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s", word == words ? "" : ", ",
                 *word);
    exit(command_usage_error(command, "--%s \"%s\" is none of %s", option,
                             text_escape_string(value).text, list));
}

json_t *remote_make_request(const struct command *command, const struct command_option *options)
{
    json_t *request = json_pack("{ss}", "command", command->name);
    for (const struct command_option *option = options; option->name; option++) {
        if (local_options[remote_find_word(local_options, option->name)] ||
            (option->flag ? !*option->flag : !*option->value))
            continue;
        char key[32];
        snprintf(key, sizeof key, "%s", option->name);
        for (char *dash; (dash = strchr(key, '-'));)
            *dash = '_';
        json_t *value = option->flag ? json_true() : json_string(*option->value);
        if (json_object_set_new(request, key, value) != 0) {
            json_decref(request);
            exit(command_usage_error(command, "--%s is not UTF-8", option->name));
        }
    }
    return request;
}

json_t *remote_make_filtered_request(const struct command *command,
                                     const struct command_option *options)
{
    json_t *request = remote_make_request(command, options);
    struct control_filter filter;
    struct error error;
    if (control_filter_read(&filter, request, &error))
        return request;
    json_decref(request);
    exit(command_usage_error(command, "%s", error.text));
}

json_t *remote_report(const struct command *command, int argc, char **argv,
                      void (*print)(json_t *result))
{
    const char *path = CONTROL_DEFAULT_SOCKET;
    bool json = false;
    const struct command_option options[] = {
        REMOTE_CONTROL_OPTION(&path),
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

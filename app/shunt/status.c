/* shunt status: whether the daemon forwards, and with what. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "remote.h"

static struct escaped_text text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text_escape_string(text ? text : "?");
}

static json_int_t number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static void print_status(json_t *status)
{
    json_int_t seconds = number_of(status, "uptime_seconds");
    bool forwarding = json_is_true(json_object_get(status, "message_forwarding"));
    printf("state     %s\n", text_of(status, "state").text);
    printf("version   %s\n", text_of(status, "version").text);
    printf("pid       %lld\n", number_of(status, "pid"));
    printf("uptime    %lldd %02lld:%02lld:%02lld\n", seconds / 86400, seconds / 3600 % 24,
           seconds / 60 % 60, seconds % 60);
    printf("workers   %lld\n", number_of(status, "workers"));
    printf("routes    %lld\n", number_of(status, "routes"));
    printf("listeners %lld passthrough\n", number_of(status, "passthrough_listeners"));
    if (json_is_string(json_object_get(status, "endpoint")))
        printf("endpoint  %s%s\n", text_of(status, "endpoint").text,
               forwarding ? "" : " (message_forwarding is disabled)");

    size_t index;
    json_t *port;
    json_array_foreach (json_object_get(status, "ports"), index, port)
        printf("port      %s  %s  %s  link %s  queues %lld  missed %lld\n",
               text_of(port, "device").text, text_of(port, "address").text,
               text_of(port, "mac").text, text_of(port, "link").text, number_of(port, "queues"),
               number_of(port, "missed"));
}

int command_status(const struct command *command, int argc, char **argv)
{
    json_t *status = remote_report(command, argc, argv, print_status);
    bool forwarding = strcmp(text_of(status, "state").text, "forwarding") == 0;
    json_decref(status);
    return forwarding ? EXIT_SUCCESS : EXIT_FAILURE;
}

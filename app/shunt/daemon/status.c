/* shunt status: whether the daemon forwards, and with what. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "remote.h"

static void print_status(json_t *status)
{
    json_int_t seconds = remote_number(status, "uptime_seconds");
    bool forwarding = json_is_true(json_object_get(status, "message_forwarding"));
    printf("state     %s", remote_text(status, "state").text);
    if (json_is_integer(json_object_get(status, "stuck_worker")))
        printf(": worker %lld makes no progress", remote_number(status, "stuck_worker"));
    putchar('\n');
    printf("version   %s\n", remote_text(status, "version").text);
    printf("pid       %lld\n", remote_number(status, "pid"));
    printf("uptime    %lldd %02lld:%02lld:%02lld\n", seconds / 86400, seconds / 3600 % 24,
           seconds / 60 % 60, seconds % 60);
    printf("workers   %lld\n", remote_number(status, "workers"));
    printf("routes    %lld\n", remote_number(status, "routes"));
    printf("listeners %lld passthrough\n", remote_number(status, "passthrough_listeners"));
    if (json_is_string(json_object_get(status, "endpoint")))
        printf("endpoint  %s%s\n", remote_text(status, "endpoint").text,
               forwarding ? "" : " (message_forwarding is disabled)");
    if (json_is_string(json_object_get(status, "metrics")))
        printf("metrics   http://%s/metrics\n", remote_text(status, "metrics").text);
    if (json_is_integer(json_object_get(status, "certificate_days_left")))
        printf("tls       days left on the certificate: %lld\n",
               remote_number(status, "certificate_days_left"));

    size_t index;
    json_t *port;
    json_array_foreach (json_object_get(status, "ports"), index, port) {
        printf("port      %s", remote_text(port, "device").text);
        if (json_object_get(port, "vlan"))
            printf("  vlan %lld", remote_number(port, "vlan"));
        printf("  %s  %s  link %s  queues %lld  missed %lld\n", remote_text(port, "address").text,
               remote_text(port, "mac").text, remote_text(port, "link").text,
               remote_number(port, "queues"), remote_number(port, "missed"));
    }
}

int command_status(const struct command *command, int argc, char **argv)
{
    json_t *status = remote_report(command, argc, argv, print_status);
    bool forwarding = strcmp(remote_text(status, "state").text, "forwarding") == 0;
    json_decref(status);
    return forwarding ? EXIT_SUCCESS : EXIT_FAILURE;
}

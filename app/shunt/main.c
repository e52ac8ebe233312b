/* The operator's command. It finds the subcommand and runs it. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "command.h"

static const struct command commands[] = {
    {"announce", "Hold an interface up while shuntd forwards, for BIRD", command_announce},
    {"check", "Check configurations, alone and together", command_check},
    {"connections", "List the live connections of a running shuntd", command_connections},
    {"doctor", "Check that this host is ready for shuntd, and print the fixes", command_doctor},
    {"explain", "Show where a message or connection would go, and why", command_explain},
    {"export", "Print route tables as T-SQL", command_export},
    {"forget", "Have shuntd forget the routes that it has learned", command_forget},
    {"hops", "List the next hops in use, their health and their roles", command_hops},
    {"import", "Read routes from T-SQL scripts, exports of sys.routes or a server", command_import},
    {"ping", "Measure the round trip to a service", command_ping},
    {"plan", "Write what moves a fleet of SQL Servers onto passthrough listeners", command_plan},
    {"recv", "Offer a service, and print each message as a line", command_recv},
    {"reload", "Have shuntd read its configuration again", command_reload},
    {"reset", "Reset both ends of passthrough connections", command_reset},
    {"resolve", "Answer requests for missing routes by running a command", command_resolve},
    {"routes", "List the routes of a running shuntd, and their use", command_routes},
    {"send", "Send each line of standard input as a message", command_send},
    {"stats", "Show the counters of a running shuntd", command_stats},
    {"status", "Show whether shuntd is forwarding", command_status},
    {"top", "Watch rates, drops and next hops", command_top},
    {"waiting", "List the messages that wait, by service and reason", command_waiting},
    {NULL, NULL, NULL},
};

static void print_usage(FILE *stream)
{
    fputs("Usage: shunt COMMAND [OPTION]...\n\n", stream);
    for (const struct command *command = commands; command->name; command++)
        fprintf(stream, "  %-13s%s\n", command->name, command->summary);
    fputs("\n'shunt COMMAND --help' lists its options, and 'shunt --version' prints the version.\n"
          "Exit status: 0 done, 1 failed, 2 wrong usage.\n",
          stream);
}

static int run(int argc, char **argv)
{
    if (strcmp(argv[0], "--help") == 0 || strcmp(argv[0], "-h") == 0) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[0], "--version") == 0) {
        puts("shunt " SHUNT_VERSION);
        return EXIT_SUCCESS;
    }
    for (const struct command *command = commands; command->name; command++)
        if (strcmp(argv[0], command->name) == 0)
            return command->run(command, argc, argv);

    fprintf(stderr, "shunt: \"%s\" is not a command\n", text_escape_string(argv[0]).text);
    print_usage(stderr);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    int status = run(argc - 1, argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fprintf(stderr, "shunt: cannot write the result: %s\n", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}

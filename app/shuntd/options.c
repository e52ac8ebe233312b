#include "options.h"

#include <stdio.h>
#include <stdlib.h>

#include "control/metrics.h"
#include "control/protocol.h"

static const char usage[] =
    "Usage: shuntd [EAL OPTION]... -- --config FILE [--control SOCKET] [--metrics ADDRESS]\n"
    "Forward Service Broker messages on DPDK ports.\n";

static const char notes[] =
    "\n"
    "EAL options are DPDK's. The first lcore does control work, and each other is a worker:\n"
    "\n"
    "  shuntd -l 2-4 -a 0000:3b:00.0 -- --config shunt.xml\n"
    "  shuntd -l 0-1 --no-huge --no-pci -m 1024 --vdev net_af_packet0,iface=veth0 \\\n"
    "      -- --config shunt.xml\n"
    "\n"
    "Exit status: 0 stopped by SIGTERM or SIGINT, 1 failed, 2 wrong usage.\n";

static _Noreturn void refuse(const char *problem, const char *hint)
{
    fprintf(stderr, "shuntd: %s%s\nTry 'shuntd --help'.\n", problem, hint);
    exit(EXIT_USAGE);
}

static _Noreturn void print_and_exit(const char *text)
{
    exit(fputs(text, stdout) >= 0 && fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

static _Noreturn void help_and_exit(const struct command_option *option)
{
    puts(usage);
    for (; option->name; option++) {
        command_line_print_option(option);
        putchar('\n');
    }
    print_and_exit(notes);
}

struct options options_parse(int argc, char **argv)
{
    int divider = command_line_divider(argc, argv);
    bool has_eal = divider < argc;
    struct options options = {.eal_argc = has_eal ? divider : 1, .control = CONTROL_DEFAULT_SOCKET};
    bool version = false;
    const struct command_option known[] = {
        {"config", "the ports, listeners and routes", "FILE", .value = &options.config},
        {"control", "where 'shunt' finds the daemon (" CONTROL_DEFAULT_SOCKET ")", "SOCKET",
         .value = &options.control},
        {"metrics", "where Prometheus finds it, or off (" METRICS_DEFAULT_ADDRESS ")", "ADDRESS",
         .value = &options.metrics},
        {"version", "print the version", .flag = &version},
        {0},
    };

    struct error error;
    int skipped = has_eal ? divider : 0;
    enum command_line outcome = command_line_read(known, argc - skipped, argv + skipped, &error);
    if (outcome == COMMAND_LINE_HELP)
        help_and_exit(known);
    if (version)
        print_and_exit("shuntd " SHUNT_VERSION "\n");
    if (outcome == COMMAND_LINE_WRONG)
        refuse(error.text, has_eal ? "" : "; EAL options are followed by --");
    if (!options.config)
        refuse("--config is required", ", after --");
    return options;
}

#include "options.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "control/metrics.h"
#include "control/protocol.h"

static const char help[] =
    "Usage: shuntd [EAL OPTION]... -- --config FILE [--control SOCKET] [--metrics ADDRESS]\n"
    "Forward Service Broker messages on DPDK ports.\n"
    "\n"
    "  --config FILE      the ports, listeners and routes\n"
    "  --control SOCKET   where 'shunt' finds the daemon (" CONTROL_DEFAULT_SOCKET ")\n"
    "  --metrics ADDRESS  where Prometheus finds it, or off (" METRICS_DEFAULT_ADDRESS ")\n"
    "  --help, --version\n"
    "\n"
    "EAL options are DPDK's. The first lcore does control work, and each other is a worker:\n"
    "\n"
    "  shuntd -l 2-4 -a 0000:3b:00.0 -- --config shunt.xml\n"
    "  shuntd -l 0-1 --no-huge --no-pci -m 1024 --vdev net_af_packet0,iface=veth0 \\\n"
    "      -- --config shunt.xml\n"
    "\n"
    "Exit status: 0 stopped by SIGTERM or SIGINT, 1 failed, 2 wrong usage.\n";

static _Noreturn void refuse(const char *argument, const char *problem)
{
    fprintf(stderr, "shuntd: %s %s\nTry 'shuntd --help'.\n", text_escape_string(argument).text,
            problem);
    exit(EXIT_USAGE);
}

static _Noreturn void print_and_exit(const char *text)
{
    exit(fputs(text, stdout) >= 0 && fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void set_once(const char **value, const char *name)
{
    if (*value)
        refuse(name, "is given twice");
    *value = optarg;
}

struct options options_parse(int argc, char **argv)
{
    static const struct option known[] = {
        {"config", required_argument, NULL, 'c'},  {"control", required_argument, NULL, 's'},
        {"metrics", required_argument, NULL, 'm'}, {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},       {NULL, 0, NULL, 0},
    };
    struct options options = {.eal_argc = 1};
    for (int i = 1; i < argc && optind == 1; i++) {
        if (strcmp(argv[i], "--") == 0) {
            options.eal_argc = i;
            optind = i + 1;
        }
    }

    for (int found, at = optind; (found = getopt_long(argc, argv, "+:h", known, NULL)) != -1;
         at = optind) {
        switch (found) {
        case 'c':
            set_once(&options.config, "--config");
            break;
        case 's':
            set_once(&options.control, "--control");
            break;
        case 'm':
            set_once(&options.metrics, "--metrics");
            break;
        case 'h':
            print_and_exit(help);
        case 'v':
            print_and_exit("shuntd " SHUNT_VERSION "\n");
        case ':':
            refuse(argv[at], "needs a value");
        default:
            refuse(argv[at], "is not an option of shuntd; EAL options are followed by --");
        }
    }
    if (optind < argc)
        refuse(argv[optind], "is not an option");
    if (!options.config)
        refuse("--config", "is required, after --");
    if (!options.control)
        options.control = CONTROL_DEFAULT_SOCKET;
    optind = 1; /* EAL parses with getopt too */
    return options;
}

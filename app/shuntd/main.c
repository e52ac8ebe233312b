/* The daemon's start-up order. Whatever can be refused without a device is refused first. */
#include <errno.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <rte_pdump.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "control/control.h"
#include "control/metrics.h"
#include "control/telemetry.h"
#include "options.h"

static int fail(int status, const struct error *error)
{
    fprintf(stderr, "shuntd: %s\n", error->text);
    return status;
}

static bool check_runnable(const struct config *config, const char *path, struct error *error)
{
    if (config->port_count > 0 && (config->has_endpoint || config->has_passthrough))
        return true;
    return error_set(error, "%s: there is no %s", text_escape_string(path).text,
                     config->port_count == 0 ? "<port> to forward on"
                                             : "<endpoint> or <passthrough> to listen on");
}

static int run_forwarder(const char *path, struct config **config,
                         const struct control_socket *socket, int metrics)
{
    struct error error;
    unsigned lcores[RTE_MAX_LCORE];
    unsigned count = 0;
    for (unsigned lcore = 0; lcore < RTE_MAX_LCORE; lcore++)
        if (rte_lcore_is_enabled(lcore) && lcore != rte_get_main_lcore())
            lcores[count++] = lcore;
    if (count == 0) {
        error_set(&error, "there is no lcore for a worker, as the first one does control work; "
                          "pass -l 0-1, or --lcores 0@0,1@0 to share one CPU");
        return fail(EXIT_USAGE, &error);
    }

    struct forwarder *forwarder = forwarder_create(*config, lcores, count, &error);
    bool is_capturable = forwarder && rte_pdump_init() == 0;
    bool done = forwarder && control_run(path, config, forwarder, socket, metrics, &error);
    if (is_capturable)
        rte_pdump_uninit();
    forwarder_destroy_at_exit(forwarder);
    return done ? EXIT_SUCCESS : fail(EXIT_FAILURE, &error);
}

static int run_on_dpdk(int argc, char **argv, const char *path, struct config **config,
                       const struct control_socket *socket, int metrics)
{
    struct error error;
    int parsed = rte_eal_init(argc, argv);
    if (parsed < 0) {
        error_set(&error, "DPDK did not start, for the reason above; 'shuntd --help' shows EAL "
                          "options that need no hugepages or NIC");
        return fail(rte_errno == EINVAL ? EXIT_USAGE : EXIT_FAILURE, &error);
    }
    /* EAL skips words that are no options, such as the "2" of "-l 0,1 2". */
    bool has_stray = parsed + 1 < argc;
    if (has_stray)
        error_set(&error, "%s is not an EAL option", text_escape_string(argv[parsed + 1]).text);
    int status =
        has_stray ? fail(EXIT_USAGE, &error) : run_forwarder(path, config, socket, metrics);
    rte_eal_cleanup();
    return status;
}

int main(int argc, char **argv)
{
    struct options options = options_parse(argc, argv);
    struct error error;
    struct control_socket *socket = NULL;

    struct config *config = config_load(options.config, &error);
    control_hold_signals();
    if (config && check_runnable(config, options.config, &error) &&
        config_load_tls(config, true, &error))
        socket = control_socket_claim(options.control, &error);
    bool has_metrics = !options.metrics || strcmp(options.metrics, "off") != 0;
    int metrics = socket && has_metrics ? metrics_listen(options.metrics, &error) : -1;
    telemetry_offer(options.control);
    int status = socket && (metrics >= 0 || !has_metrics)
                     ? run_on_dpdk(options.eal_argc, argv, options.config, &config, socket, metrics)
                     : fail(EXIT_FAILURE, &error);

    if (metrics >= 0)
        close(metrics);
    control_socket_release(socket);
    config_free(config);
    return status;
}

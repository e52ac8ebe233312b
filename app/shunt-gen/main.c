/* A stateful load generator and verifier (docs/shunt-gen.md). */
#include <errno.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <sched.h>
#include <stdlib.h>

#include "common/command_line.h"
#include "options.h"
#include "report.h"

static bool start_dpdk(const struct options *options, struct error *error)
{
    char cores[32];
    snprintf(cores, sizeof cores, "--lcores=0@%d", sched_getcpu());
    char *presets[] = {"shunt-gen", cores,         "--no-pci",       "--no-huge",
                       "-m2048",    "--no-shconf", "--no-telemetry", "--log-level=*:error"};
    options->eal[-1] = presets[0];
    int result = options->eal_count ? rte_eal_init(options->eal_count + 1, options->eal - 1)
                                    : rte_eal_init(ARRAY_SIZE(presets), presets);
    return result >= 0 || error_set(error, "cannot start DPDK: %s", rte_strerror(rte_errno));
}

static bool run_over(struct traffic *traffic, const struct options *options, SSL_CTX *tls,
                     struct run_result *result)
{
    static struct transport *(*const openers[])(
        struct traffic *, const struct transport_settings *) = {[MODE_RING] = ring_open,
                                                                [MODE_DEVICE] = transport_on_device,
                                                                [MODE_SOCKETS] = sockets_open};
    struct transport_settings settings = options->run.transport;
    settings.tls = tls;
    struct transport *transport = openers[options->mode](traffic, &settings);
    if (!transport)
        return false;
    bool is_verified = run_traffic(traffic, transport, &options->run, result);
    transport->close(transport);
    return is_verified;
}

static bool run(const struct options *options, struct run_result *result, struct error *error)
{
    SSL_CTX *tls = NULL;
    if (options->workload.tls.certificate &&
        !(tls = tls_context_create(&options->workload.tls, error)))
        return false;
    struct traffic *traffic = traffic_create(&options->workload, options->protocol, error);
    bool is_verified = traffic && run_over(traffic, options, tls, result);
    if (traffic && !is_verified)
        *error = traffic->fault;
    traffic_destroy(traffic);
    SSL_CTX_free(tls);
    return is_verified;
}

static bool generate(const struct options *options, struct error *error)
{
    bool uses_dpdk = options->mode != MODE_SOCKETS;
    if (uses_dpdk && !start_dpdk(options, error))
        return false;
    struct run_result result = {0};
    bool is_verified = run(options, &result, error);
    if (uses_dpdk)
        rte_eal_cleanup();
    if (is_verified && options->json)
        report_json(&result);
    else if (is_verified)
        report_text(&result, workload_units(&options->workload));
    return is_verified;
}

int main(int argc, char **argv)
{
    static struct options options;
    struct error error;
    if (!options_parse(&options, argc, argv, &error)) {
        fprintf(stderr, "shunt-gen: %s\nTry 'shunt-gen --help'.\n", error.text);
        return EXIT_USAGE;
    }
    bool is_done = true;
    if (options.mode == MODE_CONFIG)
        workload_print_config(&options.workload, options.run.transport.device, stdout);
    else
        is_done = generate(&options, &error);
    if (is_done && (fflush(stdout) != 0 || ferror(stdout)))
        is_done = error_set(&error, "cannot write the result: %s", strerror(errno));
    if (!is_done)
        fprintf(stderr, "shunt-gen: %s\n", error.text);
    return is_done ? EXIT_SUCCESS : EXIT_FAILURE;
}

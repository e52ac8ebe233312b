/* A stateful load generator and verifier (docs/shunt-gen.md). */
#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <sched.h>
#include <stdlib.h>

#include "flows.h"
#include "options.h"

enum {
    EXIT_USAGE = 2,
};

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

static bool run_over(struct transport *transport, const struct options *options,
                     struct traffic *traffic, struct run_result *result)
{
    if (!transport)
        return false;
    bool is_verified = run_traffic(traffic, transport, &options->run, result);
    transport->close(transport);
    return is_verified;
}

static bool run_messages(const struct options *options, struct run_result *result,
                         struct error *error)
{
    static struct transport *(*const openers[])(struct traffic *,
                                                const struct transport_settings *) = {
        [MODE_RING] = ring_open, [MODE_DEVICE] = stack_open, [MODE_SOCKETS] = sockets_open};
    struct traffic *traffic = traffic_create(&options->workload, options->protocol, error);
    if (!traffic)
        return false;
    bool is_verified = run_over(openers[options->mode](traffic, &options->run.transport), options,
                                traffic, result);
    if (!is_verified)
        *error = traffic->fault;
    traffic_destroy(traffic);
    return is_verified;
}

static void print_json(const struct run_result *result)
{
    double messages = (double)result->messages;
    bool is_busy_known = result->busy_seconds > 0;
    json_t *json =
        json_pack("{sI sI sf sf so? so?}", "verified", (json_int_t)result->verified, "measured",
                  (json_int_t)result->messages, "seconds", result->seconds, "per_second",
                  messages / result->seconds, "busy_seconds",
                  is_busy_known ? json_real(result->busy_seconds) : NULL, "per_busy_second",
                  is_busy_known ? json_real(messages / result->busy_seconds) : NULL);
    (void)json_dumpf(json, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(json);
}

static void print_text(const char *units, const struct run_result *result)
{
    double messages = (double)result->messages;
    printf("%" PRIu64 " %s verified, none lost\n", result->verified, units);
    printf("%.0f a second by the wall clock\n", messages / result->seconds);
    if (result->busy_seconds > 0)
        printf("%.0f a second of the forwarder's time (%.1f ns each; it was busy %.0f%%)\n",
               messages / result->busy_seconds, 1e9 * result->busy_seconds / messages,
               100 * result->busy_seconds / result->seconds);
}

static bool generate(const struct options *options, struct error *error)
{
    bool uses_dpdk = options->mode != MODE_SOCKETS;
    bool has_flows = options->workload.flows > 0;
    if (uses_dpdk && !start_dpdk(options, error))
        return false;
    struct run_result result = {0};
    bool is_verified = has_flows ? flows_run(&options->workload, &options->run,
                                             options->mode == MODE_RING, &result, error)
                                 : run_messages(options, &result, error);
    if (uses_dpdk)
        rte_eal_cleanup();
    if (is_verified && options->json)
        print_json(&result);
    else if (is_verified)
        print_text(has_flows ? "packets" : "messages", &result);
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

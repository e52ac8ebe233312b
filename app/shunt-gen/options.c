#include "options.h"

#include <stdlib.h>

#include "base/text.h"
#include "common/command_line.h"

static const char usage[] =
    "Usage: shunt-gen MODE [OPTION]... [-- EAL OPTION...]\n"
    "Sends messages through a forwarder, receives them as its next hops, and verifies each.\n\n"
    "  config   print the configuration that shuntd needs for this load\n"
    "  ring     drive the daemon's worker loop in this process, over a ring device\n"
    "  device   drive a forwarder through a DPDK device, which the EAL options set up\n"
    "  sockets  drive a forwarder through the kernel's sockets\n\n";

static const char *const mode_names[] = {
    [MODE_CONFIG] = "config",
    [MODE_RING] = "ring",
    [MODE_DEVICE] = "device",
    [MODE_SOCKETS] = "sockets",
};

/* One of `count`, `seconds` and `text` says where the value goes. The first two have a range. */
struct setting {
    const char *name;
    const char *value_name;
    const char *preset;
    const char *help;
    double min, max;
    uint32_t *count;
    double *seconds;
    const char **text;
};

/* The values that options_parse looks at again before it stores them. */
struct raw {
    const char *forwarder;
    const char *local;
    const char *protocol;
    uint32_t port;
    uint32_t hop_port;
};

static bool assign(const struct setting *setting, const char *value, struct error *error)
{
    if (setting->text) {
        *setting->text = value;
        return true;
    }
    char *end;
    double number = strtod(value, &end);
    if (end == value || *end || !(number >= setting->min && number <= setting->max) ||
        (setting->count && number != (uint32_t)number))
        return error_set(error, "--%s takes a %snumber from %.10g to %.10g, not \"%s\"",
                         setting->name, setting->count ? "whole " : "", setting->min, setting->max,
                         text_escape_string(value).text);
    if (setting->count)
        *setting->count = (uint32_t)number;
    else
        *setting->seconds = number;
    return true;
}

static void print_help(const struct command_option *known, const struct setting *settings)
{
    fputs(usage, stdout);
    for (size_t i = 0; known[i].name; i++) {
        command_line_print_option(&known[i]);
        if (!known[i].flag && settings[i].preset)
            printf(" (%s)", settings[i].preset);
        putchar('\n');
    }
    puts("\nExit status: 0 every message verified, 1 failed, 2 wrong usage.");
}

static bool read_mode(struct options *options, const char *word, struct error *error)
{
    for (options->mode = 0; options->mode < ARRAY_SIZE(mode_names); options->mode++)
        if (word && strcmp(word, mode_names[options->mode]) == 0)
            return true;
    return error_set(error, "the first argument must be config, ring, device or sockets");
}

/* A setting may be repeated, and its last value counts. */
static bool read_settings(struct options *options, const struct setting *settings, size_t count,
                          int argc, char **argv, struct error *error)
{
    struct command_list given[COMMAND_MAX_OPTIONS] = {0};
    struct command_option known[COMMAND_MAX_OPTIONS] = {0};
    for (size_t i = 0; i < count; i++)
        known[i] = (struct command_option){settings[i].name, settings[i].help,
                                           settings[i].value_name, .list = &given[i]};
    known[count] =
        (struct command_option){"json", "print the result as JSON", .flag = &options->json};

    enum command_line outcome = command_line_read(known, argc, argv, error);
    bool is_fine = outcome == COMMAND_LINE_READ;
    for (size_t i = 0; i < count; i++) {
        const char *value =
            given[i].count ? given[i].values[given[i].count - 1] : settings[i].preset;
        is_fine = is_fine && (!value || assign(&settings[i], value, error));
        free(given[i].values);
    }
    if (outcome == COMMAND_LINE_HELP) {
        print_help(known, settings);
        exit(EXIT_SUCCESS);
    }
    return is_fine;
}

static bool read_arguments(struct options *options, const struct setting *settings, size_t count,
                           int argc, char **argv, struct error *error)
{
    int divider = command_line_divider(argc, argv);
    int skipped = argc > 1 && argv[1][0] != '-'; /* the mode */
    if (!read_settings(options, settings, count, divider - skipped, argv + skipped, error) ||
        !read_mode(options, argv[1], error))
        return false;

    options->eal_count = divider < argc ? argc - divider - 1 : 0;
    options->eal = argv + argc - options->eal_count;
    if (options->eal_count > 0 && options->mode != MODE_RING && options->mode != MODE_DEVICE)
        return error_set(error, "unexpected argument \"%s\"",
                         text_escape_string(options->eal[0]).text);
    return true;
}

/* Only the ring has addresses by default, since its packets never leave the process. */
static bool read_addresses(struct options *options, struct raw *raw, struct error *error)
{
    if (options->mode == MODE_RING && !raw->forwarder && !raw->local) {
        raw->forwarder = "198.18.0.1";
        raw->local = "198.18.0.2/24";
    }
    struct workload *workload = &options->workload;
    struct ip_prefix local;
    if (!raw->forwarder || !ip_parse(raw->forwarder, &workload->forwarder.address))
        return error_set(error, "--forwarder must give an address, such as 192.0.2.10");
    if (!raw->local || !ip_prefix_parse(raw->local, &local))
        return error_set(error,
                         "--local must give an address and its subnet, such as 192.0.2.1/24");
    if (raw->hop_port + workload->hops - 1 > UINT16_MAX)
        return error_set(error, "--hop-port leaves no room for %u hops", workload->hops);
    workload->forwarder.port = (uint16_t)raw->port;
    workload->first_hop = (struct ip_endpoint){local.address, (uint16_t)raw->hop_port};
    workload->prefix_length = local.length;
    return true;
}

static bool read_protocol(struct options *options, const char *name, struct error *error)
{
    const struct protocol *protocols[] = {&protocol_shunt, &protocol_relay, &protocol_nats};
    for (size_t i = 0; i < ARRAY_SIZE(protocols); i++)
        if (strcmp(name, protocols[i]->name) == 0)
            options->protocol = protocols[i];
    if (!options->protocol)
        return error_set(error, "--protocol must be shunt, relay or nats");
    if (options->protocol != &protocol_shunt && options->mode != MODE_SOCKETS)
        return error_set(error, "--protocol %s works only with sockets", name);
    return true;
}

static bool check_tls(const struct options *options, struct error *error)
{
    const struct tls_files *files = &options->workload.tls;
    if (!files->certificate != !files->key || !files->certificate != !files->ca)
        return error_set(error, "TLS needs all of --certificate, --key and --ca");
    if (files->certificate && (options->workload.flows || options->protocol == &protocol_nats))
        return error_set(error, "TLS goes with neither --flows nor --protocol nats");
    return true;
}

static bool check_sources(const struct options *options, struct error *error)
{
    const struct workload *workload = &options->workload;
    uint32_t count = workload_source_count(workload);
    if (count > 1 && options->mode == MODE_SOCKETS)
        return error_set(error, "--connections: sockets takes up to %d",
                         WORKLOAD_CONNECTIONS_PER_ADDRESS);
    struct ip_prefix subnet = {workload->first_hop.address, workload->prefix_length};
    for (uint32_t index = 1; index < count; index++) {
        struct ip_address source = workload_source(workload, index);
        if (!ip_prefix_contains(&subnet, &source) ||
            ip_equal(&source, &workload->forwarder.address))
            return error_set(error, "--connections: so many need %u free addresses from --local on",
                             count);
    }
    return true;
}

static bool check_together(const struct options *options, struct error *error)
{
    const struct workload *workload = &options->workload;
    size_t room = FRAME_MAX_LENGTH - sizeof(struct frame_message) - 2UL * workload->name_length;
    if (workload->body_length > room)
        return error_set(error, "--body: a frame with such names has room for %zu bytes", room);
    const char *device = options->run.transport.device;
    if (!device && (options->mode == MODE_CONFIG || options->mode == MODE_DEVICE))
        return error_set(error, "--device is required");
    if (device && device[strspn(device, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                        "0123456789_.:-")])
        return error_set(error, "--device: \"%s\" is no PCI address or vdev name",
                         text_escape_string(device).text);
    if (options->run.cpu_of && options->mode == MODE_RING)
        return error_set(error, "--cpu-of does not go with ring, which times its own worker");
    if (workload->flows && workload->per_write > 1)
        return error_set(error, "--per-write does not go with --flows");
    if (workload->flows && options->mode == MODE_SOCKETS)
        return error_set(error, "--flows works only with config, ring and device");
    if (workload->flows > workload->hops * WORKLOAD_FLOWS_PER_HOP)
        return error_set(error, "--flows: each of --hops has ports for %d", WORKLOAD_FLOWS_PER_HOP);
    if (workload->flows && workload->forwarder.port + workload->hops - 1 > UINT16_MAX)
        return error_set(error, "--port leaves no room for %u listeners", workload->hops);
    return true;
}

bool options_parse(struct options *options, int argc, char **argv, struct error *error)
{
    struct raw raw = {0};
    struct workload *workload = &options->workload;
    struct run_settings *run = &options->run;
    const struct setting settings[] = {
        {"forwarder", "ADDRESS", NULL, "the forwarder's address", .text = &raw.forwarder},
        {"port", "N", "4022", "its TCP port", 1, UINT16_MAX, .count = &raw.port},
        {"local", "ADDRESS/BITS", NULL, "the address of senders and hops", .text = &raw.local},
        {"hop-port", "N", "5000", "the first hop's port", 1, UINT16_MAX, .count = &raw.hop_port},
        {"device", "NAME", NULL, "the DPDK device: shuntd's for config, this one's for device",
         .text = &run->transport.device},
        {"protocol", "NAME", "shunt", "shunt, relay (frames that pass untouched) or nats",
         .text = &raw.protocol},
        {"certificate", "FILE", NULL,
         "for TLS: shuntd's for config, else this one's; both for ring",
         .text = &workload->tls.certificate},
        {"key", "FILE", NULL, "its key", .text = &workload->tls.key},
        {"ca", "FILE", NULL, "the authority that is trusted", .text = &workload->tls.ca},
        {"body", "BYTES", "256", "the size of each body", sizeof(struct stamp), FRAME_MAX_LENGTH,
         .count = &workload->body_length},
        {"name", "BYTES", "40", "the length of service names", WORKLOAD_MIN_NAME, WORKLOAD_MAX_NAME,
         .count = &workload->name_length},
        {"per-write", "N", "1", "messages in each write", 1, 1024, .count = &workload->per_write},
        {"connections", "N", "64", "senders' connections", 1, WORKLOAD_MAX_CONNECTIONS,
         .count = &workload->connections},
        {"routes", "N", "1000", "routes, of which one is the wildcard", 1, 1e7,
         .count = &workload->routes},
        {"wildcard", "PERCENT", "10", "of messages that only it matches", 0, 100,
         .count = &workload->wildcard_percent},
        {"hops", "N", "16", "next hops", 1, 1024, .count = &workload->hops},
        {"flows", "N", NULL, "in place of messages, packets of so many passthrough flows", 1,
         1 << 25, .count = &workload->flows},
        {"rate", "N", NULL, "send so many a second, and report their latency", 1, 1e9,
         .count = &run->rate},
        {"turn", "PACKETS", "256", "how much to write before receiving again", 1, 2048,
         .count = &run->transport.turn_packets},
        {"window", "KB", "1024", "the most that may be under way", 1, 262144,
         .count = &run->transport.window_kb},
        {"warm-up", "SECONDS", "0.3", "load before measuring", 0, 86400, .seconds = &run->warm_up},
        {"seconds", "SECONDS", "2", "how long to measure", 0.01, 86400, .seconds = &run->seconds},
        {"patience", "SECONDS", "10", "how long to wait when nothing arrives", 0.1, 86400,
         .seconds = &run->transport.patience},
        {"cpu-of", "PID", NULL, "also report the CPU time of this process", 1, INT32_MAX,
         .count = &run->cpu_of},
    };
    if (!read_arguments(options, settings, ARRAY_SIZE(settings), argc, argv, error) ||
        !read_addresses(options, &raw, error) || !read_protocol(options, raw.protocol, error) ||
        !check_together(options, error) || !check_tls(options, error) ||
        !check_sources(options, error))
        return false;
    workload_init(workload);
    return true;
}

#include "workload.h"

#include <limits.h>
#include <stdlib.h>

#include "common/markup.h"

enum {
    DEFAULT_LIMIT = 1 << 17, /* shuntd's, for connections and for flows */
};

void workload_init(struct workload *workload)
{
    uint64_t random = 1;
    for (size_t i = 0; i < sizeof workload->noise; i++)
        workload->noise[i] = (uint8_t)workload_random_below(&random, 256);

    /* Names differ only at the end, so that a forwarder has to read all of each. */
    static const char prefixes[2][4] = {"svc.", WORKLOAD_WILDCARD_PREFIX};
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
        memset(workload->names[i], 'x', workload->name_length);
        memcpy(workload->names[i], prefixes[i], sizeof prefixes[i]);
        memset(workload->names[i] + workload->name_length, 'f', workload->name_length);
    }
}

struct ip_endpoint workload_hop(const struct workload *workload, uint32_t hop)
{
    return (struct ip_endpoint){workload->first_hop.address,
                                (uint16_t)(workload->first_hop.port + hop)};
}

uint32_t workload_source_count(const struct workload *workload)
{
    return howmany(workload->connections, WORKLOAD_CONNECTIONS_PER_ADDRESS);
}

struct ip_address workload_source(const struct workload *workload, uint32_t index)
{
    struct ip_address address = workload->first_hop.address;
    address.words[3] = htonl(ntohl(address.words[3]) + index);
    return address;
}

static void print_route(const struct workload *workload, uint32_t index, FILE *out)
{
    struct target target = workload_target(workload, index);
    fprintf(out, "    <route name=\"r%u\"", index);
    if (!target.is_wildcard) {
        char name[WORKLOAD_MAX_NAME];
        workload_write_name(workload, index, name);
        fprintf(out, " remote_service_name=\"%.*s\"", (int)workload->name_length, name);
    }
    if (target.route_has_instance) {
        struct guid instance = workload_instance(index);
        fprintf(out, " broker_instance=\"%s\"", guid_format(&instance).text);
    }
    struct ip_endpoint hop = workload_hop(workload, target.hop);
    fprintf(out, " address=\"tcp://%s\"/>\n", ip_endpoint_format(&hop).text);
}

/* shuntd would look for a relative path beside its configuration. */
static void print_path(FILE *out, const char *attribute, const char *path)
{
    char full[PATH_MAX];
    markup_attribute(out, attribute, realpath(path, full) ?: path);
}

static void print_endpoint(const struct workload *workload, FILE *out)
{
    fprintf(out, "  <endpoint address=\"%s\" max_connections=\"%u\" allow=\"",
            ip_endpoint_format(&workload->forwarder).text,
            MAX(workload->connections, DEFAULT_LIMIT));
    for (uint32_t index = 0; index < workload_source_count(workload); index++) {
        struct ip_address source = workload_source(workload, index);
        fprintf(out, "%s%s", index ? " " : "", ip_format(&source).text);
    }
    fputc('"', out);
    if (workload->tls.certificate) {
        print_path(out, "certificate", workload->tls.certificate);
        print_path(out, "key", workload->tls.key);
        print_path(out, "ca", workload->tls.ca);
    } else {
        fputs(" encryption=\"disabled\"", out);
    }
    fputs("/>\n  <database name=\"msdb\">\n", out);
    for (uint32_t index = 0; index < workload->routes; index++)
        print_route(workload, index, out);
}

static void print_listeners(const struct workload *workload, FILE *out)
{
    struct ip_endpoint listener = workload->forwarder;
    for (uint32_t hop = 0; hop < workload->hops; hop++, listener.port++)
        fprintf(out, "  <passthrough address=\"%s\" allow=\"%s\" service=\"s%u\"/>\n",
                ip_endpoint_format(&listener).text, ip_format(&workload->first_hop.address).text,
                hop);
    fprintf(out, "  <passthrough_settings max_flows=\"%u\"/>\n",
            MAX(workload->flows, DEFAULT_LIMIT));
    fputs("  <database name=\"msdb\">\n", out);
    for (uint32_t hop = 0; hop < workload->hops; hop++) {
        struct ip_endpoint address = workload_hop(workload, hop);
        fprintf(out, "    <route name=\"r%u\" remote_service_name=\"s%u\" address=\"tcp://%s\"/>\n",
                hop, hop, ip_endpoint_format(&address).text);
    }
}

void workload_print_config(const struct workload *workload, const char *device, FILE *out)
{
    fprintf(out, "<shunt version=\"1\">\n  <port device=\"%s\" address=\"%s/%d\"/>\n", device,
            ip_format(&workload->forwarder.address).text,
            workload->prefix_length - (ip_is_v4(&workload->forwarder.address) ? 96 : 0));
    if (workload->flows > 0)
        print_listeners(workload, out);
    else
        print_endpoint(workload, out);
    fputs("  </database>\n</shunt>\n", out);
}

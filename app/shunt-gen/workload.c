#include "workload.h"

enum {
    WILDCARD_SHARE = 10, /* one message in so many */
    NAME_DIGITS = 8,
};

void workload_init(struct workload *workload)
{
    uint64_t random = 1;
    for (size_t i = 0; i < sizeof workload->noise; i++)
        workload->noise[i] = (uint8_t)workload_random_below(&random, 256);
}

uint32_t workload_pick_target(const struct workload *workload, uint64_t *random)
{
    uint32_t named = workload_named_routes(workload);
    if (named == 0 || workload_random_below(random, WILDCARD_SHARE) == 0)
        return named + workload_random_below(random, WORKLOAD_WILDCARD_NAMES);
    return workload_random_below(random, named);
}

struct target workload_target(const struct workload *workload, uint32_t target)
{
    /* Four exact matches, four by service only, and one that has its instance written in. */
    static const struct {
        bool route, message;
    } has_instance[] = {
        {true, true},  {true, true},   {true, true},   {true, true},  {false, true},
        {false, true}, {false, false}, {false, false}, {true, false},
    };
    uint32_t named = workload_named_routes(workload);
    size_t kind = target % ARRAY_SIZE(has_instance);
    return (struct target){
        .hop = MIN(target, named) % workload->hops,
        .is_wildcard = target >= named,
        .route_has_instance = target < named && has_instance[kind].route,
        .message_has_instance = has_instance[kind].message,
    };
}

struct guid workload_instance(uint32_t target)
{
    uint64_t halves[2] = {(target + 1ULL) * 0x9e3779b97f4a7c15U, ~(uint64_t)target};
    struct guid instance;
    memcpy(&instance, halves, sizeof instance);
    return instance;
}

struct ip_endpoint workload_hop(const struct workload *workload, uint32_t hop)
{
    return (struct ip_endpoint){workload->first_hop.address,
                                (uint16_t)(workload->first_hop.port + hop)};
}

/* Names differ only at the end, so that a forwarder has to read all of each. */
void workload_write_name(const struct workload *workload, uint32_t target, char *name)
{
    static const char prefixes[2][4] = {"svc.", WORKLOAD_WILDCARD_PREFIX};
    memset(name, 'x', workload->name_length);
    memcpy(name, prefixes[target >= workload_named_routes(workload)], sizeof prefixes[0]);
    char *digits = name + workload->name_length - NAME_DIGITS;
    for (int i = NAME_DIGITS - 1; i >= 0; i--, target >>= 4)
        digits[i] = "0123456789abcdef"[target & 15];
}

static const uint8_t *noise_for(const struct workload *workload, const struct stamp *stamp)
{
    uint64_t mixed = stamp->sequence * 61 + stamp->connection * 251ULL + stamp->target;
    return workload->noise + mixed % WORKLOAD_BODY_STARTS;
}

void workload_write_body(const struct workload *workload, const struct stamp *stamp, uint8_t *body)
{
    memcpy(body, stamp, sizeof *stamp);
    memcpy(body + sizeof *stamp, noise_for(workload, stamp), workload->body_length - sizeof *stamp);
}

bool workload_is_body(const struct workload *workload, const struct stamp *stamp,
                      const uint8_t *body)
{
    return memcmp(body + sizeof *stamp, noise_for(workload, stamp),
                  workload->body_length - sizeof *stamp) == 0;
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

static void print_endpoint(const struct workload *workload, FILE *out)
{
    fprintf(out,
            "  <endpoint address=\"%s\" allow=\"%s\" encryption=\"disabled\"/>\n"
            "  <database name=\"msdb\">\n",
            ip_endpoint_format(&workload->forwarder).text,
            ip_format(&workload->first_hop.address).text);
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
    fprintf(out, "  <passthrough_settings max_flows=\"%u\"/>\n", MAX(workload->flows, 1U << 17));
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

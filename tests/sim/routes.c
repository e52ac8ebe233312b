#include "routes.h"

#include "base/timestamp.h"
#include "route/router.h"

enum {
    MAX_VERSIONS = 256,
    NOWHERE = HOST_COUNT,
};

/* What reloads change. */
struct version {
    uint32_t moving_hop;
    uint32_t moving_server;
    bool bars_sender;
    bool lacks_listener;
    uint32_t probe_interval_ms;
    uint32_t drain_seconds;
};

const struct service services[SERVICE_COUNT] = {
    [SERVICE_FIXED] = {"Fixed", .is_settled = true},
    [SERVICE_NAMED] = {"Named", .is_settled = true},
    [SERVICE_BESIDE] = {"Beside", .is_settled = true},
    [SERVICE_LOCAL] = {"Local", .is_settled = true},
    [SERVICE_BALANCED] = {"Balanced", .is_settled = true},
    [SERVICE_SPARE] = {"Spare", .names_instance = true},
    [SERVICE_MOVING] = {"Moving", .may_lack_route = true},
    [SERVICE_EXPIRING] = {"Expiring", .names_instance = true},
    [SERVICE_MIRRORED] = {"Mirrored", .names_instance = true},
    [SERVICE_LEARNED] = {"Learned", .may_lack_route = true},
    [SERVICE_TRANSPORT] = {"tcp://" WIRE_SUBNET "23:4022/Transport"},
    [SERVICE_UNKNOWN] = {"Unknown", .may_lack_route = true},
};

const struct guid routes_sql_instance = {{SERVICE_COUNT}};

static struct version versions[MAX_VERSIONS];
static uint32_t current;
static int64_t expiry;
static uint32_t forward_size_mb;

static struct version choose_version(bool is_whole)
{
    struct version version = {0};
    version.moving_hop = SIM_PICK(HOST_HOP_A, HOST_HOP_B, is_whole ? HOST_HOP_A : NOWHERE);
    version.moving_server = HOST_SERVER_1 + sim_below(2);
    version.bars_sender = !is_whole && sim_one_in(4);
    version.lacks_listener = !is_whole && sim_one_in(4);
    version.probe_interval_ms = SIM_PICK(50, 250, 250, 1000);
    version.drain_seconds = SIM_PICK(0, 1, 30);
    return version;
}

void routes_begin(void)
{
    current = 0;
    versions[0] = choose_version(true);
    expiry = sim_date(sim_next_of(2)) + 1;
    forward_size_mb = SIM_PICK(1, 1, 8);
}

void routes_change(bool is_last)
{
    SIM_REQUIRE(++current < MAX_VERSIONS, "too many reloads");
    versions[current] = choose_version(is_last);
}

void routes_move(enum host_id hop)
{
    routes_change(true);
    versions[current].moving_hop = hop;
}

uint32_t routes_version(void)
{
    return current;
}

struct guid routes_instance(enum service_id service, enum host_id host)
{
    bool has_one =
        services[service].names_instance || service == SERVICE_LOCAL || service == SERVICE_BALANCED;
    return (struct guid){
        {(uint8_t)(has_one * service), (uint8_t)(service == SERVICE_BALANCED ? host : 0)}};
}

struct frame_role *routes_role_query(union frame_role_room *room, enum service_id service)
{
    struct guid instance = routes_instance(service, HOST_COUNT);
    const char *name = services[service].name;
    return frame_make_role_query(room, &instance, name, (uint16_t)strlen(name));
}

/* Leaves the element open. */
static void begin_route(FILE *file, const char *service, struct guid instance, uint32_t host)
{
    fprintf(file, "<route name='%s%u' remote_service_name='%s' address='tcp://" WIRE_SUBNET "%u'",
            service, host, service, WIRE_FIRST_HOST + host);
    if (!guid_is_none(&instance))
        fprintf(file, " broker_instance='%s'", guid_format(&instance).text);
}

static void print_route(FILE *file, enum service_id service, uint32_t host, const char *more)
{
    begin_route(file, services[service].name, routes_instance(service, host), host);
    fprintf(file, " %s/>\n", more);
}

static void print_plain_route(FILE *file, const char *service, uint32_t host)
{
    begin_route(file, service, (struct guid){{0}}, host);
    fputs("/>\n", file);
}

static void print_mirrored_route(FILE *file, const char *service, struct guid instance,
                                 uint32_t first)
{
    begin_route(file, service, instance, first);
    fprintf(file, " mirror_address='tcp://" WIRE_SUBNET "%u'/>\n", WIRE_FIRST_HOST + first + 1);
}

static void print_table(FILE *file)
{
    char lifetime[64];
    snprintf(lifetime, sizeof lifetime, "lifetime='%s'", timestamp_format(expiry).text);
    print_route(file, SERVICE_FIXED, HOST_HOP_A, "");
    print_route(file, SERVICE_BESIDE, HOST_PARTNER_1, "");
    for (uint32_t host = HOST_HOP_A; host <= HOST_HOP_B; host++) {
        print_route(file, SERVICE_BALANCED, host, "");
        print_route(file, SERVICE_SPARE, host, "");
    }
    if (versions[current].moving_hop != NOWHERE)
        print_route(file, SERVICE_MOVING, versions[current].moving_hop, "");
    print_route(file, SERVICE_EXPIRING, HOST_HOP_A, lifetime);
    print_plain_route(file, services[SERVICE_EXPIRING].name, HOST_HOP_B);
    print_mirrored_route(file, services[SERVICE_MIRRORED].name,
                         routes_instance(SERVICE_MIRRORED, HOST_COUNT), HOST_PARTNER_1);
    print_plain_route(file, ROUTE_CONFIGURATION_SERVICE, HOST_ADVISER);
    fputs("<route name='Named' remote_service_name='Named' address='tcp://" ROUTES_HOST_NAME "'/>\n"
          "<route name='Local' remote_service_name='Local' address='LOCAL'/>\n"
          "<route name='Transport' address='TRANSPORT'/>\n",
          file);
}

static void print_listener(FILE *file, enum listener_id listener, const char *service)
{
    fprintf(file,
            "<passthrough address='" WIRE_SUBNET "%d:4022' allow='" WIRE_SUBNET "0/24' "
            "service='%s'/>\n",
            ROUTES_FIRST_LISTENER + listener, service);
}

static void print_network(FILE *file, const struct version *version)
{
    bool is_tight = sim.has_tight_limits;
    fprintf(file,
            "<port device='" WIRE_DEVICE "' address='" WIRE_SUBNET "%d/24'/>\n"
            "<endpoint address='" WIRE_SUBNET "%d:4022' encryption='disabled' allow='%s'\n"
            " transport_allow='" WIRE_SUBNET "0/24' learned_allow='" WIRE_SUBNET "0/24'\n"
            " message_forward_size='%u' max_connections='%u' max_hops='%d'/>\n"
            "<passthrough_settings max_flows='%u' max_hops='16' drain_seconds='%u' %s/>\n",
            ROUTES_ENDPOINT, ROUTES_ENDPOINT,
            version->bars_sender ? WIRE_SUBNET "20 " WIRE_SUBNET "22" : WIRE_SUBNET "0/24",
            forward_size_mb, sim.worker_count * (is_tight ? 4 : 256), is_tight ? 3 : 16,
            sim.worker_count * (is_tight ? 3 : 256), version->drain_seconds,
            is_tight ? "idle_seconds='20' hold_seconds='2' rest_seconds='1'" : "");
    print_listener(file, LISTENER_FIXED, "Tunnel");
    if (!version->lacks_listener)
        print_listener(file, LISTENER_MOVING, "MovingTunnel");
    print_listener(file, LISTENER_MIRRORED, "MirroredTunnel");
    for (int host = HOST_SERVER_1; host <= HOST_SERVER_2; host++)
        fprintf(file,
                "<sql_server address='tcp://" WIRE_SUBNET "%d' tds='unused.test:1433' user='shunt' "
                "password_file='unused'/>\n",
                WIRE_FIRST_HOST + host);
}

void routes_print(FILE *file)
{
    const struct version *version = &versions[current];
    struct guid local = routes_instance(SERVICE_LOCAL, HOST_DATABASE);
    fprintf(file, "<shunt version='1' probe_interval='%u'>\n", version->probe_interval_ms);
    print_network(file, version);
    fputs("<database name='msdb'>\n", file);
    print_table(file);
    print_plain_route(file, "Tunnel", HOST_SERVER_1);
    print_plain_route(file, "MovingTunnel", version->moving_server);
    print_mirrored_route(file, "MirroredTunnel", routes_sql_instance, HOST_SERVER_1);
    fprintf(file,
            "</database>\n<database name='" ROUTES_DATABASE "' broker_instance='%s' "
            "address='tcp://" WIRE_SUBNET "22' allow='" WIRE_SUBNET "22'>\n"
            "<service name='Local'/>\n",
            guid_format(&local).text);
    print_table(file);
    fputs("</database>\n</shunt>\n", file);
}

bool routes_lead(enum service_id service, enum host_id host, uint32_t version, uint64_t sent_at)
{
    switch (service) {
    case SERVICE_FIXED:
    case SERVICE_TRANSPORT:
        return host == HOST_HOP_A;
    case SERVICE_NAMED:
    case SERVICE_LEARNED:
        return host == HOST_HOP_B;
    case SERVICE_BESIDE:
        return host == HOST_PARTNER_1;
    case SERVICE_LOCAL:
        return host == HOST_DATABASE;
    case SERVICE_BALANCED:
    case SERVICE_SPARE:
        return host == HOST_HOP_A || host == HOST_HOP_B;
    case SERVICE_MOVING:
        while (version <= current && versions[version].moving_hop != host)
            version++;
        return version <= current;
    case SERVICE_EXPIRING:
        return host == HOST_HOP_A ? sim_date(sent_at) < expiry
                                  : host == HOST_HOP_B && sim_date(sim.now) >= expiry;
    case SERVICE_MIRRORED:
        return host == HOST_PARTNER_1 || host == HOST_PARTNER_2;
    default:
        return false;
    }
}

bool routes_join(enum listener_id listener, enum host_id host, uint32_t version)
{
    if (listener == LISTENER_FIXED)
        return host == HOST_SERVER_1;
    if (listener == LISTENER_MIRRORED)
        return host == HOST_SERVER_1 || host == HOST_SERVER_2;
    while (version <= current &&
           (versions[version].moving_server != host || versions[version].lacks_listener))
        version++;
    return version <= current;
}

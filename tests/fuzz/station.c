#include "station.h"

#include <rte_eal.h>
#include <rte_eth_ring.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include "worker/clock.h"

enum {
    RING_SIZE = 1024,
};

static const char configuration[] =
    "<shunt version='1'>"
    "<port device='net_ring_a' address='10.1.0.1/24 fd00::1/64' gateway='10.1.0.254'/>"
    "<port device='net_ring_a' vlan='7' address='10.7.0.1/24'/>"
    "<endpoint address='10.1.0.1' allow='10.1.0.0/24' encryption='disabled' max_connections='8'"
    " max_hops='4' message_forward_size='1' transport_allow='10.1.0.0/24'/>"
    "<passthrough address='10.1.0.2' allow='10.1.0.0/24' service='P'/>"
    "<passthrough address='[fd00::2]' allow='fd00::/64' service='6'/>"
    "<passthrough_settings max_flows='4' max_hops='4' idle_seconds='60'/>"
    "<database name='msdb'><route name='l' address='LOCAL'/><route name='t' address='TRANSPORT'/>"
    "<route name='s' remote_service_name='S' address='tcp://10.1.0.30'/>"
    "<route name='6' remote_service_name='6' address='tcp://[fd00::30]'/>"
    "<route name='p' remote_service_name='P' address='tcp://10.7.0.31'/></database>"
    "<database name='App' broker_instance='aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa'"
    " address='tcp://10.1.0.21' allow='10.1.0.21'><service name='A'/>"
    "<route name='s' remote_service_name='S' address='tcp://10.1.0.30'/></database></shunt>";

struct station station = {.now_ms = 1000000};

/* Linked in place of lib/worker/clock.c. */
uint64_t clock_cycles(void)
{
    return station.now_ms * (rte_get_timer_hz() / MS_PER_S);
}

static void discard_line(struct log_sink *sink UNUSED, const struct log_line *line UNUSED)
{
}

static struct config *load_config(struct error *error)
{
    char path[32];
    int file = memfd_create("config", 0);
    dprintf(file, "%s", configuration);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    struct config *config = config_load(path, error);
    close(file);
    return config;
}

void station_open(void)
{
    static struct log_sink sink = {discard_line};
    log_redirect(&sink);

    /* EAL pins this thread, which would share that core with whatever else is there. */
    cpu_set_t allowed;
    char cores[32];
    snprintf(cores, sizeof cores, "--lcores=0@%d", sched_getcpu());
    char *words[] = {"fuzz",  cores,         "--no-pci",       "--no-huge",
                     "-m512", "--no-shconf", "--no-telemetry", "--log-level=*:error"};
    REQUIRE(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    REQUIRE(rte_eal_init(ARRAY_SIZE(words), words) >= 0);
    REQUIRE(sched_setaffinity(0, sizeof allowed, &allowed) == 0);

    station.incoming = rte_ring_create("in", RING_SIZE, SOCKET_ID_ANY, 0);
    station.outgoing = rte_ring_create("out", RING_SIZE, SOCKET_ID_ANY, 0);
    rte_eth_from_rings("a", &station.incoming, 1, &station.outgoing, 1, rte_socket_id());
    struct error error;
    if (!(station.config = load_config(&error)) ||
        !(station.forwarder = forwarder_create(station.config, &(unsigned){0}, 1, &error))) {
        fprintf(stderr, "%s\n", error.text);
        abort();
    }
}

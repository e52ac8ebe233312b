#include "net/packet.h"

enum {
    /* As in RFC 5227, but sooner, and for longer than a switch takes to start forwarding. */
    ANNOUNCEMENTS = 5,
    ANNOUNCEMENT_INTERVAL_MS = 1000,
    /* Within the second that a querier allows, while a flood of queries costs little. */
    REPORT_DELAY_MS = 500,
};

/* The port that has this address itself, or NET_ANY_PORT. */
static uint16_t port_with(const struct net *net, const struct ip_address *address)
{
    for (uint16_t port = 0; port < net->host->port_count && !ip_is_none(address); port++)
        if (ip_equal(address, interface_source(&net->host->ports[port].ip, address)))
            return port;
    return NET_ANY_PORT;
}

/*
 * Of several ports on one subnet only one answers for an address, so that peers see one MAC
 * address. Another stands in while it has no link. NET_ANY_PORT if the address is on no subnet.
 */
static uint16_t answering_port(const struct net *net, const struct ip_address *address)
{
    uint16_t best = port_with(net, address);
    for (uint16_t port = 0; port < net->host->port_count; port++)
        if (interface_subnet_holds(&net->host->ports[port].ip, address) &&
            (best == NET_ANY_PORT || (net->ports[best].is_down && !net->ports[port].is_down)))
            best = port;
    return best;
}

static void for_each_address(struct net *net, void (*tell)(struct net *net, uint16_t port,
                                                           const struct ip_address *own))
{
    for (uint16_t port = 0; port < net->host->port_count; port++) {
        for (int family = 0; family < IP_FAMILIES; family++) {
            const struct ip_address *own = &net->host->ports[port].ip.subnets[family].address;
            if (!ip_is_none(own))
                tell(net, answering_port(net, own), own);
        }
    }
    for (size_t i = 0; i < net->listener_count + net->retired_count; i++) {
        const struct ip_address *own =
            i < net->listener_count ? &net->listeners[i] : &net->retired[i - net->listener_count];
        uint16_t port = answering_port(net, own);
        if (port != NET_ANY_PORT && port_with(net, own) == NET_ANY_PORT)
            tell(net, port, own);
    }
}

static void announce_one(struct net *net, uint16_t port, const struct ip_address *own)
{
    if (ip_is_v4(own))
        arp_request(net, port, own, own);
    else
        discovery_announce(net, port, own);
}

static void announce(struct timer *timer)
{
    struct net *net = CONTAINER_OF(timer, struct net, announcement);
    for_each_address(net, announce_one);
    if (--net->announcements_left > 0)
        timer_set(net->timers, timer, net->timers->now + ANNOUNCEMENT_INTERVAL_MS);
}

static void begin_announcing(struct net *net)
{
    if (net->worker != 0)
        return;
    net->announcements_left = ANNOUNCEMENTS;
    timer_set(net->timers, &net->announcement, net->timers->now);
}

static void report_one(struct net *net, uint16_t port, const struct ip_address *own)
{
    if (!ip_is_v4(own))
        discovery_report(net, port, own);
}

static void report_groups(struct timer *timer)
{
    for_each_address(CONTAINER_OF(timer, struct net, group_report), report_one);
}

void net_report_groups_soon(struct net *net)
{
    timer_set_by(net->timers, &net->group_report, net->timers->now + REPORT_DELAY_MS);
}

void net_init(struct net *net, struct arena *arena, const struct net_settings *settings)
{
    *net = (struct net){.host = settings->host,
                        .worker = settings->worker,
                        .timers = settings->timers,
                        .counters = settings->counters,
                        .handler = settings->handler,
                        .announcement.expire = announce,
                        .group_report.expire = report_groups};
    flow_table_init(&net->flows, arena, settings->max_flows, &settings->secret);
    neighbour_table_init(&net->neighbours, arena, &settings->secret);
    for (unsigned port = 0; port < net->host->port_count; port++) {
        net->ports[port].shared = &net->host->ports[port];
        net->ports[port].first_queue = (uint16_t)host_first_queue(net->host, port, net->worker);
    }
}

void net_finish(struct net *net)
{
    neighbour_forget_all(net);
    for (unsigned port = 0; port < net->host->port_count; port++) {
        rte_pktmbuf_free_bulk(net->ports[port].unsent, net->ports[port].unsent_count);
        rte_pktmbuf_free_bulk(net->ports[port].spares, net->ports[port].spare_count);
    }
}

void net_set_listeners(struct net *net, const struct ip_address *listeners, size_t count)
{
    net->listeners = listeners;
    net->listener_count = count;
    begin_announcing(net);
}

void net_set_links(struct net *net, const bool is_down[HOST_MAX_PORTS])
{
    for (unsigned port = 0; port < net->host->port_count; port++)
        net->ports[port].is_down = is_down[port];
    neighbour_unsettle_paths(net);
    begin_announcing(net);
}

static bool is_listener(const struct net *net, const struct ip_address *address)
{
    for (size_t i = 0; i < net->listener_count; i++)
        if (ip_equal(address, &net->listeners[i]))
            return true;
    for (size_t i = 0; i < net->retired_count; i++)
        if (ip_equal(address, &net->retired[i]))
            return true;
    return false;
}

bool net_is_own_address(const struct net *net, const struct ip_address *address)
{
    return port_with(net, address) != NET_ANY_PORT || is_listener(net, address);
}

bool net_answers_for(const struct net *net, uint16_t port, const struct ip_address *address)
{
    return answering_port(net, address) == port && net_is_own_address(net, address);
}

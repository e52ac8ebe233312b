#include "net/packet.h"

enum {
    /* As in RFC 5227, but sooner, and for longer than a link takes to come up. */
    ANNOUNCEMENTS = 5,
    ANNOUNCEMENT_INTERVAL_MS = 1000,
};

static void announce(struct timer *timer)
{
    struct net *net = CONTAINER_OF(timer, struct net, announcement);
    for (uint16_t port = 0; port < net->host->port_count; port++) {
        const struct ip_prefix *own = &net->host->ports[port].address;
        arp_request(net, port, &own->address, &own->address);
        for (size_t i = 0; i < net->listener_count; i++) {
            const struct ip_address *listener = &net->listeners[i];
            if (net_answers_arp_for(net, port, listener) && !ip_equal(listener, &own->address))
                arp_request(net, port, listener, listener);
        }
    }
    if (--net->announcements_left > 0)
        timer_set(net->timers, timer, net->timers->now + ANNOUNCEMENT_INTERVAL_MS);
}

void net_init(struct net *net, struct arena *arena, const struct net_settings *settings)
{
    *net = (struct net){.host = settings->host,
                        .worker = settings->worker,
                        .timers = settings->timers,
                        .counters = settings->counters,
                        .handler = settings->handler,
                        .announcement.expire = announce};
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
    if (net->worker == 0) {
        net->announcements_left = ANNOUNCEMENTS;
        timer_set(net->timers, &net->announcement, net->timers->now);
    }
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

static bool is_port_address(const struct net *net, const struct ip_address *address)
{
    for (unsigned port = 0; port < net->host->port_count; port++)
        if (ip_equal(address, &net->host->ports[port].address.address))
            return true;
    return false;
}

bool net_is_own_address(const struct net *net, const struct ip_address *address)
{
    return is_port_address(net, address) || is_listener(net, address);
}

bool net_answers_arp_for(const struct net *net, uint16_t port, const struct ip_address *address)
{
    const struct port *ports = net->host->ports;
    if (is_port_address(net, address))
        return ip_equal(address, &ports[port].address.address);
    /* Of several ports on one subnet only the first answers, so that peers see one MAC address. */
    uint16_t first = 0;
    while (first <= port && !ip_prefix_contains(&ports[first].address, address))
        first++;
    return first == port && is_listener(net, address);
}

/* Reads <port> and <static_route>, and checks that ports and other addresses fit together. */
#include <ctype.h>
#include <strings.h>

#include "config/loader.h"

enum {
    V4_PREFIX_BASE = 96, /* what struct ip_prefix adds to the length of an IPv4 prefix */
    MIN_MTU = 576,
    MIN_IPV6_MTU = 1280,
    MAX_MTU = 9216,
    MAX_VLAN = 4094,
};

const char *loader_host_fault(const struct ip_address *address)
{
    if (!ip_is_remote_unicast(address))
        return "it must be one host's address, not a wildcard, loopback or multicast one";
    return ip_is_link_local(address) ? "only a gateway can have a link-local address" : NULL;
}

/* Why no host on the port's subnet could have this address, or NULL. */
static const char *subnet_fault(const struct interface *ip, const struct ip_address *address)
{
    if (!ip_is_v4(address) || !interface_subnet_holds(ip, address))
        return NULL;
    uint32_t host_mask =
        (uint32_t)((uint64_t)UINT32_MAX >> (ip->subnets[IP_V4].length - V4_PREFIX_BASE));
    uint32_t host = ntohl(ip_to_v4(address)) & host_mask;
    /* A /31 or /32 has neither (RFC 3021). */
    if (host_mask > 1 && (host == 0 || host == host_mask))
        return "it is the network or broadcast address of the port's subnet";
    return NULL;
}

static const char *add_subnet(void *owner, const char *text)
{
    struct interface *ip = owner;
    struct ip_prefix subnet;
    if (!ip_prefix_parse(text, &subnet) || !strchr(text, '/'))
        return "expected an IP address and its subnet's length, like 192.0.2.10/24";
    if (ip_is_v4(&subnet.address) && subnet.length <= V4_PREFIX_BASE)
        return "the subnet's length must be from 1 to 32";
    if (subnet.length == 0)
        return "the subnet's length must be from 1 to 128";
    if (!ip_is_none(interface_source(ip, &subnet.address)))
        return "a port has at most one IPv4 and one IPv6 address";
    ip->subnets[ip_family(&subnet.address)] = subnet;
    return loader_host_fault(&subnet.address) ?: subnet_fault(ip, &subnet.address);
}

static const char *read_router(const struct interface *ip, const char *text, struct ip_address *via)
{
    if (!ip_parse(text, via))
        return "expected an IP address";
    if (!interface_is_beside(ip, via))
        return "it is not on the port's subnet";
    return ip_is_link_local(via) ? NULL : loader_host_fault(via) ?: subnet_fault(ip, via);
}

static const char *add_route(struct interface *ip, const struct ip_route *route)
{
    for (const struct ip_route *other = ip->routes; other < ip->routes + ip->route_count; other++)
        if (other->to.length == route->to.length &&
            ip_prefix_contains(&other->to, &route->to.address))
            return "the port already has a gateway for those addresses";
    if (ip->route_count == INTERFACE_MAX_ROUTES)
        return "the port has more than 64 static routes and gateways";
    ip->routes[ip->route_count++] = *route;
    return NULL;
}

static const char *add_gateway(void *ip, const char *text)
{
    struct ip_route route = {0};
    const char *fault = read_router(ip, text, &route.via);
    if (ip_is_v4(&route.via))
        route.to = (struct ip_prefix){ip_from_v4(0), V4_PREFIX_BASE};
    return fault ?: add_route(ip, &route);
}

static bool is_device_name(const char *text)
{
    for (; *text; text++)
        if (!isalnum((unsigned char)*text) && !strchr("_-.:", *text))
            return false;
    return true;
}

bool loader_read_port(void *owner, const struct xml_tag *tag, struct error *error)
{
    struct loader *loader = owner;
    struct config *config = loader->config;
    if (config->port_count == CONFIG_MAX_PORTS)
        return error_set(error, "there are more than %d ports", CONFIG_MAX_PORTS);
    struct config_port *port = &config->ports[config->port_count++];
    port->mtu = 1500;

    if (!is_device_name(xml_value(tag, "device")))
        return loader_refuse(tag, "device",
                             "expected a PCI address or a vdev's name; a vdev's arguments go to "
                             "shuntd's --vdev option",
                             error);
    if (!loader_words(tag, "address", add_subnet, &port->ip, error) ||
        !loader_words(tag, "gateway", add_gateway, &port->ip, error))
        return false;
    bool has_ipv6 = !ip_is_none(&port->ip.subnets[IP_V6].address);
    return loader_string(loader, tag, "device", &port->device, error) &&
           loader_number(tag, "mtu", has_ipv6 ? MIN_IPV6_MTU : MIN_MTU, MAX_MTU, &port->mtu,
                         error) &&
           loader_number(tag, "vlan", 1, MAX_VLAN, &port->vlan, error) &&
           loader_place(loader, tag, &port->place, error);
}

bool loader_read_static_route(void *owner, const struct xml_tag *tag, struct error *error)
{
    struct config *config = ((struct loader *)owner)->config;
    struct interface *ip = &config->ports[config->port_count - 1].ip;
    struct ip_route route;
    if (!ip_prefix_parse(xml_value(tag, "to"), &route.to))
        return loader_refuse(tag, "to", "expected an IP address or a subnet like 192.0.2.0/24",
                             error);
    const char *fault = read_router(ip, xml_value(tag, "gateway"), &route.via);
    if (!fault && ip_family(&route.via) != ip_family(&route.to.address))
        fault = "it is not in the same IP family as `to`";
    if (fault)
        return loader_refuse(tag, "gateway", fault, error);
    fault = add_route(ip, &route);
    return !fault || loader_refuse(tag, "to", fault, error);
}

static bool is_gateway(const struct interface *ip, const struct ip_address *address)
{
    for (unsigned i = 0; i < ip->route_count; i++)
        if (ip_equal(address, &ip->routes[i].via))
            return true;
    return false;
}

/* `other` may be the port itself. */
static bool check_port_against(const struct config_port *port, const struct config_port *other,
                               struct error *error)
{
    if (other < port && strcasecmp(port->device, other->device) == 0 && port->vlan == other->vlan)
        return error_set(error, "%s: device %s is used twice, first at %s; %s", port->place,
                         port->device, other->place,
                         "ports that share one need different values of vlan");
    for (int family = 0; family < IP_FAMILIES; family++) {
        const struct ip_address *theirs = &other->ip.subnets[family].address;
        if (other < port && !ip_is_none(theirs) &&
            ip_equal(&port->ip.subnets[family].address, theirs))
            return error_set(error, "%s: address %s is used twice, first at %s", port->place,
                             ip_format(theirs).text, other->place);
        if (is_gateway(&port->ip, theirs))
            return error_set(error, "%s: gateway %s is Shunt's own address on device %s",
                             port->place, ip_format(theirs).text, other->device);
    }
    return true;
}

bool config_has_family(const struct config *config, enum ip_family family)
{
    for (size_t i = 0; i < config->port_count; i++)
        if (!ip_is_none(&config->ports[i].ip.subnets[family].address))
            return true;
    return false;
}

/* A listener on no port's subnet is in order: the network may route its address to a port. */
bool loader_check_address(const struct config *config, const struct ip_address *address,
                          const char *place, struct error *error)
{
    if (config->port_count > 0 && !config_has_family(config, ip_family(address)))
        return error_set(error, "%s: address %s: no <port> has an %s address", place,
                         ip_format(address).text, ip_family_name(address));
    for (size_t i = 0; i < config->port_count; i++) {
        const struct config_port *port = &config->ports[i];
        const char *fault = is_gateway(&port->ip, address) ? "it is a port's gateway"
                                                           : subnet_fault(&port->ip, address);
        if (fault)
            return error_set(error, "%s: address %s: %s (%s)", place, ip_format(address).text,
                             fault, port->place);
    }
    return true;
}

bool loader_check_ports(const struct config *config, struct error *error)
{
    const struct config_port *end = config->ports + config->port_count;
    for (const struct config_port *port = config->ports; port < end; port++) {
        for (const struct config_port *other = config->ports; other < end; other++)
            if (!check_port_against(port, other, error))
                return false;
    }
    return true;
}

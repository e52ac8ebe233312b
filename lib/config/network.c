/* Reads <port> and <endpoint>, and checks that they fit together. */
#include <ctype.h>
#include <strings.h>

#include "config/loader.h"
#include "route/address.h"

enum {
    V4_PREFIX_BASE = 96, /* what struct ip_prefix adds to the length of an IPv4 prefix */
    MIN_MTU = 576,
    MAX_MTU = 9000,
};

const char *loader_host_fault(const struct ip_address *address)
{
    if (!ip_is_v4(address))
        return "this version does not support IPv6 on a port or listener";
    if (!ip_is_remote_unicast(address))
        return "it must be one host's address, not a wildcard, loopback or multicast one";
    return NULL;
}

/* Why no host on this subnet could have this address, or NULL. */
static const char *subnet_fault(const struct ip_prefix *subnet, const struct ip_address *address)
{
    uint32_t host_mask = (uint32_t)((uint64_t)UINT32_MAX >> (subnet->length - V4_PREFIX_BASE));
    uint32_t host = ntohl(ip_to_v4(address)) & host_mask;
    /* A /31 or /32 has neither (RFC 3021). */
    if (host_mask > 1 && (host == 0 || host == host_mask))
        return "it is the network or broadcast address of the port's subnet";
    return NULL;
}

static const char *read_port_address(const char *text, struct ip_prefix *subnet)
{
    if (!ip_prefix_parse(text, subnet) || !strchr(text, '/'))
        return "expected an IP address and its subnet's length, like 192.0.2.10/24";
    if (ip_is_v4(&subnet->address) && subnet->length <= V4_PREFIX_BASE)
        return "the subnet's length must be from 1 to 32";
    return loader_host_fault(&subnet->address) ?: subnet_fault(subnet, &subnet->address);
}

static const char *read_gateway(const char *text, struct config_port *port)
{
    if (!ip_parse(text, &port->gateway))
        return "expected an IP address";
    if (!ip_prefix_contains(&port->address, &port->gateway))
        return "it is not on the port's subnet";
    return loader_host_fault(&port->gateway) ?: subnet_fault(&port->address, &port->gateway);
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
    const char *fault = read_port_address(xml_value(tag, "address"), &port->address);
    if (fault)
        return loader_refuse(tag, "address", fault, error);
    if (xml_value(tag, "gateway") && (fault = read_gateway(xml_value(tag, "gateway"), port)))
        return loader_refuse(tag, "gateway", fault, error);
    return loader_string(loader, tag, "device", &port->device, error) &&
           loader_number(tag, "mtu", MIN_MTU, MAX_MTU, &port->mtu, error) &&
           loader_place(loader, tag, &port->place, error);
}

const char *config_read_listener_address(const char *text, struct ip_endpoint *endpoint)
{
    struct route_parsed_address parsed;
    const char *fault = route_address_read_host(text, strlen(text), ROUTE_DEFAULT_PORT, &parsed);
    if (strchr(text, '/') || (!fault && ip_is_none(&parsed.address.endpoint.address)))
        return "expected an IP address and a port, like 192.0.2.10:4022";
    if (fault)
        return fault;
    *endpoint = parsed.address.endpoint;
    return loader_host_fault(&endpoint->address);
}

static bool read_encryption(struct loader *loader, const struct xml_tag *tag, struct error *error)
{
    struct tls_files *files = &loader->config->endpoint.tls_files;
    bool is_required = true;
    if (!loader_switch(tag, "encryption", "required", "disabled", &is_required, error) ||
        !loader_path(loader, tag, "certificate", &files->certificate, error) ||
        !loader_path(loader, tag, "key", &files->key, error) ||
        !loader_path(loader, tag, "ca", &files->ca, error))
        return false;
    if (is_required && !(files->certificate && files->key && files->ca))
        return error_set(error,
                         "encryption is required, so <endpoint> needs certificate, key and ca; "
                         "to run in clear text, set encryption=\"disabled\"");
    if (!is_required && (files->certificate || files->key || files->ca))
        return error_set(error,
                         "certificate, key and ca cannot stand beside encryption=\"disabled\"");
    return true;
}

static bool read_limits(const struct xml_tag *tag, struct config_endpoint *endpoint,
                        struct error *error)
{
    endpoint->message_forward_size_mb = 256;
    endpoint->max_connections = 131072;
    endpoint->max_hops = 4096;
    return loader_number(tag, "message_forward_size", 1, 1 << 20,
                         &endpoint->message_forward_size_mb, error) &&
           loader_number(tag, "max_connections", 1, 1 << 24, &endpoint->max_connections, error) &&
           loader_number(tag, "max_hops", 1, 1 << 20, &endpoint->max_hops, error) &&
           loader_number(tag, "drain_seconds", 0, 3600, &endpoint->drain_seconds, error);
}

bool loader_read_endpoint(void *owner, const struct xml_tag *tag, struct error *error)
{
    struct loader *loader = owner;
    struct config_endpoint *endpoint = &loader->config->endpoint;
    struct route_policy *policy = &loader->policy;
    if (loader->config->has_endpoint)
        return error_set(error, "there can be only one <endpoint>; the first is at %s",
                         endpoint->place);
    loader->config->has_endpoint = true;

    const char *fault = config_read_listener_address(xml_value(tag, "address"), &endpoint->address);
    if (fault)
        return loader_refuse(tag, "address", fault, error);
    policy->own_endpoint = endpoint->address;
    return loader_prefixes(loader, tag, "allow", &endpoint->allow, error) &&
           loader_prefixes(loader, tag, "transport_allow", &policy->transport_allow, error) &&
           loader_prefixes(loader, tag, "learned_allow", &endpoint->learned_allow, error) &&
           loader_switch(tag, "message_forwarding", "enabled", "disabled", &policy->is_forwarding,
                         error) &&
           read_limits(tag, endpoint, error) && read_encryption(loader, tag, error) &&
           loader_place(loader, tag, &endpoint->place, error);
}

/* `other` may be the port itself. */
static bool check_port_against(const struct config_port *port, const struct config_port *other,
                               struct error *error)
{
    if (other < port && strcasecmp(port->device, other->device) == 0)
        return error_set(error, "%s: device %s is used twice, first at %s", port->place,
                         port->device, other->place);
    if (other < port && ip_equal(&port->address.address, &other->address.address))
        return error_set(error, "%s: address %s is used twice, first at %s", port->place,
                         ip_format(&port->address.address).text, other->place);
    if (ip_equal(&port->gateway, &other->address.address))
        return error_set(error, "%s: gateway %s is Shunt's own address on device %s", port->place,
                         ip_format(&port->gateway).text, other->device);
    return true;
}

/* A listener on no port's subnet is in order: the network may route its address to a port. */
bool loader_check_address(const struct config *config, const struct ip_address *address,
                          const char *place, struct error *error)
{
    for (size_t i = 0; i < config->port_count; i++) {
        const struct config_port *port = &config->ports[i];
        const char *fault = NULL;
        if (ip_equal(address, &port->gateway))
            fault = "it is a port's gateway";
        else if (ip_prefix_contains(&port->address, address))
            fault = subnet_fault(&port->address, address);
        if (fault)
            return error_set(error, "%s: address %s: %s (%s)", place, ip_format(address).text,
                             fault, port->place);
    }
    return true;
}

bool loader_check_network(const struct config *config, struct error *error)
{
    const struct config_port *end = config->ports + config->port_count;
    for (const struct config_port *port = config->ports; port < end; port++) {
        for (const struct config_port *other = config->ports; other < end; other++)
            if (!check_port_against(port, other, error))
                return false;
    }
    return true;
}

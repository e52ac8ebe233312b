/* Reads <endpoint>. */
#include "config/loader.h"
#include "route/address.h"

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

static const char *add_address(void *endpoints, const char *text)
{
    struct ip_endpoint address;
    const char *fault = config_read_listener_address(text, &address);
    if (fault)
        return fault;
    struct ip_endpoint *slot = &((struct ip_endpoints *)endpoints)->of[ip_family(&address.address)];
    if (!ip_is_none(&slot->address))
        return "the endpoint has at most one IPv4 and one IPv6 address";
    *slot = address;
    return NULL;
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
    endpoint->handshake_seconds = 10;
    endpoint->tls_memory_mb = 4096;
    return loader_number(tag, "message_forward_size", 1, 1 << 20,
                         &endpoint->message_forward_size_mb, error) &&
           loader_number(tag, "max_connections", 1, 1 << 24, &endpoint->max_connections, error) &&
           loader_number(tag, "max_hops", 1, 1 << 20, &endpoint->max_hops, error) &&
           loader_number(tag, "handshake_seconds", 1, 3600, &endpoint->handshake_seconds, error) &&
           loader_number(tag, "tls_memory", 1, 1 << 20, &endpoint->tls_memory_mb, error) &&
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

    if (!loader_words(tag, "address", add_address, &endpoint->address, error))
        return false;
    policy->own_endpoint = endpoint->address;
    return loader_prefixes(loader, tag, "allow", &endpoint->allow, error) &&
           loader_prefixes(loader, tag, "transport_allow", &policy->transport_allow, error) &&
           loader_prefixes(loader, tag, "learned_allow", &endpoint->learned_allow, error) &&
           loader_switch(tag, "message_forwarding", "enabled", "disabled", &policy->is_forwarding,
                         error) &&
           read_limits(tag, endpoint, error) && read_encryption(loader, tag, error) &&
           loader_place(loader, tag, &endpoint->place, error);
}

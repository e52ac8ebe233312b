/* Reads <passthrough> and <passthrough_settings>, and checks that each listener leads somewhere. */
#include <stdlib.h>
#include <time.h>

#include "base/text.h"
#include "config/loader.h"

enum {
    ADDRESS_BITS = 128,
    MAX_SOURCE_BITS = 8,
    MAX_SOURCES = 1 << MAX_SOURCE_BITS,
    A_DAY = 86400,
};

const struct config_passthrough loader_passthrough_defaults = {
    .max_flows = 131072,
    .max_hops = 1024,
    .hold_seconds = 20,   /* Windows gives up on a connect after 21 */
    .idle_seconds = 7440, /* RFC 5382 */
    .rest_seconds = 120,  /* as long as Windows stays in TIME-WAIT */
    .drain_seconds = 30,
};

bool loader_read_passthrough_settings(void *owner, const struct xml_tag *tag, struct error *error)
{
    struct loader *loader = owner;
    struct config_passthrough *settings = &loader->config->passthrough;
    if (settings->place)
        return error_set(error, "there can be only one <passthrough_settings>; the first is at %s",
                         settings->place);
    loader->config->has_passthrough = true;
    return loader_number(tag, "max_flows", 1, 1 << 26, &settings->max_flows, error) &&
           loader_number(tag, "max_hops", 1, 1 << 20, &settings->max_hops, error) &&
           loader_number(tag, "hold_seconds", 1, 3600, &settings->hold_seconds, error) &&
           loader_number(tag, "idle_seconds", 1, 30 * A_DAY, &settings->idle_seconds, error) &&
           loader_number(tag, "rest_seconds", 0, 3600, &settings->rest_seconds, error) &&
           loader_number(tag, "drain_seconds", 0, 3600, &settings->drain_seconds, error) &&
           loader_place(loader, tag, &settings->place, error);
}

static bool add_address(struct config *config, struct ip_address **addresses, size_t *count,
                        const struct ip_address *address, struct error *error)
{
    *addresses = region_grow_array(&config->region, *addresses, *count, sizeof *address);
    if (!*addresses)
        return error_set(error, "out of memory");
    (*addresses)[(*count)++] = *address;
    return true;
}

static bool read_sources(struct loader *loader, const struct xml_tag *tag,
                         struct config_listener *listener, struct error *error)
{
    struct ip_prefix_list list = {0};
    if (!loader_prefixes(loader, tag, "source", &list, error))
        return false;
    for (const struct ip_prefix *prefix = list.prefixes; list.count-- > 0; prefix++) {
        uint32_t size = 1U << MIN(ADDRESS_BITS - prefix->length, MAX_SOURCE_BITS + 1);
        const char *fault = loader_host_fault(&prefix->address);
        if (fault || listener->source_count + size > MAX_SOURCES)
            return loader_refuse(tag, "source", fault ?: "it has more than 256 addresses", error);
        if (ip_family(&prefix->address) != ip_family(&listener->address.address))
            return loader_refuse(tag, "source", "it is not in the IP family of the listener",
                                 error);
        uint32_t first = ntohl(prefix->address.words[3]);
        if (first % size != 0)
            return loader_refuse(tag, "source",
                                 "a subnet here stands for all its addresses, and must be written "
                                 "with the first; for one address, leave out the length",
                                 error);
        for (uint32_t i = 0; i < size; i++) {
            struct ip_address address = prefix->address;
            address.words[3] = htonl(first + i);
            if (!add_address(loader->config, &listener->sources, &listener->source_count, &address,
                             error))
                return false;
        }
    }
    return true;
}

bool loader_read_passthrough(void *owner, const struct xml_tag *tag, struct error *error)
{
    struct loader *loader = owner;
    struct config *config = loader->config;
    if (config->listener_count == CONFIG_MAX_ADDRESSES)
        return error_set(error, "there are more than %d listeners", CONFIG_MAX_ADDRESSES);
    config->has_passthrough = true;
    config->listeners = region_grow_array(&config->region, config->listeners,
                                          config->listener_count, sizeof *config->listeners);
    if (!config->listeners)
        return error_set(error, "out of memory");
    struct config_listener *listener = &config->listeners[config->listener_count++];

    const char *fault = config_read_listener_address(xml_value(tag, "address"), &listener->address);
    if (fault)
        return loader_refuse(tag, "address", fault, error);
    const char *instance = xml_value(tag, "broker_instance");
    if (instance && !guid_parse(instance, &listener->key.broker_instance))
        return loader_refuse(tag, "broker_instance", "expected a GUID (8-4-4-4-12 hex digits)",
                             error);
    return route_check_service_name(xml_value(tag, "service"), error) &&
           loader_string(loader, tag, "service", &listener->key.service, error) &&
           loader_prefixes(loader, tag, "allow", &listener->allow, error) &&
           read_sources(loader, tag, listener, error) &&
           loader_place(loader, tag, &listener->place, error);
}

static int compare_addresses(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct ip_address));
}

/* A listener begins with its endpoint. */
static int compare_endpoints(const void *a, const void *b)
{
    const struct ip_endpoint *first = a;
    const struct ip_endpoint *second = b;
    return compare_addresses(&first->address, &second->address) ?: first->port - second->port;
}

const struct config_listener *config_find_listener(const struct config *config,
                                                   const struct ip_endpoint *address)
{
    if (config->listener_count == 0)
        return NULL;
    return bsearch(address, config->listeners, config->listener_count, sizeof *config->listeners,
                   compare_endpoints);
}

bool config_has_address(const struct config *config, const struct ip_address *address)
{
    return config->address_count > 0 && bsearch(address, config->addresses, config->address_count,
                                                sizeof *address, compare_addresses);
}

/* Keeps the list in order. `place` is that of the element which names the address. */
static bool claim(struct config *config, const struct ip_address *address, const char *place,
                  struct error *error)
{
    if (ip_is_none(address) || config_has_address(config, address))
        return true;
    if (config->address_count == CONFIG_MAX_ADDRESSES)
        return error_set(error, "%s: Shunt would have more than %d addresses", place,
                         CONFIG_MAX_ADDRESSES);
    if (!loader_check_address(config, address, place, error) ||
        !add_address(config, &config->addresses, &config->address_count, address, error))
        return false;
    struct ip_address *slot = &config->addresses[config->address_count - 1];
    for (; slot > config->addresses && compare_addresses(slot - 1, address) > 0; slot--)
        *slot = slot[-1];
    *slot = *address;
    return true;
}

static bool claim_all(struct config *config, struct error *error)
{
    bool is_fine = true;
    for (size_t i = 0; i < config->port_count; i++)
        for (int family = 0; family < IP_FAMILIES && is_fine; family++)
            is_fine = claim(config, &config->ports[i].ip.subnets[family].address,
                            config->ports[i].place, error);
    for (int family = 0; family < IP_FAMILIES && is_fine; family++)
        is_fine = claim(config, &config->endpoint.address.of[family].address,
                        config->endpoint.place, error);
    for (size_t i = 0; i < config->listener_count && is_fine; i++) {
        const struct config_listener *listener = &config->listeners[i];
        is_fine = claim(config, &listener->address.address, listener->place, error);
        for (size_t n = 0; n < listener->source_count && is_fine; n++)
            is_fine = claim(config, &listener->sources[n], listener->place, error);
    }
    return is_fine;
}

static const char *hop_fault(const struct config *config, const struct config_listener *listener,
                             const struct route_address *hop)
{
    if (!hop || ip_is_none(&hop->endpoint.address))
        return NULL;
    if (config_has_address(config, &hop->endpoint.address))
        return "it is one of Shunt's own addresses";
    if (ip_family(&hop->endpoint.address) != ip_family(&listener->address.address))
        return "passthrough does not translate between IPv4 and IPv6; give the listener an address "
               "in the next hop's family";
    return loader_host_fault(&hop->endpoint.address);
}

static bool can_be_asked(const struct config *config, const struct route_address *partner)
{
    for (size_t i = 0; i < config->sql_server_count; i++)
        if (config->sql_servers[i].address == partner)
            return config->sql_servers[i].tds;
    return false;
}

/* Only SQL Server can say who is principal, and it knows a database by its broker instance. */
static bool check_partners(const struct config *config, const struct route *route,
                           struct error *error)
{
    const struct route_address *partner =
        can_be_asked(config, route->address) ? route->mirror_address : route->address;
    if (partner && !can_be_asked(config, partner))
        return error_set(error,
                         "route \"%s\" needs a <sql_server> with tds for %s, to find the principal",
                         text_escape_string(route->name).text, route_address_format(partner).text);
    return !guid_is_none(&route->broker_instance) ||
           error_set(error, "route \"%s\" needs a broker_instance, to find the principal",
                     text_escape_string(route->name).text);
}

static bool check_routes(const struct config *config, const struct config_listener *listener,
                         struct error *error)
{
    struct route_choice choice;
    if (!route_listener_choose(config->router, &(struct route_context){.now = time(NULL)},
                               &listener->key, &(struct ip_address){{0}}, &choice))
        return error_set(error, "%s", choice.fault);
    for (const struct route *route = NULL; (route = route_choice_next(&choice, route));) {
        const struct route_address *hop =
            hop_fault(config, listener, route->address) ? route->address : route->mirror_address;
        if (hop_fault(config, listener, hop))
            return error_set(error, "route \"%s\" leads to %s: %s",
                             text_escape_string(route->name).text, route_address_format(hop).text,
                             hop_fault(config, listener, hop));
        if (choice.follows_role && !check_partners(config, route, error))
            return false;
    }
    return true;
}

static bool check_listener(const struct config *config, const struct config_listener *listener,
                           struct error *error)
{
    if (listener > config->listeners && compare_endpoints(listener - 1, listener) == 0)
        return error_set(error, "its address is also used at %s", listener[-1].place);
    if (ip_endpoints_contain(&config->endpoint.address, &listener->address))
        return error_set(error, "its address is also used at %s", config->endpoint.place);
    return check_routes(config, listener, error);
}

bool loader_check_passthrough(struct config *config, struct error *error)
{
    if (!claim_all(config, error))
        return false;
    if (config->listener_count > 0)
        qsort(config->listeners, config->listener_count, sizeof *config->listeners,
              compare_endpoints);
    for (size_t i = 0; i < config->listener_count; i++) {
        const struct config_listener *listener = &config->listeners[i];
        if (!check_listener(config, listener, error))
            return error_prefix(error, "%s: listener %s for \"%s\"", listener->place,
                                ip_endpoint_format(&listener->address).text,
                                text_escape_string(listener->key.service).text);
    }
    return true;
}

#include "control/filter.h"

#include <strings.h>

#include "base/text.h"

static const char *read_endpoint(const char *text, struct route_parsed_address *parsed)
{
    const char *fault = route_address_read_host(text, strlen(text), 0, parsed);
    if (fault || ip_is_none(&parsed->address.endpoint.address) || strchr(text, '/'))
        return "expected an IP address, with or without a port";
    return NULL;
}

static const char *read_route(struct control_filter *filter, const char *text)
{
    filter->wanted.route = text;
    return *text ? NULL : "expected a route's name";
}

static const char *read_hop(struct control_filter *filter, const char *text)
{
    static const char scheme[] = "tcp://";
    filter->wanted.hop = &filter->hop.address;
    if (strncasecmp(text, scheme, strlen(scheme)) == 0)
        return route_address_read(text, strlen(text), &filter->hop);
    if (strchr(text, '/'))
        return "expected a host, with or without a port";
    return route_address_read_host(text, strlen(text), 0, &filter->hop);
}

static const char *read_client(struct control_filter *filter, const char *text)
{
    struct route_parsed_address parsed;
    filter->wanted.client = &filter->client;
    if (ip_prefix_parse(text, &filter->client))
        return NULL;
    if (read_endpoint(text, &parsed))
        return "expected an IP address, an address and a port, or a subnet";
    filter->client = ip_prefix_of(&parsed.address.endpoint.address);
    filter->wanted.client_port = parsed.address.endpoint.port;
    return NULL;
}

static const char *read_listener(struct control_filter *filter, const char *text)
{
    filter->wanted.listener = &filter->listener.address.endpoint;
    return read_endpoint(text, &filter->listener);
}

bool control_filter_read(struct control_filter *filter, const json_t *request, struct error *error)
{
    static const struct {
        const char *key;
        const char *(*read)(struct control_filter *filter, const char *text);
    } parts[] = {
        {"route", read_route},
        {"hop", read_hop},
        {"client", read_client},
        {"listener", read_listener},
    };
    filter->wanted = (struct connection_filter){.begun_by_ms = UINT64_MAX};
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        const json_t *value = json_object_get(request, parts[i].key);
        if (!value)
            continue;
        const char *text = json_string_value(value) ?: "";
        const char *fault = parts[i].read(filter, text);
        if (fault)
            return error_set(error, "--%s \"%s\": %s", parts[i].key, text_escape_string(text).text,
                             fault);
    }
    return true;
}

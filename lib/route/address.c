#include "route/address.h"

#include <stdio.h>
#include <strings.h>
#include <xxhash.h>

#include "base/compiler.h"
#include "base/text.h"

static const char scheme[] = "tcp://";

/* Picks depend on this hash, so changing it would move conversations between versions. */
static void describe(struct route_address *address, const char *host,
                     const struct ip_endpoint *endpoint)
{
    *address = (struct route_address){
        .hash = XXH3_64bits_withSeed(host, strlen(host), endpoint->port),
        .host = host,
        .endpoint = *endpoint,
    };
}

static const char *check_host_name(char *host)
{
    size_t length = strlen(host);
    for (char *letter = host; *letter; letter++)
        if (*letter >= 'A' && *letter <= 'Z')
            *letter += 'a' - 'A';
    if (strspn(host, "0123456789.") == length)
        return "the host is not a valid IPv4 address";
    if (strspn(host, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != length)
        return "a host name has only ASCII letters, digits, '-', '_' and '.'";
    if (host[0] == '.' || strstr(host, ".."))
        return "the host name has an empty label";
    return NULL;
}

/* Leaves the host in its one canonical spelling, and its IP address if it is one. */
static const char *read_host(const char *text, size_t length, bool in_brackets, char *host,
                             struct ip_address *address)
{
    if (length == 0)
        return "the host is missing";
    if (length > ROUTE_MAX_HOST || memchr(text, '\0', length))
        return "a host name has at most 253 characters";
    memcpy(host, text, length);
    host[length] = '\0';

    bool is_ip = ip_parse(host, address);
    if (in_brackets && (!is_ip || !strchr(host, ':') || ip_is_none(address)))
        return "the host in brackets is not a valid IPv6 address";
    if (!is_ip) {
        *address = (struct ip_address){{0}};
        return check_host_name(host);
    }
    /* inet_pton() takes only one spelling of an IPv4 address. */
    if (in_brackets)
        snprintf(host, ROUTE_MAX_HOST + 1, "%s", ip_format(address).text);
    return NULL;
}

const char *route_address_read_host(const char *text, size_t length, uint16_t default_port,
                                    struct route_parsed_address *parsed)
{
    const char *end = memchr(text, '/', length) ?: text + length;
    bool in_brackets = text < end && *text == '[';
    const char *host = text + in_brackets;
    const char *host_end = memchr(host, in_brackets ? ']' : ':', (size_t)(end - host));
    if (in_brackets && !host_end)
        return "the closing bracket is missing";
    host_end = host_end ?: end;

    const char *colon = host_end + in_brackets;
    uint32_t port = default_port;
    if (colon < end && memchr(colon + 1, ':', (size_t)(end - colon - 1)))
        return "it has too many colons; an IPv6 address stands in brackets";
    if (colon < end &&
        (*colon != ':' ||
         !text_parse_number(colon + 1, (size_t)(end - colon - 1), UINT16_MAX, &port) || port == 0))
        return "the port is not a number from 1 to 65535";

    struct ip_endpoint endpoint = {.port = (uint16_t)port};
    const char *fault =
        read_host(host, (size_t)(host_end - host), in_brackets, parsed->host, &endpoint.address);
    if (fault)
        return fault;
    describe(&parsed->address, parsed->host, &endpoint);
    parsed->length = (size_t)(end - text);
    return NULL;
}

const char *route_address_read(const char *text, size_t length, struct route_parsed_address *parsed)
{
    size_t skipped = strlen(scheme);
    if (length < skipped || strncasecmp(text, scheme, skipped) != 0)
        return "it does not begin with tcp://";
    const char *fault =
        route_address_read_host(text + skipped, length - skipped, ROUTE_DEFAULT_PORT, parsed);
    if (!fault)
        parsed->length += skipped;
    return fault;
}

const char *route_address_read_whole(const char *text, struct route_parsed_address *parsed)
{
    const char *fault = route_address_read(text, strlen(text), parsed);
    if (!fault && text[parsed->length] && text[parsed->length + 1])
        return "nothing but a \"/\" may follow the host and port";
    return fault;
}

bool route_address_is_loopback(const struct route_address *address)
{
    static const char *const hosts[] = {"localhost", "localhost.", "localhost.localdomain", "::1",
                                        "0.0.0.0"};
    for (size_t i = 0; i < ARRAY_SIZE(hosts); i++)
        if (strcmp(address->host, hosts[i]) == 0)
            return true;
    const struct ip_address *ip = &address->endpoint.address;
    return ip_is_v4(ip) && ntohl(ip_to_v4(ip)) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

const struct route_address *route_transport_address(struct route_transport_address *room,
                                                    const struct ip_endpoint *endpoint)
{
    room->host = ip_format(&endpoint->address);
    describe(&room->address, room->host.text, endpoint);
    return &room->address;
}

struct route_address_text route_address_format(const struct route_address *address)
{
    struct route_address_text result;
    bool v6 = strchr(address->host, ':');
    snprintf(result.text, sizeof result.text, "%s%s%s%s:%u", scheme, v6 ? "[" : "", address->host,
             v6 ? "]" : "", address->endpoint.port);
    return result;
}

void route_address_copy(struct route_parsed_address *copy, const struct route_address *address)
{
    *copy = (struct route_parsed_address){.address = *address};
    memcpy(copy->host, address->host, strnlen(address->host, ROUTE_MAX_HOST));
    copy->address.host = copy->host;
}

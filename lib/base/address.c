#include "base/address.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    ADDRESS_BITS = 128,
    V4_BITS = 32,
};

bool ip_is_remote_unicast(const struct ip_address *address)
{
    uint32_t first_byte = ntohl(address->words[ip_is_v4(address) ? 3 : 0]) >> 24;
    if (ip_is_v4(address))
        return first_byte != 0 && first_byte != IN_LOOPBACKNET && first_byte < 224;
    return address->words[0] != 0 && first_byte != 0xff;
}

bool ip_parse(const char *text, struct ip_address *address)
{
    uint32_t v4;
    if (inet_pton(AF_INET, text, &v4) != 1)
        return inet_pton(AF_INET6, text, address->words) == 1;
    *address = ip_from_v4(v4);
    return true;
}

bool ip_prefix_parse(const char *text, struct ip_prefix *prefix)
{
    char address[INET6_ADDRSTRLEN] = "";
    size_t address_length = strcspn(text, "/");
    if (address_length >= sizeof address)
        return false;
    memcpy(address, text, address_length);
    if (!ip_parse(address, &prefix->address))
        return false;

    prefix->length = ADDRESS_BITS;
    if (text[address_length] == '\0')
        return true;

    const char *digits = text + address_length + 1;
    char *end;
    unsigned long length = strtoul(digits, &end, 10);
    unsigned long family_bits = strchr(address, ':') ? ADDRESS_BITS : V4_BITS;
    if (!isdigit((unsigned char)*digits) || *end != '\0' || length > family_bits)
        return false;
    prefix->length = (uint8_t)(ADDRESS_BITS - family_bits + length);
    /* ::ffff:10.0.0.0/8 would hold every IPv4 address. */
    return !ip_is_v4(&prefix->address) || prefix->length >= ADDRESS_BITS - V4_BITS;
}

bool ip_prefix_contains(const struct ip_prefix *prefix, const struct ip_address *address)
{
    if (ip_is_v4(&prefix->address) != ip_is_v4(address))
        return false;
    for (int word = 0, bits = prefix->length; bits > 0; word++, bits -= 32) {
        uint32_t mask = bits >= 32 ? UINT32_MAX : ~(UINT32_MAX >> bits);
        if (ntohl(prefix->address.words[word] ^ address->words[word]) & mask)
            return false;
    }
    return true;
}

bool ip_prefix_list_contains(const struct ip_prefix_list *list, const struct ip_address *address)
{
    for (size_t i = 0; i < list->count; i++)
        if (ip_prefix_contains(&list->prefixes[i], address))
            return true;
    return false;
}

struct ip_endpoint ip_endpoint_of_socket(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET) {
        const struct sockaddr_in *v4 = (const void *)address;
        return (struct ip_endpoint){ip_from_v4(v4->sin_addr.s_addr), ntohs(v4->sin_port)};
    }
    const struct sockaddr_in6 *v6 = (const void *)address;
    struct ip_endpoint endpoint = {.port = ntohs(v6->sin6_port)};
    memcpy(&endpoint.address, &v6->sin6_addr, sizeof endpoint.address);
    return endpoint;
}

struct ip_text ip_format(const struct ip_address *address)
{
    struct ip_text result;
    if (ip_is_v4(address))
        inet_ntop(AF_INET, &address->words[3], result.text, sizeof result.text);
    else
        inet_ntop(AF_INET6, address->words, result.text, sizeof result.text);
    return result;
}

struct ip_text ip_prefix_format(const struct ip_prefix *prefix)
{
    struct ip_text result;
    snprintf(result.text, sizeof result.text, "%.45s/%d", ip_format(&prefix->address).text,
             prefix->length - (ip_is_v4(&prefix->address) ? ADDRESS_BITS - V4_BITS : 0));
    return result;
}

struct ip_text ip_endpoint_format(const struct ip_endpoint *endpoint)
{
    struct ip_text result;
    bool v4 = ip_is_v4(&endpoint->address);
    snprintf(result.text, sizeof result.text, "%s%.45s%s:%hu", v4 ? "" : "[",
             ip_format(&endpoint->address).text, v4 ? "" : "]", endpoint->port);
    return result;
}

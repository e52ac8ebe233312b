/* IP addresses, subnets and allow lists, for IPv4 and IPv6 alike. Any thread. */
#pragma once

#include <arpa/inet.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* In network byte order. IPv4 is held as ::ffff:a.b.c.d, and all zero means none. */
struct ip_address {
    uint32_t words[4];
};

enum ip_family {
    IP_V4,
    IP_V6,
    IP_FAMILIES,
};

struct ip_endpoint {
    struct ip_address address;
    uint16_t port; /* host byte order */
};

struct ip_prefix {
    struct ip_address address; /* as written, host bits included */
    uint8_t length;            /* of the 128 bits, so an IPv4 /24 is 120 */
};

struct ip_prefix_list {
    struct ip_prefix *prefixes;
    size_t count;
};

struct ip_text {
    char text[INET6_ADDRSTRLEN + sizeof "[]:65535"];
};

static inline struct ip_address ip_from_v4(uint32_t network_order)
{
    return (struct ip_address){{0, 0, htonl(0xffff), network_order}};
}

static inline bool ip_is_v4(const struct ip_address *address)
{
    return (address->words[0] | address->words[1]) == 0 && address->words[2] == htonl(0xffff);
}

static inline enum ip_family ip_family(const struct ip_address *address)
{
    return ip_is_v4(address) ? IP_V4 : IP_V6;
}

static inline const char *ip_family_name(const struct ip_address *address)
{
    return ip_is_v4(address) ? "IPv4" : "IPv6";
}

/* fe80::/10. Such an address means nothing without its link. */
static inline bool ip_is_link_local(const struct ip_address *address)
{
    return (address->words[0] & htonl(0xffc00000)) == htonl(0xfe800000);
}

static inline uint32_t ip_to_v4(const struct ip_address *address)
{
    return address->words[3];
}

static inline bool ip_equal(const struct ip_address *a, const struct ip_address *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

static inline bool ip_is_none(const struct ip_address *address)
{
    return ip_equal(address, &(struct ip_address){{0}});
}

static inline bool ip_endpoint_equal(const struct ip_endpoint *a, const struct ip_endpoint *b)
{
    return a->port == b->port && ip_equal(&a->address, &b->address);
}

static inline struct ip_prefix ip_prefix_of(const struct ip_address *host)
{
    return (struct ip_prefix){*host, 8 * sizeof *host};
}

/* False for addresses that no single remote host can have: none, loopback, multicast, broadcast. */
bool ip_is_remote_unicast(const struct ip_address *address);

bool ip_parse(const char *text, struct ip_address *address);

/* Takes "address/length", or a bare address as a prefix of one host. */
bool ip_prefix_parse(const char *text, struct ip_prefix *prefix);

/* A prefix holds addresses of its own family only, so ::/0 admits no IPv4 peer. */
bool ip_prefix_contains(const struct ip_prefix *prefix, const struct ip_address *address);
bool ip_prefix_list_contains(const struct ip_prefix_list *list, const struct ip_address *address);

/* Of an AF_INET or AF_INET6 address. */
struct ip_endpoint ip_endpoint_of_socket(const struct sockaddr *address);

struct ip_text ip_format(const struct ip_address *address);
struct ip_text ip_prefix_format(const struct ip_prefix *prefix);
struct ip_text ip_endpoint_format(const struct ip_endpoint *endpoint);

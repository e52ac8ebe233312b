#include "base/interface.h"

#include <stdio.h>

bool interface_subnet_holds(const struct interface *interface, const struct ip_address *address)
{
    const struct ip_prefix *subnet = &interface->subnets[ip_family(address)];
    return !ip_is_none(&subnet->address) && ip_prefix_contains(subnet, address);
}

bool interface_is_beside(const struct interface *interface, const struct ip_address *address)
{
    return interface_subnet_holds(interface, address) ||
           (ip_is_link_local(address) && !ip_is_none(interface_source(interface, address)));
}

struct interface_way interface_way_to(const struct interface *interface,
                                      const struct ip_address *remote)
{
    struct interface_way best = {0, remote};
    if (interface_subnet_holds(interface, remote))
        best.rank = 2U * interface->subnets[ip_family(remote)].length + 2;
    for (unsigned i = 0; i < interface->route_count; i++) {
        const struct ip_route *route = &interface->routes[i];
        unsigned rank = 2U * route->to.length + 1;
        if (rank > best.rank && ip_prefix_contains(&route->to, remote))
            best = (struct interface_way){rank, &route->via};
    }
    return best;
}

static void append(struct interface_text *list, const struct ip_address *address,
                   struct ip_text word)
{
    size_t used = strlen(list->text);
    if (!ip_is_none(address))
        snprintf(list->text + used, sizeof list->text - used, "%s%s", used ? " " : "", word.text);
}

struct interface_text interface_format(const struct interface *interface)
{
    struct interface_text list = {""};
    for (int family = 0; family < IP_FAMILIES; family++)
        append(&list, &interface->subnets[family].address,
               ip_prefix_format(&interface->subnets[family]));
    return list;
}

struct interface_text ip_endpoints_format(const struct ip_endpoints *endpoints)
{
    struct interface_text list = {""};
    for (int family = 0; family < IP_FAMILIES; family++)
        append(&list, &endpoints->of[family].address, ip_endpoint_format(&endpoints->of[family]));
    return list;
}

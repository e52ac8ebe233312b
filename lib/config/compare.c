#include "config/compare.h"

#include <stdlib.h>
#include <strings.h>

#include "base/text.h"

static bool stays(bool is_same, const char *place, const char *what, struct error *error)
{
    return is_same || error_set(error, "%s: a change of %s needs a restart", place, what);
}

static bool is_same_prefix(const struct ip_prefix *a, const struct ip_prefix *b)
{
    return a->length == b->length && ip_equal(&a->address, &b->address);
}

static bool has_same_routes(const struct interface *a, const struct interface *b)
{
    bool is_same = a->route_count == b->route_count;
    for (unsigned i = 0; is_same && i < a->route_count; i++)
        is_same = is_same_prefix(&a->routes[i].to, &b->routes[i].to) &&
                  ip_equal(&a->routes[i].via, &b->routes[i].via);
    return is_same;
}

static bool port_stays(const struct config_port *old, const struct config_port *fresh,
                       struct error *error)
{
    const char *place = fresh->place;
    return stays(strcasecmp(old->device, fresh->device) == 0, place, "a port's device", error) &&
           stays(is_same_prefix(&old->ip.subnets[IP_V4], &fresh->ip.subnets[IP_V4]) &&
                     is_same_prefix(&old->ip.subnets[IP_V6], &fresh->ip.subnets[IP_V6]),
                 place, "a port's address", error) &&
           stays(has_same_routes(&old->ip, &fresh->ip), place, "a port's gateway or static routes",
                 error) &&
           stays(old->vlan == fresh->vlan, place, "a port's vlan", error) &&
           stays(old->mtu == fresh->mtu, place, "a port's mtu", error);
}

static bool limits_stay(const struct config_endpoint *old, const struct config_endpoint *fresh,
                        struct error *error)
{
    const char *place = fresh->place;
    return stays(old->message_forward_size_mb == fresh->message_forward_size_mb, place,
                 "message_forward_size", error) &&
           stays(old->max_connections == fresh->max_connections, place, "max_connections", error) &&
           stays(!old->tls_files.key == !fresh->tls_files.key, place, "encryption", error) &&
           stays(old->max_hops == fresh->max_hops, place, "max_hops", error);
}

static bool passthrough_stays(const struct config *old, const struct config *fresh,
                              const char *file, struct error *error)
{
    const char *place = fresh->passthrough.place ?: file;
    if (!old->has_passthrough)
        return error_set(error,
                         "%s: passthrough needs a restart, as shuntd began without a "
                         "<passthrough> or <passthrough_settings> and keeps no memory for it",
                         place);
    return stays(old->passthrough.max_flows == fresh->passthrough.max_flows, place,
                 "max_flows in <passthrough_settings>", error) &&
           stays(old->passthrough.max_hops == fresh->passthrough.max_hops, place,
                 "max_hops in <passthrough_settings>", error);
}

void config_keep_passthrough(const struct config *old, struct config *fresh)
{
    if (fresh->has_passthrough)
        return;
    fresh->has_passthrough = old->has_passthrough;
    fresh->passthrough.max_flows = old->passthrough.max_flows;
    fresh->passthrough.max_hops = old->passthrough.max_hops;
}

bool config_can_follow(const struct config *old, const struct config *fresh, const char *path,
                       struct error *error)
{
    struct escaped_text file = text_escape_string(path);
    if (!stays(old->port_count == fresh->port_count, file.text, "the number of <port>s", error) ||
        !stays(old->has_endpoint == fresh->has_endpoint, file.text,
               "whether there is an <endpoint>", error))
        return false;
    if (fresh->has_passthrough && !passthrough_stays(old, fresh, file.text, error))
        return false;
    for (size_t i = 0; i < fresh->port_count; i++)
        if (!port_stays(&old->ports[i], &fresh->ports[i], error))
            return false;
    return !fresh->has_endpoint || limits_stay(&old->endpoint, &fresh->endpoint, error);
}

static bool is_same_address(const struct route_address *a, const struct route_address *b)
{
    return a && b ? a->hash == b->hash : a == b;
}

static bool is_same_route(const struct route *a, const struct route *b)
{
    return a->kind == b->kind && a->expires == b->expires &&
           a->service_length == b->service_length &&
           (!a->service || memcmp(a->service, b->service, a->service_length) == 0) &&
           guid_equal(&a->broker_instance, &b->broker_instance) &&
           is_same_address(a->address, b->address) &&
           is_same_address(a->mirror_address, b->mirror_address);
}

static const char *database_of(const struct router *router, const struct route *route)
{
    return router_database_by_id(router, route->database_id)->name;
}

uint32_t *config_compare_routes(const struct config *old, const struct config *fresh,
                                void (*note)(void *owner, enum route_change change,
                                             const char *database, const char *name),
                                void *owner)
{
    uint32_t *former = calloc(router_route_count(fresh->router) + 1, sizeof *former);
    bool *is_kept = calloc(router_route_count(old->router) + 1, sizeof *is_kept);
    if (!former || !is_kept) {
        free(former);
        free(is_kept);
        return NULL;
    }
    for (size_t i = 0; i < router_route_count(fresh->router); i++) {
        const struct route *route = router_route(fresh->router, i);
        const char *database = database_of(fresh->router, route);
        const struct route_database *table =
            router_find_database(old->router, database, strlen(database));
        const struct route *before =
            table ? router_find_route(old->router, table->id, route->name) : NULL;
        former[i] = before ? before->index : ROUTE_HAS_NO_FORMER;
        if (before)
            is_kept[before->index] = true;
        if (!before || !is_same_route(before, route))
            note(owner, before ? ROUTE_CHANGED : ROUTE_ADDED, database, route->name);
    }
    for (size_t i = 0; i < router_route_count(old->router); i++) {
        const struct route *route = router_route(old->router, i);
        if (!is_kept[i])
            note(owner, ROUTE_REMOVED, database_of(old->router, route), route->name);
    }
    free(is_kept);
    return former;
}

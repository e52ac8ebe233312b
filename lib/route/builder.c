#include "route/builder.h"

#include <stdlib.h>
#include <strings.h>

#include "base/text.h"
#include "base/timestamp.h"
#include "route/address.h"
#include "route/shortcuts.h"
#include "route/table.h"

static void *out_of_memory(struct error *error)
{
    error_set(error, "out of memory");
    return NULL;
}

static bool check_length(const char *what, const char *name, size_t max, struct error *error)
{
    if (!name || !*name)
        return error_set(error, "the %s is empty", what);
    size_t units = text_utf16_length(name, strlen(name));
    return units <= max ||
           error_set(error, "the %s is %zu UTF-16 units long; the limit is %zu", what, units, max);
}

bool route_check_service_name(const char *service, struct error *error)
{
    return check_length("service name", service, ROUTE_MAX_SERVICE_UNITS, error);
}

static bool parse_broker_instance(const char *text, struct guid *guid, struct error *error)
{
    if (!text)
        return true;
    if (!guid_parse(text, guid))
        return error_set(error, "broker_instance \"%s\" is not a GUID (8-4-4-4-12 hex digits)",
                         text_escape_string(text).text);
    return !guid_is_none(guid) ||
           error_set(error, "broker_instance is the zero GUID, which no database has; leave it "
                            "out to mean none");
}

static bool copy_prefixes(struct router *router, struct ip_prefix_list *copy,
                          const struct ip_prefix_list *list)
{
    size_t size = list->count * sizeof *list->prefixes;
    copy->count = list->count;
    copy->prefixes = region_alloc(&router->region, size, alignof(struct ip_prefix));
    if (copy->prefixes && size)
        memcpy(copy->prefixes, list->prefixes, size);
    return copy->prefixes;
}

/* The enter_ functions find a thing or else make it, and return NULL if memory runs out. */

static struct route_address *enter_address(struct router *router, const struct route_address *like)
{
    struct route_address *address = router->base ? table_find_address(router->base, like) : NULL;
    if (address || (address = table_find_address(router, like)))
        return address;
    address = region_alloc(&router->region, sizeof *address, alignof(struct route_address));
    if (!address)
        return NULL;
    *address = *like;
    address->host = region_copy_string(&router->region, like->host);
    return address->host && index_add(&router->addresses, address) ? address : NULL;
}

static struct route_service *create_service(struct router *router, uint16_t table_id,
                                            const char *name, size_t length)
{
    struct route_service *service =
        region_alloc(&router->lines, sizeof *service + length, CACHE_LINE);
    if (!service)
        return NULL;
    service->table_id = table_id;
    service->length = (uint16_t)length;
    memcpy(service->name, name, length);
    service->lists = region_alloc(&router->region, sizeof *service->lists, alignof(void *));
    return service->lists ? service : NULL;
}

static struct route_service *enter_service(struct router *router, uint16_t table_id,
                                           const char *name)
{
    size_t length = strlen(name);
    uint64_t hash = table_hash_name(name, length, &router->secret);
    struct route_service *service = table_find_service(router, table_id, name, length, hash);
    if (service)
        return service;
    service = create_service(router, table_id, name, length);
    if (strcmp(name, ROUTE_CONFIGURATION_SERVICE) == 0)
        router->tables[table_id]->configuration_service = service;
    return service && index_add(&router->services, service) ? service : NULL;
}

static struct route_instance *enter_instance(struct router *router, struct route_service *service,
                                             const struct guid *guid)
{
    struct route_instance *instance = table_find_instance(router, service, guid);
    if (instance)
        return instance;
    instance = region_alloc(&router->lines, sizeof *instance, alignof(struct route_instance));
    if (!instance)
        return NULL;
    instance->guid = *guid;
    instance->service = service;

    struct route_instance *first = service->lists->instances;
    if (!first) {
        service->first_instance = *guid;
        return service->lists->instances = instance;
    }
    instance->next = first->next;
    first->next = instance;
    service->has_more_instances = true;
    return index_add(&router->instances, instance) ? instance : NULL;
}

/* Routes come file by file, so only the latest is worth remembering. */
static bool enter_source(struct router *router, const char *file, struct route *route,
                         struct error *error)
{
    size_t count = router->source_count;
    if (count == 0 || strcmp(router->sources[count - 1], file) != 0) {
        if (count > UINT16_MAX)
            return error_set(error, "routes come from more than %d files", UINT16_MAX + 1);
        router->sources =
            region_grow_array(&router->region, router->sources, count, sizeof(char *));
        if (!router->sources ||
            !(router->sources[count] = region_copy_string(&router->region, file)))
            return out_of_memory(error);
        router->source_count++;
    }
    route->source = (uint16_t)(router->source_count - 1);
    return true;
}

static struct route_address *parse_address(struct router *router, const char *what,
                                           const char *text, struct error *error)
{
    struct route_parsed_address parsed;
    const char *fault = route_address_read_whole(text, &parsed);
    if (!fault)
        return enter_address(router, &parsed.address) ?: out_of_memory(error);
    error_set(error, "%s \"%s\": %s", what, text_escape_string(text).text, fault);
    return NULL;
}

static struct route_table *create_table(struct router *router, const char *name)
{
    struct route_table *table = region_alloc(&router->region, sizeof *table, alignof(void *));
    if (!table)
        return NULL;
    table->database.id = ++router->table_count;
    table->database.name = region_copy_string(&router->region, name);
    table->wildcard = create_service(router, table->database.id, "", 0);
    router->tables[table->database.id] = table;
    bool made = table->database.name && table->wildcard;
    return made && index_add(&router->tables_by_name, &table->database) ? table : NULL;
}

struct router *router_create(struct error *error)
{
    struct router *router = table_create_router();
    if (router && create_table(router, "msdb"))
        return router;
    router_free(router);
    return out_of_memory(error);
}

struct router *router_create_overlay(const struct router *base, struct error *error)
{
    struct router *overlay = table_create_router();
    bool is_made = overlay;
    for (uint16_t id = 1; is_made && id <= base->table_count; id++)
        is_made = create_table(overlay, base->tables[id]->database.name);
    if (is_made) {
        overlay->base = base;
        return overlay;
    }
    router_free(overlay);
    return out_of_memory(error);
}

static struct route_table *define_table(struct router *router, const char *name,
                                        struct error *error)
{
    if (!check_length("database name", name, ROUTE_MAX_NAME_UNITS, error))
        return NULL;
    const struct route_database *known = router_find_database(router, name, strlen(name));
    if (known && known->id == ROUTE_MSDB_ID && !router->is_msdb_defined) {
        router->is_msdb_defined = true;
        return router->tables[ROUTE_MSDB_ID];
    }
    if (known)
        error_set(error, "database \"%s\" is defined twice (names ignore case)",
                  text_escape_string(name).text);
    else if (router->table_count == ROUTE_MAX_DATABASES)
        error_set(error, "there are more than %d databases", ROUTE_MAX_DATABASES);
    else
        return create_table(router, name) ?: out_of_memory(error);
    return NULL;
}

static bool define_identity(struct router *router, struct route_database *database,
                            const char *broker_instance, struct error *error)
{
    if (!parse_broker_instance(broker_instance, &database->broker_instance, error))
        return false;
    const struct route_database *twin =
        router_find_database_by_instance(router, &database->broker_instance);
    if (twin)
        return error_set(error, "database \"%s\" has the same broker_instance",
                         text_escape_string(twin->name).text);
    return index_add(&router->tables_by_instance, database) || out_of_memory(error);
}

const struct route_database *router_add_database(struct router *router,
                                                 const struct route_database_definition *definition,
                                                 struct error *error)
{
    struct route_table *table = define_table(router, definition->name, error);
    if (!table)
        return NULL;
    struct route_database *database = &table->database;
    if (definition->broker_instance &&
        !define_identity(router, database, definition->broker_instance, error))
        return NULL;
    if (definition->address &&
        !(database->address = parse_address(router, "address", definition->address, error)))
        return NULL;
    return copy_prefixes(router, &database->allow, &definition->allow) ? database
                                                                       : out_of_memory(error);
}

bool router_add_service(struct router *router, const struct route_database *database,
                        const char *service, struct error *error)
{
    if (!route_check_service_name(service, error))
        return false;
    if (guid_is_none(&database->broker_instance) || !database->address)
        return error_set(error, "database \"%s\" has a service, so it needs %s",
                         text_escape_string(database->name).text,
                         database->address ? "a broker_instance" : "an address to deliver to");

    struct route_service *entry = enter_service(router, ROUTE_MSDB_ID, service);
    struct route_instance *instance =
        entry ? enter_instance(router, entry, &database->broker_instance) : NULL;
    if (!instance)
        return out_of_memory(error);
    if (instance->host_id)
        return error_set(error, "service \"%s\" is listed twice in this database",
                         text_escape_string(service).text);
    instance->host_id = database->id;
    entry->is_hosted = router->has_hosted_services = true;
    return true;
}

static bool parse_destination(struct router *router, const struct route_definition *definition,
                              struct route *route, struct error *error)
{
    if (!definition->address)
        return error_set(error, "the address is missing");
    if (strcasecmp(definition->address, "LOCAL") == 0)
        route->kind = ROUTE_LOCAL;
    else if (strcasecmp(definition->address, "TRANSPORT") == 0)
        route->kind = ROUTE_TRANSPORT;
    else if (!(route->address = parse_address(router, "address", definition->address, error)))
        return false;

    if (!definition->mirror_address)
        return true;
    if (route->kind != ROUTE_NETWORK)
        return error_set(error, "a mirror_address cannot stand beside LOCAL or TRANSPORT");
    route->mirror_address =
        parse_address(router, "mirror_address", definition->mirror_address, error);
    if (route->mirror_address == route->address)
        return error_set(error, "the mirror_address is the same as the address");
    return route->mirror_address;
}

static bool check_service(const struct route_definition *definition, const struct route *route,
                          struct error *error)
{
    if (!definition->service && (definition->broker_instance || definition->mirror_address))
        return error_set(error, "a %s needs a service name (remote_service_name)",
                         definition->broker_instance ? "broker_instance" : "mirror_address");
    if (!definition->service)
        return true;
    if (route->kind == ROUTE_TRANSPORT)
        return error_set(error, "a TRANSPORT route cannot have a service name");
    if (definition->broker_instance &&
        strcmp(definition->service, ROUTE_CONFIGURATION_SERVICE) == 0)
        return error_set(error, "the route to %s cannot have a broker_instance",
                         ROUTE_CONFIGURATION_SERVICE);
    return route_check_service_name(definition->service, error);
}

static bool parse_route(struct router *router, const struct route_definition *definition,
                        struct route *route, struct error *error)
{
    const struct route *namesake = router_find_route(router, route->database_id, definition->name);
    if (namesake)
        return error_set(error, "the name is used twice in this table, first at %s:%u",
                         router_source(router, namesake), namesake->line);
    if (definition->lifetime && !timestamp_parse(definition->lifetime, &route->expires))
        return error_set(error, "lifetime \"%s\" is not a time in UTC like 2031-01-31T00:00:00",
                         text_escape_string(definition->lifetime).text);
    return parse_broker_instance(definition->broker_instance, &route->broker_instance, error) &&
           parse_destination(router, definition, route, error) &&
           check_service(definition, route, error) &&
           enter_source(router, definition->file, route, error);
}

/* The list of the routes that match the same messages as this one. */
static const struct route **enter_list(struct router *router, const char *name, struct route *route)
{
    if (!name)
        return &router->tables[route->database_id]->wildcard->lists->routes;
    struct route_service *service = enter_service(router, route->database_id, name);
    if (!service)
        return NULL;
    route->service = service->name;
    route->service_length = service->length;
    if (guid_is_none(&route->broker_instance))
        return &service->lists->routes;
    struct route_instance *instance = enter_instance(router, service, &route->broker_instance);
    return instance ? &instance->routes : NULL;
}

bool router_add_route(struct router *router, const struct route_database *database,
                      const struct route_definition *definition, struct error *error)
{
    if (!check_length("route name", definition->name, ROUTE_MAX_NAME_UNITS, error))
        return false;
    if (router->route_count == ROUTE_MAX_ROUTES)
        return error_set(error, "there are more than %d routes", ROUTE_MAX_ROUTES);
    struct route *route = region_alloc(&router->region, sizeof *route, alignof(struct route));
    if (!route)
        return out_of_memory(error);
    *route = (struct route){
        .name = region_copy_string(&router->region, definition->name),
        .expires = ROUTE_NEVER_EXPIRES,
        .index = (uint32_t)router->route_count,
        .line = definition->line,
        .database_id = database->id,
        .is_learned = router->base,
    };
    if (!parse_route(router, definition, route, error))
        return error_prefix(error, "route \"%s\"", text_escape_string(definition->name).text);

    const struct route **list = enter_list(router, definition->service, route);
    router->routes =
        region_grow_array(&router->region, router->routes, router->route_count, sizeof(void *));
    if (!route->name || !list || !router->routes ||
        (!router->base && !index_add(&router->route_names, route)))
        return out_of_memory(error);
    router->routes[router->route_count++] = route;
    route->next = *list;
    *list = route;
    return true;
}

const struct route_address *router_add_sql_server(struct router *router, const char *address,
                                                  struct error *error)
{
    struct route_address *server = parse_address(router, "address", address, error);
    if (!server)
        return NULL;
    if (server->is_sql_server) {
        error_set(error, "%s is declared a SQL Server twice", route_address_format(server).text);
        return NULL;
    }
    server->is_sql_server = true;
    return server;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

static bool list_expiries(struct router *router)
{
    for (size_t i = 0; i < router->route_count; i++) {
        if (router->routes[i]->expires == ROUTE_NEVER_EXPIRES)
            continue;
        router->expiries = region_grow_array(&router->region, router->expiries,
                                             router->expiry_count, sizeof *router->expiries);
        if (!router->expiries)
            return false;
        router->expiries[router->expiry_count++] = router->routes[i]->expires;
    }
    if (router->expiries)
        qsort(router->expiries, router->expiry_count, sizeof *router->expiries, compare_times);
    return true;
}

bool router_finish_overlay(struct router *overlay, struct error *error)
{
    return list_expiries(overlay) || out_of_memory(error);
}

bool router_finish(struct router *router, const struct route_policy *policy, int64_t now,
                   struct error *error)
{
    router->is_forwarding = policy->is_forwarding;
    if (!copy_prefixes(router, &router->transport_allow, &policy->transport_allow))
        return out_of_memory(error);
    for (int family = 0; family < IP_FAMILIES; family++) {
        if (ip_is_none(&policy->own_endpoint.of[family].address))
            continue;
        struct route_transport_address room;
        struct route_address *own =
            enter_address(router, route_transport_address(&room, &policy->own_endpoint.of[family]));
        if (!own)
            return out_of_memory(error);
        own->is_own_endpoint = true;
    }
    if (!list_expiries(router))
        return out_of_memory(error);
    shortcuts_build(router, now);
    return true;
}

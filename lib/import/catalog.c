#include "import/catalog.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistr.h>

#include "base/text.h"
#include "route/address.h"

static void *out_of_memory(struct error *error)
{
    error_set(error, "out of memory");
    return NULL;
}

struct catalog *catalog_create(struct error *error)
{
    struct catalog *catalog = calloc(1, sizeof *catalog);
    if (!catalog)
        return out_of_memory(error);
    catalog->names.ignores_case = catalog->route_procedures.ignores_case = true;
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog)
        return;
    dictionary_free(&catalog->names);
    dictionary_free(&catalog->route_procedures);
    region_free(&catalog->region);
    free(catalog);
}

bool catalog_keep(struct catalog *catalog, const char *what, const char **text, struct error *error)
{
    if (!*text)
        return true;
    const uint8_t *start = (const uint8_t *)*text;
    const uint8_t *end = start;
    uint8_t bits = 0;
    for (; *end >= ' ' || *end == '\t' || *end == '\n' || *end == '\r'; end++)
        bits |= *end;
    if (*end || (bits & 0x80 && (strstr(*text, "\xef\xbf\xbe") || strstr(*text, "\xef\xbf\xbf"))))
        return error_set(error, "the %s holds a control character", what);
    if (bits & 0x80 && u8_check(start, (size_t)(end - start)))
        return error_set(error,
                         "the %s is not UTF-8, and its code page cannot be known; save the file "
                         "as UTF-8 or UTF-16",
                         what);
    *text = region_copy_string(&catalog->region, *text);
    return *text || out_of_memory(error);
}

/* Rows come file by file, so one copy serves many. */
static const char *keep_file(struct catalog *catalog, const char *file)
{
    if (!catalog->last_file || strcmp(catalog->last_file, file) != 0)
        catalog->last_file = region_copy_string(&catalog->region, file);
    return catalog->last_file;
}

struct catalog_table *catalog_find_table(const struct catalog *catalog, const char *name)
{
    return dictionary_find(&catalog->names, NULL, name, strlen(name));
}

struct catalog_route *catalog_find_route(const struct catalog *catalog,
                                         const struct catalog_table *table, const char *name)
{
    struct catalog_route *route = dictionary_find(&catalog->names, table, name, strlen(name));
    return route && !route->is_dropped ? route : NULL;
}

struct catalog_table *catalog_enter_table(struct catalog *catalog, const char *name,
                                          const char *file, uint32_t line, struct error *error)
{
    void **slot = dictionary_enter(&catalog->names, NULL, name, strlen(name));
    if (!slot)
        return out_of_memory(error);
    if (*slot)
        return *slot;
    if (catalog->table_count == ROUTE_MAX_DATABASES) {
        error_set(error, "there are more than %d databases", ROUTE_MAX_DATABASES);
        return NULL;
    }
    struct catalog_table *table = region_alloc(&catalog->region, sizeof *table, alignof(void *));
    if (!table || !(table->file = keep_file(catalog, file)))
        return out_of_memory(error);
    table->name = name;
    table->line = line;
    if (!catalog_keep(catalog, "database name", &table->name, error))
        return NULL;
    *(catalog->tables ? &catalog->last_table->next : &catalog->tables) = table;
    catalog->table_count++;
    return *slot = catalog->last_table = table;
}

bool catalog_add_service(struct catalog *catalog, struct catalog_table *table, const char *service,
                         struct error *error)
{
    if (!route_check_service_name(service, error) ||
        !catalog_keep(catalog, "service name", &service, error))
        return false;
    table->services = region_grow_array(&catalog->region, table->services, table->service_count,
                                        sizeof *table->services);
    if (!table->services)
        return out_of_memory(error);
    table->services[table->service_count++] = service;
    return true;
}

static bool change(struct catalog *catalog, const char *what, const char **column,
                   const char *value, struct error *error)
{
    if (!value)
        return true;
    *column = *value ? value : NULL;
    return catalog_keep(catalog, what, column, error);
}

/* The router's errors quote a bad value, which might be a login or a connection string. */
static bool check_for_secrets(const struct route_definition *row, struct error *error)
{
    const char *quoted[] = {row->broker_instance, row->address, row->mirror_address};
    for (size_t i = 0; i < ARRAY_SIZE(quoted); i++)
        if (quoted[i] && strpbrk(quoted[i], "@="))
            return error_set(
                error, "%s cannot hold '@' or '='; it is not shown, as it may hold a password",
                i == 0 ? "a broker instance" : "an address");
    return true;
}

bool catalog_alter_route(struct catalog *catalog, struct catalog_route *route,
                         const struct route_definition *changes, struct error *error)
{
    struct route_definition *row = &route->row;
    route->is_implied = false;
    row->line = changes->line;
    if (!(row->file = keep_file(catalog, changes->file)))
        return out_of_memory(error);
    return check_for_secrets(changes, error) &&
           change(catalog, "service name", &row->service, changes->service, error) &&
           change(catalog, "broker instance", &row->broker_instance, changes->broker_instance,
                  error) &&
           change(catalog, "lifetime", &row->lifetime, changes->lifetime, error) &&
           change(catalog, "address", &row->address, changes->address, error) &&
           change(catalog, "mirror address", &row->mirror_address, changes->mirror_address, error);
}

static bool make_room(struct catalog *catalog, struct catalog_route *namesake, const char *name,
                      struct error *error)
{
    if (catalog->route_count == ROUTE_MAX_ROUTES)
        return error_set(error, "there are more than %d routes", ROUTE_MAX_ROUTES);
    if (namesake && !namesake->is_dropped && !namesake->is_implied)
        return error_set(error,
                         "route \"%s\": the name is used twice in this table, first at %s:%u",
                         text_escape_string(name).text, namesake->row.file, namesake->row.line);
    if (namesake)
        namesake->is_dropped = true;
    return true;
}

struct catalog_route *catalog_add_route(struct catalog *catalog, struct catalog_table *table,
                                        const struct route_definition *row, struct error *error)
{
    const char *name = row->name ?: "";
    if (!*name) {
        error_set(error, "the route's name is missing");
        return NULL;
    }
    if (!catalog_keep(catalog, "route name", &name, error))
        return NULL;
    void **slot = dictionary_enter(&catalog->names, table, name, strlen(name));
    struct catalog_route *route = region_alloc(&catalog->region, sizeof *route, alignof(void *));
    if (!slot || !route)
        return out_of_memory(error);
    route->row.name = name;
    if (!make_room(catalog, *slot, name, error) || !catalog_alter_route(catalog, route, row, error))
        return NULL;
    *(table->routes ? &table->last_route->next : &table->routes) = route;
    catalog->route_count++;
    return *slot = table->last_route = route;
}

/* An origin without a port keeps the port of a loopback address. */
static bool apply_origin(struct catalog *catalog, const char *origin, const char **address,
                         struct error *error)
{
    struct route_parsed_address old;
    struct route_parsed_address new;
    if (!origin || !*address)
        return true;
    if (strcasecmp(*address, "LOCAL") == 0) {
        *address = origin;
        return true;
    }
    if (route_address_read(*address, strlen(*address), &old) ||
        !route_address_is_loopback(&old.address))
        return true;

    const char *host = origin + strlen("tcp://");
    route_address_read_host(host, strlen(host), old.address.endpoint.port, &new);
    bool has_port = strchr(strchr(host, ']') ?: host, ':');
    *address = has_port
                   ? origin
                   : region_copy_string(&catalog->region, route_address_format(&new.address).text);
    return *address || out_of_memory(error);
}

static const struct route_database *add_database(const struct catalog_table *table,
                                                 struct router *router, struct error *error)
{
    struct route_database_definition definition = {
        .name = table->name, .broker_instance = table->broker_instance, .address = table->address};
    const struct route_database *database = router_add_database(router, &definition, error);
    for (size_t i = 0; database && i < table->service_count; i++)
        if (!router_add_service(router, database, table->services[i], error))
            return NULL;
    return database;
}

static bool build_table(struct catalog *catalog, struct catalog_table *table, struct router *router,
                        struct error *error)
{
    const struct route_database *database =
        router_find_database(router, table->name, strlen(table->name))
            ?: add_database(table, router, error);
    if (!database)
        return error_prefix(error, "%s:%u", table->file, table->line);

    for (struct catalog_route **link = &table->routes, *route; (route = *link);) {
        if (route->is_dropped) {
            *link = route->next;
            continue;
        }
        if (!apply_origin(catalog, route->origin, &route->row.address, error) ||
            !apply_origin(catalog, route->origin, &route->row.mirror_address, error) ||
            !router_add_route(router, database, &route->row, error))
            return error_prefix(error, "%s:%u", route->row.file, route->row.line);
        link = &route->next;
    }
    return true;
}

bool catalog_build(struct catalog *catalog, struct router *router, struct error *error)
{
    for (struct catalog_table **link = &catalog->tables, *table; (table = *link);) {
        if (!table->is_listed)
            *link = table->next;
        else if (build_table(catalog, table, router, error))
            link = &table->next;
        else
            return false;
    }
    return true;
}

bool catalog_check(struct catalog *catalog, struct error *error)
{
    struct router *router = router_create(error);
    bool is_good = router && catalog_build(catalog, router, error);
    router_free(router);
    return is_good;
}

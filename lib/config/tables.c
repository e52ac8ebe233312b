/*
 * Hands <database>, <service> and <sql_server> to the router, which checks them. Routes wait in the
 * catalog until the end, since an included script may still alter them.
 */
#include "config/loader.h"
#include "route/address.h"

static bool check_tds(const struct xml_tag *tag, struct error *error)
{
    const char *text = xml_value(tag, "tds");
    if (!text)
        return true;
    struct route_parsed_address parsed;
    const char *fault = strpbrk(text, "/\\,")
                            ? "expected a host and a port, like db1:1433"
                            : route_address_read_host(text, strlen(text), TDS_PORT, &parsed);
    const char *user = xml_value(tag, "user");
    if (!fault && !(user && *user && xml_value(tag, "password_file")))
        fault = "it needs a user and a password_file";
    return !fault || loader_refuse(tag, "tds", fault, error);
}

bool loader_read_sql_server(void *owner, const struct xml_tag *tag, struct error *error)
{
    struct loader *loader = owner;
    struct config *config = loader->config;
    config->sql_servers = region_grow_array(&config->region, config->sql_servers,
                                            config->sql_server_count, sizeof *config->sql_servers);
    if (!config->sql_servers)
        return error_set(error, "out of memory");
    struct config_sql_server *server = &config->sql_servers[config->sql_server_count++];
    server->address = router_add_sql_server(config->router, xml_value(tag, "address"), error);
    return server->address && check_tds(tag, error) &&
           loader_string(loader, tag, "tds", &server->tds, error) &&
           loader_string(loader, tag, "user", &server->user, error) &&
           loader_path(loader, tag, "password_file", &server->password_file, error) &&
           loader_path(loader, tag, "ca", &server->ca, error) &&
           loader_prefixes(loader, tag, "dials_from", &server->dials_from, error) &&
           loader_place(loader, tag, &server->place, error);
}

bool loader_read_database(void *owner, const struct xml_tag *tag, struct error *error)
{
    struct loader *loader = owner;
    struct route_database_definition definition = {
        .name = xml_value(tag, "name"),
        .broker_instance = xml_value(tag, "broker_instance"),
        .address = xml_value(tag, "address"),
    };
    if (!loader_prefixes(loader, tag, "allow", &definition.allow, error))
        return false;
    loader->database = router_add_database(loader->config->router, &definition, error);
    if (!loader->database)
        return false;
    loader->table =
        catalog_enter_table(loader->catalog, definition.name, tag->file, tag->line, error);
    if (!loader->table)
        return false;
    loader->table->is_listed = true;
    return loader_place(loader, tag, &loader->database_places[loader->database->id], error);
}

bool loader_end_database(void *owner, struct error *error UNUSED)
{
    ((struct loader *)owner)->database = NULL;
    return true;
}

bool loader_read_service(void *owner, const struct xml_tag *tag, struct error *error)
{
    struct loader *loader = owner;
    const char *name = xml_value(tag, "name");
    return router_add_service(loader->config->router, loader->database, name, error) &&
           catalog_add_service(loader->catalog, loader->table, name, error);
}

bool loader_read_route(void *owner, const struct xml_tag *tag, struct error *error)
{
    struct loader *loader = owner;
    struct route_definition definition = {
        .name = xml_value(tag, "name"),
        .service = xml_value(tag, "remote_service_name"),
        .broker_instance = xml_value(tag, "broker_instance"),
        .lifetime = xml_value(tag, "lifetime"),
        .address = xml_value(tag, "address"),
        .mirror_address = xml_value(tag, "mirror_address"),
        .file = tag->file,
        .line = tag->line,
    };
    return catalog_add_route(loader->catalog, loader->table, &definition, error);
}

static bool refuse_address(const char *place, const struct route_address *address,
                           struct error *error)
{
    return error_set(error, "%s: address %s is %s", place, route_address_format(address).text,
                     address->is_own_endpoint ? "this instance's own <endpoint>"
                                              : "a <sql_server>, which cannot be sent frames");
}

bool loader_check_tables(const struct loader *loader, struct error *error)
{
    const struct config *config = loader->config;
    for (size_t i = 0; i < config->sql_server_count; i++)
        if (config->sql_servers[i].address->is_own_endpoint)
            return refuse_address(config->sql_servers[i].place, config->sql_servers[i].address,
                                  error);
    uint16_t count = router_database_count(config->router);
    for (uint16_t id = 1; id <= count; id++) {
        const struct route_address *address = router_database_by_id(config->router, id)->address;
        if (address && (address->is_own_endpoint || address->is_sql_server))
            return refuse_address(loader->database_places[id], address, error);
    }
    return true;
}

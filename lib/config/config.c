#include "config/config.h"

#include <stdlib.h>
#include <time.h>

#include "config/loader.h"

static const struct xml_attribute shunt_attributes[] = {
    {.name = "version", .flags = XML_REQUIRED},
    {.name = "probe_interval"},
    {0},
};

static const struct xml_attribute port_attributes[] = {
    {.name = "device", .flags = XML_REQUIRED},
    {.name = "address", .flags = XML_REQUIRED},
    {.name = "gateway"},
    {.name = "mtu"},
    {.name = "vlan"},
    {0},
};

static const struct xml_attribute static_route_attributes[] = {
    {.name = "to", .flags = XML_REQUIRED},
    {.name = "gateway", .flags = XML_REQUIRED},
    {0},
};

static const struct xml_attribute endpoint_attributes[] = {
    {.name = "address", .flags = XML_REQUIRED},
    {.name = "allow", .flags = XML_REQUIRED},
    {.name = "encryption"},
    {.name = "message_forwarding"},
    {.name = "message_forward_size"},
    {.name = "transport_allow"},
    {.name = "learned_allow"},
    {.name = "max_connections"},
    {.name = "max_hops"},
    {.name = "drain_seconds"},
    {.name = "handshake_seconds"},
    {.name = "tls_memory"},
    {.name = "certificate"},
    {.name = "key"},
    {.name = "ca"},
    {0},
};

static const struct xml_attribute passthrough_attributes[] = {
    {.name = "address", .flags = XML_REQUIRED},
    {.name = "allow", .flags = XML_REQUIRED},
    {.name = "service", .flags = XML_REQUIRED | XML_VERBATIM},
    {.name = "broker_instance"},
    {.name = "source"},
    {0},
};

static const struct xml_attribute passthrough_settings_attributes[] = {
    {.name = "max_flows"},
    {.name = "max_hops"},
    {.name = "hold_seconds"},
    {.name = "idle_seconds"},
    {.name = "rest_seconds"},
    {.name = "drain_seconds"},
    {0},
};

static const struct xml_attribute sql_server_attributes[] = {
    {.name = "address", .flags = XML_REQUIRED},
    {.name = "tds"},
    {.name = "user"},
    {.name = "password_file"},
    {.name = "ca"},
    {.name = "dials_from"},
    {0},
};

static const struct xml_attribute database_attributes[] = {
    {.name = "name", .flags = XML_REQUIRED},
    {.name = "broker_instance"},
    {.name = "address"},
    {.name = "allow"},
    {0},
};

static const struct xml_attribute service_attributes[] = {
    {.name = "name", .flags = XML_REQUIRED | XML_VERBATIM},
    {0},
};

static const struct xml_attribute route_attributes[] = {
    {.name = "name", .flags = XML_REQUIRED},
    {.name = "remote_service_name", .flags = XML_VERBATIM},
    {.name = "broker_instance"},
    {.name = "lifetime"},
    {.name = "address", .flags = XML_REQUIRED},
    {.name = "mirror_address"},
    {.name = "route_id"}, /* these two come with a paste from sys.routes, and are not read */
    {.name = "principal_id"},
    {0},
};

static const struct xml_attribute include_attributes[] = {
    {.name = "file", .flags = XML_REQUIRED},
    {.name = "origin"},
    {.name = "connect"},
    {0},
};

static const struct xml_attribute var_attributes[] = {
    {.name = "name", .flags = XML_REQUIRED},
    {.name = "value", .flags = XML_VERBATIM},
    {0},
};

static const struct xml_element in_port[] = {
    {.name = "static_route",
     .attributes = static_route_attributes,
     .read = loader_read_static_route},
    {0},
};

static const struct xml_element in_include[] = {
    {.name = "var", .attributes = var_attributes, .read = loader_read_variable},
    {0},
};

#define INCLUDE_ELEMENT                                                                            \
    {                                                                                              \
        .name = "include", .attributes = include_attributes, .children = in_include,               \
        .read = loader_read_include, .end = loader_end_include                                     \
    }

static const struct xml_element in_database[] = {
    {.name = "route", .attributes = route_attributes, .read = loader_read_route},
    {.name = "service", .attributes = service_attributes, .read = loader_read_service},
    INCLUDE_ELEMENT,
    {.name = "row", .refusal = "export with FOR XML RAW('route'), which names the rows <route>"},
    {0},
};

static const struct xml_element in_shunt[] = {
    {.name = "port", .attributes = port_attributes, .children = in_port, .read = loader_read_port},
    {.name = "endpoint", .attributes = endpoint_attributes, .read = loader_read_endpoint},
    {.name = "sql_server", .attributes = sql_server_attributes, .read = loader_read_sql_server},
    {.name = "database",
     .attributes = database_attributes,
     .children = in_database,
     .read = loader_read_database,
     .end = loader_end_database},
    INCLUDE_ELEMENT,
    {.name = "passthrough", .attributes = passthrough_attributes, .read = loader_read_passthrough},
    {.name = "passthrough_settings",
     .attributes = passthrough_settings_attributes,
     .read = loader_read_passthrough_settings},
    {0},
};

static bool read_shunt(void *owner, const struct xml_tag *tag, struct error *error)
{
    struct config *config = ((struct loader *)owner)->config;
    if (strcmp(xml_value(tag, "version"), "1") != 0)
        return loader_refuse(tag, "version", "this program reads version 1", error);
    config->probe_interval_ms = 250;
    return loader_number(tag, "probe_interval", 10, 60000, &config->probe_interval_ms, error);
}

const struct xml_element loader_schema[] = {
    {.name = "shunt", .attributes = shunt_attributes, .children = in_shunt, .read = read_shunt},
    {0},
};

static bool load(struct config *config, const char *path, const struct config *previous,
                 struct catalog *catalog, struct error *error)
{
    struct loader loader = {.config = config,
                            .path = path,
                            .previous = previous,
                            .now = time(NULL),
                            .catalog = catalog,
                            .policy.is_forwarding = true};
    config->endpoint.drain_seconds = 5; /* bounds the stop of a daemon without an endpoint too */
    config->passthrough = loader_passthrough_defaults;
    config->router = router_create(error);
    return config->router && xml_read_file(path, loader_schema, &loader, error) &&
           catalog_build(catalog, config->router, error) && loader_check_ports(config, error) &&
           router_finish(config->router, &loader.policy, loader.now, error) &&
           loader_check_tables(&loader, error) && loader_check_passthrough(config, error);
}

static struct config *create(const char *path, const struct config *previous,
                             struct catalog *catalog, struct error *error)
{
    struct config *config = calloc(1, sizeof *config);
    if (config ? load(config, path, previous, catalog, error) : error_set(error, "out of memory"))
        return config;
    config_free(config);
    return NULL;
}

struct config *config_load(const char *path, struct error *error)
{
    return config_load_after(path, NULL, error);
}

struct config *config_load_after(const char *path, const struct config *previous,
                                 struct error *error)
{
    struct catalog *catalog = catalog_create(error);
    struct config *config = catalog ? create(path, previous, catalog, error) : NULL;
    catalog_free(catalog);
    return config;
}

struct config *config_load_with_text(const char *path, struct catalog *catalog, struct error *error)
{
    return create(path, NULL, catalog, error);
}

bool config_load_tls(struct config *config, bool with_key, struct error *error)
{
    struct config_endpoint *endpoint = &config->endpoint;
    struct tls_files files = endpoint->tls_files;
    if (!files.certificate)
        return true;
    files.key = with_key ? files.key : NULL;
    endpoint->tls = tls_context_create(&files, error);
    return endpoint->tls || error_prefix(error, "%s", endpoint->place);
}

void config_free(struct config *config)
{
    if (!config)
        return;
    SSL_CTX_free(config->endpoint.tls);
    router_free(config->router);
    import_lifetimes_free(&config->lifetimes);
    region_free(&config->region);
    free(config);
}

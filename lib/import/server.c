#include "import/server.h"

#include <stdio.h>
#include <strings.h>

#include "base/text.h"
#include "route/address.h"

enum {
    MAX_NAME_BYTES = 3 * ROUTE_MAX_NAME_UNITS,
    MAX_QUERY_BYTES = 2 * MAX_NAME_BYTES + 256,
};

/* A login that lacks these permissions sees fewer rows and no error, so they are tested. */
static const char databases_query[] =
    "SELECT name, CASE WHEN is_broker_enabled = 1 THEN CAST(service_broker_guid AS char(36)) END,"
    " CASE WHEN HAS_PERMS_BY_NAME(NULL, NULL, 'VIEW ANY DATABASE') = 0 THEN 'hidden'"
    " WHEN state <> 0 THEN 'offline'"
    " WHEN HAS_PERMS_BY_NAME(QUOTENAME(name), 'DATABASE', 'VIEW DEFINITION') = 1 THEN 'readable'"
    " ELSE 'denied' END FROM sys.databases WHERE source_database_id IS NULL ORDER BY database_id";
static const char port_query[] = "SELECT port FROM sys.tcp_endpoints WHERE type = 3";
static const char route_columns[] = "name, remote_service_name, broker_instance, "
                                    "CONVERT(varchar(19), lifetime, 126), address, mirror_address";

struct reader {
    struct import *import;
    void (*on_skipped)(const char *database);
    struct escaped_text server;
    struct route_parsed_address broker;
    struct catalog_table *table;
    uint32_t row;
};

static bool check_shape(const char *const *values, size_t count, size_t expected,
                        struct error *error)
{
    return (count == expected && values[0]) ||
           error_set(error, "the answer does not have the columns that were asked for");
}

static bool take_database(const char *const *values, size_t count, void *owner, struct error *error)
{
    struct reader *reader = owner;
    struct catalog *catalog = reader->import->catalog;
    if (!check_shape(values, count, 3, error))
        return false;
    const char *name = values[0];
    const char *access = values[2] ?: "";
    const char *wanted = reader->import->database;
    if (strcmp(access, "hidden") == 0)
        return error_set(error, "the login lacks VIEW ANY DATABASE");
    if (wanted ? strcasecmp(name, wanted) != 0
               : strcmp(name, "master") == 0 || strcmp(name, "model") == 0)
        return true;
    if (strcmp(access, "offline") == 0) {
        reader->on_skipped(text_escape_string(name).text);
        return true;
    }
    if (strcmp(access, "readable") != 0)
        return error_set(error,
                         "the login lacks VIEW DEFINITION in \"%s\", and would see only some of "
                         "its routes; grant it, or pick a database with --database",
                         text_escape_string(name).text);
    if (strlen(name) > MAX_NAME_BYTES)
        return error_set(error, "a database's name is too long");
    struct catalog_table *table = catalog_enter_table(catalog, name, reader->server.text, 1, error);
    if (!table)
        return false;
    table->is_listed = true;
    table->broker_instance = values[1];
    return catalog_keep(catalog, "broker instance", &table->broker_instance, error);
}

static bool take_port(const char *const *values, size_t count, void *owner, struct error *error)
{
    struct reader *reader = owner;
    uint32_t port;
    if (!check_shape(values, count, 1, error))
        return false;
    if (text_parse_number(values[0], strlen(values[0]), UINT16_MAX, &port) && port > 0)
        reader->broker.address.endpoint.port = (uint16_t)port;
    return true;
}

static bool take_route(const char *const *values, size_t count, void *owner, struct error *error)
{
    struct reader *reader = owner;
    if (!check_shape(values, count, 6, error))
        return false;
    struct route_definition row = {values[0], values[1], values[2],           values[3],
                                   values[4], values[5], reader->server.text, ++reader->row};
    struct catalog_route *route =
        catalog_add_route(reader->import->catalog, reader->table, &row, error);
    if (route)
        route->origin = reader->import->origin;
    return route;
}

static bool take_service(const char *const *values, size_t count, void *owner, struct error *error)
{
    struct reader *reader = owner;
    return check_shape(values, count, 1, error) &&
           catalog_add_service(reader->import->catalog, reader->table, values[0], error);
}

static bool read_table(struct reader *reader, struct tds_connection *connection,
                       struct error *error)
{
    struct catalog_table *table = reader->table;
    char name[2 * MAX_NAME_BYTES + 1];
    char *end = name;
    for (const char *at = table->name; *at; at++)
        if ((*end++ = *at) == ']')
            *end++ = ']';
    *end = '\0';

    char query[MAX_QUERY_BYTES];
    snprintf(query, sizeof query, "SELECT %s FROM [%s].sys.routes ORDER BY route_id", route_columns,
             name);
    if (!tds_query(connection, query, take_route, reader, error))
        return false;
    /* The services that every database is born with have lower ids. */
    snprintf(query, sizeof query,
             "SELECT name FROM [%s].sys.services WHERE service_id > 65535 ORDER BY service_id",
             name);
    if (table->broker_instance && !tds_query(connection, query, take_service, reader, error))
        return false;
    struct route_address_text broker = route_address_format(&reader->broker.address);
    table->address = table->service_count ? reader->import->origin ?: broker.text : NULL;
    return catalog_keep(reader->import->catalog, "address", &table->address, error);
}

static bool read_tables(struct reader *reader, struct tds_connection *connection,
                        struct error *error)
{
    if (!tds_query(connection, databases_query, take_database, reader, error) ||
        !tds_query(connection, port_query, take_port, reader, error))
        return false;
    if (!(reader->table = reader->import->catalog->tables))
        return error_set(error, "no such database is online");
    for (; reader->table; reader->table = reader->table->next)
        if (!read_table(reader, connection, error))
            return error_prefix(error, "database \"%s\"",
                                text_escape_string(reader->table->name).text);
    return true;
}

bool import_server(struct import *import, const struct tds_target *target,
                   void (*on_skipped)(const char *database), struct error *error)
{
    struct reader reader = {import, on_skipped, .server = text_escape_string(target->address)};
    if (strpbrk(target->address, "/\\,") ||
        route_address_read_host(target->address, strlen(target->address), TDS_PORT, &reader.broker))
        return error_set(error, "%s: expected a host and a port, like db1:1433",
                         reader.server.text);
    reader.broker.address.endpoint.port = ROUTE_DEFAULT_PORT;

    struct tds_password password;
    bool is_refused;
    struct tds_connection *connection = tds_password_read(target->password_file, &password, error)
                                            ? tds_connect(target, &password, &is_refused, error)
                                            : NULL;
    explicit_bzero(&password, sizeof password);
    bool is_read = connection && read_tables(&reader, connection, error);
    tds_close(connection);
    return is_read || error_prefix(error, "%s", reader.server.text);
}

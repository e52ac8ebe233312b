/* shunt import: prints the routes of scripts, exports or a server as XML or JSON. */
#include <stdlib.h>

#include "base/timestamp.h"
#include "common/markup.h"
#include "import/server.h"
#include "inputs.h"

enum {
    COLUMN_COUNT = 6,
};

static const char *const column_names[COLUMN_COUNT] = {
    "name", "remote_service_name", "broker_instance", "lifetime", "address", "mirror_address"};

/* A row with its GUID and time in their one spelling. `values` points into it. */
struct columns {
    const char *values[COLUMN_COUNT];
    struct guid_text broker_instance;
    struct timestamp_text lifetime;
};

static const char *spell_guid(const char *text, struct guid_text *room)
{
    struct guid guid;
    if (!text || !guid_parse(text, &guid))
        return text;
    *room = guid_format(&guid);
    return room->text;
}

static void spell(const struct route_definition *row, struct columns *columns)
{
    int64_t expires;
    bool has_lifetime = row->lifetime && timestamp_parse(row->lifetime, &expires);
    if (has_lifetime)
        columns->lifetime = timestamp_format(expires);
    const char *values[COLUMN_COUNT] = {
        row->name,
        row->service,
        spell_guid(row->broker_instance, &columns->broker_instance),
        has_lifetime ? columns->lifetime.text : NULL,
        row->address,
        row->mirror_address,
    };
    memcpy(columns->values, values, sizeof values);
}

static void print_table(const struct catalog_table *table)
{
    struct columns columns;
    fputs("<database", stdout);
    markup_attribute(stdout, "name", table->name);
    markup_attribute(stdout, "broker_instance",
                     spell_guid(table->broker_instance, &columns.broker_instance));
    markup_attribute(stdout, "address", table->address);
    puts(">");
    for (size_t i = 0; table->address && i < table->service_count; i++) {
        fputs("  <service", stdout);
        markup_attribute(stdout, "name", table->services[i]);
        puts("/>");
    }
    for (const struct catalog_route *route = table->routes; route; route = route->next) {
        spell(&route->row, &columns);
        fputs("  <route", stdout);
        for (size_t i = 0; i < COLUMN_COUNT; i++)
            markup_attribute(stdout, column_names[i], columns.values[i]);
        puts("/>");
    }
    puts("</database>");
}

/* The catalog holds UTF-8 with no control characters but these, so no tree need be built. */
static void print_member(const char *separator, const char *name, const char *value)
{
    printf("%s\"%s\": %s", separator, name, value ? "\"" : "null");
    while (value && *value) {
        size_t length = strcspn(value, "\"\\\t\n\r");
        fwrite(value, 1, length, stdout);
        value += length;
        if (*value)
            printf("\\u%04x", *value++);
    }
    if (value)
        putchar('"');
}

static void print_json(const struct catalog *catalog)
{
    const char *separator = "";
    putchar('[');
    for (const struct catalog_table *table = catalog->tables; table; table = table->next) {
        for (const struct catalog_route *route = table->routes; route; route = route->next) {
            struct columns columns;
            spell(&route->row, &columns);
            fputs(separator, stdout);
            print_member("\n  {", "database", table->name);
            for (size_t i = 0; i < COLUMN_COUNT; i++)
                print_member(", ", column_names[i], columns.values[i]);
            putchar('}');
            separator = ",";
        }
    }
    puts(*separator ? "\n]" : "]");
}

static void note_skipped(const char *database)
{
    fprintf(stderr, "shunt: database \"%s\" is not online, so its routes are left out\n", database);
}

int command_import(const struct command *command, int argc, char **argv)
{
    struct inputs inputs = {0};
    struct tds_target server = {0};
    bool json = false;
    bool is_unchecked = false;
    const struct command_option options[] = {
        INPUTS_OPTIONS(&inputs),
        {"server", "read this SQL Server, and no FILE", "HOST[:PORT]", .value = &server.address},
        {"user", "its login", "NAME", .value = &server.user},
        {"password-file", "holds the login's password", "FILE", .value = &server.password_file},
        {"ca", "check the server's certificate against this", "FILE", .value = &server.ca_file},
        {"no-certificate-check", "accept any certificate, in place of --ca", .flag = &is_unchecked},
        {"json", "print the routes as JSON", .flag = &json},
        {0},
    };
    command_parse(command, options, argc, argv);
    if (!server.address == !inputs.files.count)
        exit(command_usage_error(command, "name either files or --server"));
    if (!server.address != !server.user || !server.address != !server.password_file)
        exit(command_usage_error(command, "--server, --user and --password-file go together"));
    if (server.address && !server.ca_file == !is_unchecked)
        exit(command_usage_error(command, "--server needs either --ca or --no-certificate-check"));
    inputs_begin(command, &inputs);

    struct error error;
    const struct catalog *catalog = inputs.import.catalog;
    bool is_read =
        (!server.address || import_server(&inputs.import, &server, note_skipped, &error)) &&
        inputs_read(&inputs, &error);
    if (is_read && !catalog->tables)
        fputs("shunt: no route statement was found outside procedures\n", stderr);
    if (is_read && json)
        print_json(catalog);
    for (const struct catalog_table *table = catalog->tables; is_read && !json && table;
         table = table->next)
        print_table(table);
    inputs_free(&inputs);
    return is_read ? EXIT_SUCCESS : command_fail(&error);
}

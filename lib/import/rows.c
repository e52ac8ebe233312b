#include "import/rows.h"

#include <ctype.h>

enum {
    MAX_VALUE_BYTES = 1024, /* holds any that is within the limits */
};

static const struct {
    const char *name; /* in lower case, with only its letters */
    enum column column;
} names[] = {
    {"name", COLUMN_NAME},
    {"routeid", COLUMN_ROUTE_ID},
    {"principalid", COLUMN_PRINCIPAL_ID},
    {"remoteservicename", COLUMN_SERVICE},
    {"brokerinstance", COLUMN_BROKER_INSTANCE},
    {"lifetime", COLUMN_LIFETIME},
    {"address", COLUMN_ADDRESS},
    {"mirroraddress", COLUMN_MIRROR_ADDRESS},
    {"database", COLUMN_DATABASE},
    {"databasename", COLUMN_DATABASE},
    {"dbname", COLUMN_DATABASE},
    {"routename", COLUMN_NAME},
    {"servicename", COLUMN_SERVICE},
    {"remoteservice", COLUMN_SERVICE},
};

enum column rows_find_column(struct span name)
{
    char letters[32];
    size_t length = 0;
    for (const char *at = name.start; at < name.end; at++) {
        if (length + 1 == sizeof letters)
            return COLUMN_OTHER;
        if (isalnum((unsigned char)*at))
            letters[length++] = (char)(*at | 0x20);
    }
    letters[length] = '\0';
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (strcmp(letters, names[i].name) == 0)
            return names[i].column;
    return COLUMN_OTHER;
}

bool rows_read_footer(struct span line, uint32_t *count)
{
    line = span_trim(line);
    if (!span_starts_with(line, "(") || line.end[-1] != ')')
        return false;
    size_t digits = strspn(line.start + 1, "0123456789");
    return line.start[1 + digits] == ' ' &&
           text_parse_number(line.start + 1, digits, UINT32_MAX, count);
}

/* Spaces round a service's name are part of it. */
static bool copy_values(const struct row *row, char room[][MAX_VALUE_BYTES], const char **values,
                        struct error *error)
{
    for (enum column column = 0; column < COLUMN_OTHER; column++) {
        struct span value = row->values[column];
        if (!value.start || span_is(span_trim(value), "") ||
            (span_is(span_trim(value), "NULL") && *span_trim(value).start == 'N'))
            continue;
        if (column != COLUMN_SERVICE)
            value = span_trim(value);
        if (span_length(value) >= MAX_VALUE_BYTES)
            return error_set(error, "a value is longer than any that sys.routes can hold");
        *(char *)mempcpy(room[column], value.start, span_length(value)) = '\0';
        values[column] = room[column];
    }
    return true;
}

bool rows_add(struct import *import, const struct row *row, struct error *error)
{
    char room[COLUMN_OTHER][MAX_VALUE_BYTES];
    const char *values[COLUMN_OTHER] = {NULL};
    struct timestamp_text lifetime;
    if (!copy_values(row, room, values, error) ||
        (values[COLUMN_LIFETIME] && !dates_parse(values[COLUMN_LIFETIME], &lifetime, error)))
        return false;

    const char *database = values[COLUMN_DATABASE] ?: row->database ?: import->database ?: "msdb";
    struct catalog_table *table =
        catalog_enter_table(import->catalog, database, row->file, row->line, error);
    if (!table)
        return false;
    table->is_listed = true;
    struct route_definition definition = {
        .name = values[COLUMN_NAME],
        .service = values[COLUMN_SERVICE],
        .broker_instance = values[COLUMN_BROKER_INSTANCE],
        .lifetime = values[COLUMN_LIFETIME] ? lifetime.text : NULL,
        .address = values[COLUMN_ADDRESS],
        .mirror_address = values[COLUMN_MIRROR_ADDRESS],
        .file = row->file,
        .line = row->line,
    };
    struct catalog_route *route = catalog_add_route(import->catalog, table, &definition, error);
    if (route)
        route->origin = import->origin;
    return route;
}

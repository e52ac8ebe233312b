#include "import/rows.h"

#include <ctype.h>

enum {
    MAX_VALUE_BYTES = 1024, /* holds any that is within the limits */
    MAX_NAME_BYTES = 32,
    SHORTEST_ABBREVIATION = 6,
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

/* A name too long for any column gives none. */
static void spell(struct span name, char letters[MAX_NAME_BYTES])
{
    size_t length = 0;
    for (const char *at = name.start; at < name.end && length < MAX_NAME_BYTES; at++)
        if (isalnum((unsigned char)*at))
            letters[length++] = (char)(*at | 0x20);
    letters[length % MAX_NAME_BYTES] = '\0';
}

enum column rows_find_column(struct span name)
{
    char letters[MAX_NAME_BYTES];
    spell(name, letters);
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (strcmp(letters, names[i].name) == 0)
            return names[i].column;
    return COLUMN_OTHER;
}

/* Cut short, as by a narrow column, or different in two adjacent letters at most. */
static bool is_nearly(const char *letters, const char *name)
{
    size_t length = strlen(letters);
    size_t name_length = strlen(name);
    size_t shorter = MIN(length, name_length);
    size_t same = 0;
    while (same < shorter && letters[same] == name[same])
        same++;
    if (same == length)
        return length >= SHORTEST_ABBREVIATION;
    for (size_t back = 1; same < shorter && letters[length - back] == name[name_length - back];
         back++)
        same++;
    return same + 2 >= MAX(length, name_length);
}

bool rows_check_other_column(struct span name, struct error *error)
{
    static const char *const optional[] = {"remote_service_name", "broker_instance", "lifetime",
                                           "mirror_address"};
    char letters[MAX_NAME_BYTES] = "";
    char wanted[MAX_NAME_BYTES] = "";
    spell(name, letters);
    for (size_t i = 0; i < ARRAY_SIZE(optional); i++) {
        spell((struct span){optional[i], strchr(optional[i], '\0')}, wanted);
        if (is_nearly(letters, wanted))
            return error_set(error, "\"%s\" is not a column of sys.routes; is %s meant?",
                             text_escape(name.start, span_length(name)).text, optional[i]);
    }
    return true;
}

bool rows_read_context(struct span line, char database[ROWS_DATABASE_BYTES])
{
    static const char start[] = "Changed database context to '";
    line = span_trim(line);
    if (!span_starts_with(line, start) || span_length(line) < sizeof start + 2 ||
        span_length(line) >= ROWS_DATABASE_BYTES)
        return false;
    line = (struct span){line.start + strlen(start), line.end - strlen("'.")};
    *(char *)mempcpy(database, line.start, span_length(line)) = '\0';
    return true;
}

bool rows_is_ruler(struct span line)
{
    return strspn(line.start, "- \t,;|") >= span_length(line) &&
           memchr(line.start, '-', span_length(line));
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

struct catalog_table *rows_enter_table(struct import *import, const char *database,
                                       const char *file, uint32_t line, struct error *error)
{
    struct catalog_table *table = catalog_enter_table(
        import->catalog, database ?: import->database ?: "msdb", file, line, error);
    if (table)
        table->is_listed = true;
    return table;
}

bool rows_add(struct import *import, const struct row *row, struct error *error)
{
    char room[COLUMN_OTHER][MAX_VALUE_BYTES];
    const char *values[COLUMN_OTHER] = {NULL};
    struct timestamp_text lifetime;
    if (!copy_values(row, room, values, error) ||
        (values[COLUMN_LIFETIME] && !dates_parse(values[COLUMN_LIFETIME], &lifetime, error)))
        return false;

    struct catalog_table *table = rows_enter_table(import, values[COLUMN_DATABASE] ?: row->database,
                                                   row->file, row->line, error);
    if (!table)
        return false;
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

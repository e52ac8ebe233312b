#include "import/tsql.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/timestamp.h"
#include "import/script.h"

/* sqlcmd has no escape for "$(", but does not search what a variable puts in. */
#define DOLLAR_VARIABLE "ShuntDollar"

/* __Name__, as a word of its own. */
static bool has_underscored_token(const char *text)
{
    for (const char *at = text; (at = strstr(at, "__")); at += 2) {
        if (at > text && isalnum((unsigned char)at[-1]))
            continue;
        const char *end = at + 2;
        while (isalnum((unsigned char)*end))
            end++;
        if (end > at + 2 && strncmp(end, "__", 2) == 0)
            return true;
    }
    return false;
}

bool tsql_is_template(const char *text)
{
    if ((*text == '<' && strchr(text, '\0')[-1] == '>') || has_underscored_token(text))
        return true;
    const char *at = strchr(text, '{');
    const char *last_brace = at ? strrchr(at, '}') : NULL;
    for (; last_brace && at && at < last_brace; at = strchr(at + 1, '{'))
        if (at[1] == '{' || (at > text && (at[-1] == '$' || at[-1] == '#')))
            return true;
    at = text;
    for (const char *mark = "<,,>"; at && *mark; mark++)
        if ((at = strchr(at, *mark)))
            at++;
    return at;
}

static void write_quoted(FILE *out, const char *open, const char *text, char close)
{
    if (tsql_is_template(text) || strchr(text, '\n'))
        fputs("/* " SCRIPT_LITERAL_NOTE " */ ", out);
    fputs(open, out);
    for (; *text; text++) {
        if (text[0] == '$' && text[1] == '(')
            fputs("$(" DOLLAR_VARIABLE ")", out);
        else
            putc_unlocked(*text, out);
        if (*text == close)
            putc_unlocked(close, out);
        /* A string loses a backslash together with the line end after it, so give it one to lose.
         */
        if (close == '\'' && text[0] == '\\' && text[1] == '\n')
            fputs("\\\n", out);
    }
    putc_unlocked(close, out);
}

static void write_name(FILE *out, const char *before, const char *name)
{
    fputs(before, out);
    write_quoted(out, "[", name, ']');
}

static void write_string(FILE *out, const char *before, const char *text, const char *after)
{
    if (!text)
        return;
    fputs(before, out);
    write_quoted(out, "N'", text, '\'');
    fputs(after, out);
}

static bool is_ascii(const char *text)
{
    while (*text && !(*text & 0x80))
        text++;
    return !*text;
}

bool tsql_write_preamble(FILE *out, const struct catalog *catalog, struct error *error)
{
    bool needs_dollar = false;
    bool needs_mark = false;
    for (const struct catalog_table *table = catalog->tables; table; table = table->next) {
        if (strpbrk(table->name, "\r\n"))
            return error_set(error, "%s:%u: a script cannot carry a line end in a database's name",
                             table->file, table->line);
        needs_dollar |= strstr(table->name, "$(") != NULL;
        needs_mark |= !is_ascii(table->name);
        for (const struct catalog_route *route = table->routes; route; route = route->next) {
            const struct route_definition *row = &route->row;
            needs_mark |= !is_ascii(row->name) || !is_ascii(row->service ?: "");
            if (strchr(row->name, '\r') || strchr(row->service ?: "", '\r'))
                return error_set(error, "%s:%u: a script cannot carry a carriage return in a name",
                                 row->file, row->line);
            needs_dollar |= strstr(row->name, "$(") || strstr(row->service ?: "", "$(");
        }
    }
    /* Without the mark, sqlcmd and SSMS read a script in the machine's code page. */
    if (needs_mark)
        fputs("\ufeff", out);
    if (needs_dollar)
        fputs(":setvar " DOLLAR_VARIABLE " \"$\"\n", out);
    return true;
}

void tsql_write_use(FILE *out, const char *database)
{
    write_name(out, "USE ", database);
    fputs(";\nGO\n", out);
}

static void write_drop(FILE *out, const char *name)
{
    write_string(out, "IF EXISTS (SELECT * FROM sys.routes WHERE name = ", name, ")");
    write_name(out, " DROP ROUTE ", name);
    fputs(";\n", out);
}

/* A server takes a positive int of seconds, so the exact time goes in a note. */
static void write_lifetime(FILE *out, const char *lifetime, int64_t now)
{
    int64_t expires;
    if (!lifetime || !timestamp_parse(lifetime, &expires))
        return;
    int64_t seconds = MIN(MAX(expires - now, 1), INT32_MAX);
    fprintf(out, "LIFETIME = /* %" PRId64 SCRIPT_EXPIRY_NOTE "%s */ %" PRId64 ", ", seconds,
            timestamp_format(expires).text, seconds);
}

static void write_addresses(FILE *out, const char *address, const char *mirror_address)
{
    write_string(out, "ADDRESS = ", address, "");
    write_string(out, ", MIRROR_ADDRESS = ", mirror_address, "");
    fputs(";\n", out);
}

void tsql_write_table(FILE *out, const struct catalog_table *table, int64_t now)
{
    tsql_write_use(out, table->name);
    write_drop(out, CATALOG_DEFAULT_ROUTE);
    for (const struct catalog_route *route = table->routes; route; route = route->next) {
        const struct route_definition *row = &route->row;
        if (strcasecmp(row->name, CATALOG_DEFAULT_ROUTE) != 0)
            write_drop(out, row->name);
        write_name(out, "CREATE ROUTE ", row->name);
        fputs(" WITH ", out);
        write_string(out, "SERVICE_NAME = ", row->service, ", ");
        write_string(out, "BROKER_INSTANCE = ", row->broker_instance, ", ");
        write_lifetime(out, row->lifetime, now);
        write_addresses(out, row->address, row->mirror_address);
    }
    fputs("GO\n", out);
}

void tsql_write_new_addresses(FILE *out, const char *route, const char *address,
                              const char *mirror_address)
{
    write_name(out, "ALTER ROUTE ", route);
    fputs(" WITH ", out);
    write_addresses(out, address, mirror_address);
}

#include "import/import.h"

#include <ctype.h>

#include "import/rows.h"
#include "import/script.h"
#include "route/address.h"

bool import_begin(struct import *import, struct error *error)
{
    const char *origin = import->origin;
    if (!origin)
        return true;
    struct route_parsed_address parsed;
    const char *fault = route_address_read_whole(origin, &parsed);
    if (fault)
        return error_set(error, "origin \"%s\": %s", text_escape_string(origin).text, fault);
    return catalog_keep(import->catalog, "origin", &import->origin, error);
}

bool import_end(const struct import *import, struct error *error)
{
    return !import->connect || import->has_met_connect ||
           error_set(error, "no :connect names the server \"%s\"",
                     text_escape_string(import->connect).text);
}

static bool begins_like_script(const char *text)
{
    struct token word = {0};
    for (size_t i = 0; i + 1 < sizeof word.keyword && isalpha((unsigned char)text[i]); i++)
        word.keyword[i] = (char)toupper((unsigned char)text[i]);
    return token_is_verb(&word) || token_is(&word, "GO") || strncmp(text, "--", 2) == 0 ||
           strncmp(text, "/*", 2) == 0 || *text == ':';
}

/* An export that was taken for a script would pass as one without routes, so doubt is an error. */
static bool read_source(struct import *import, struct source *source, struct error *error)
{
    const char *start = source->next + strspn(source->next, " \t\n");
    const char *extension = strrchr(source->path, '.') ?: "";
    bool is_named_script = strcasecmp(extension, ".sql") == 0;
    if (!*start)
        return error_set(error, "%s: the file is empty", source->file.text);
    if (rows_are_xml(source))
        return rows_read_xml(import, source, error);

    bool is_script = begins_like_script(start);
    if (is_script && (is_named_script || script_mentions_route(start)))
        return script_read(import, source, error);
    if (rows_are_text(source, is_script))
        return rows_read_text(import, source, error);
    if (is_script || is_named_script || script_mentions_route(start))
        return script_read(import, source, error);
    return error_set(error,
                     "%s:1: this is neither T-SQL nor an export of sys.routes, which is XML, or "
                     "has a header with name and address, or has all eight columns",
                     source->file.text);
}

static bool read_and_free(struct import *import, struct source *source, struct error *error)
{
    bool is_read = source && read_source(import, source, error);
    source_free(source);
    return is_read;
}

bool import_file(struct import *import, const char *path, struct error *error)
{
    return read_and_free(import, source_open(path, IMPORT_MAX_BYTES, error), error);
}

bool import_memory(struct import *import, const char *path, const void *bytes, size_t size,
                   struct error *error)
{
    return read_and_free(import, source_from_memory(path, bytes, size, error), error);
}

void import_lifetimes_free(struct import_lifetimes *lifetimes)
{
    dictionary_free(&lifetimes->starts);
}

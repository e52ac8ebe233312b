#include "import/sqlcmd.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_VARIABLE_NAME = 128,
};

bool sqlcmd_fail(struct sqlcmd *sqlcmd, struct place place, const char *format, ...)
{
    if (sqlcmd->has_failed)
        return false;
    sqlcmd->has_failed = true;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sqlcmd->error->text, sizeof sqlcmd->error->text, format, arguments);
    va_end(arguments);
    return error_prefix(sqlcmd->error, "%s:%u", place.file, place.line);
}

static bool fail(struct sqlcmd *sqlcmd, const char *cause)
{
    return sqlcmd_fail(sqlcmd, sqlcmd->place, "%s", cause);
}

bool sqlcmd_has_unset_variable(const char *text, struct error *cause)
{
    const char *name = strchr(text, SQLCMD_UNSET_START);
    if (name)
        error_set(
            cause, "the variable $(%s) is not set (by :setvar, --var or <var>)",
            text_escape(name + 1, (size_t)(strchrnul(name, SQLCMD_UNSET_END) - name - 1)).text);
    return name;
}

/* NULL unsets it. */
static bool set_variable(struct sqlcmd *sqlcmd, struct span name, const char *value)
{
    if (value && strlen(value) > IMPORT_MAX_VARIABLE_BYTES)
        return sqlcmd_fail(sqlcmd, sqlcmd->place, "a variable is longer than the limit of %d KiB",
                           IMPORT_MAX_VARIABLE_BYTES >> 10);
    if (value && strpbrk(value, "\r\n"))
        return fail(sqlcmd, "a variable's value holds a line end");
    void **slot = dictionary_enter(&sqlcmd->variables, NULL, name.start, span_length(name));
    if (slot)
        *slot = value ? region_copy_string(&sqlcmd->region, value) : NULL;
    return (slot && (*slot || !value)) || fail(sqlcmd, "out of memory");
}

static bool append(struct sqlcmd *sqlcmd, const char *start, const char *end)
{
    return buffer_append(&sqlcmd->expanded, start, (size_t)(end - start)) ||
           fail(sqlcmd, "out of memory");
}

static bool append_variable(struct sqlcmd *sqlcmd, struct span name)
{
    static const char marks[] = {SQLCMD_UNSET_START, SQLCMD_UNSET_END};
    const char *value = dictionary_find(&sqlcmd->variables, NULL, name.start, span_length(name));
    if (!value)
        return append(sqlcmd, marks, marks + 1) && append(sqlcmd, name.start, name.end) &&
               append(sqlcmd, marks + 1, marks + 2);
    size_t length = strlen(value);
    if ((sqlcmd->bytes_expanded += length) > IMPORT_MAX_EXPANSION_BYTES)
        return sqlcmd_fail(sqlcmd, sqlcmd->place, "variables expand past the limit of %d MiB",
                           IMPORT_MAX_EXPANSION_BYTES >> 20);
    return append(sqlcmd, value, value + length);
}

/* What a variable puts in is not searched again. */
static bool expand(struct sqlcmd *sqlcmd)
{
    const char *copied = sqlcmd->line.start;
    const char *end = sqlcmd->line.end;
    sqlcmd->expanded.length = 0;
    for (const char *at = copied; (at = memchr(at, '$', (size_t)(end - at))); at++) {
        if (at[1] != '(')
            continue;
        struct span name = {at + 2, at + 2 + strcspn(at + 2, "$()'\" \t\n")};
        if (*name.end != ')' || name.end == name.start || span_length(name) > MAX_VARIABLE_NAME)
            continue;
        if (!append(sqlcmd, copied, at) || !append_variable(sqlcmd, name))
            return false;
        copied = name.end + 1;
    }
    if (copied == sqlcmd->line.start)
        return true;
    if (!append(sqlcmd, copied, end))
        return false;
    sqlcmd->line.start = sqlcmd->expanded.bytes;
    sqlcmd->line.end = sqlcmd->expanded.bytes + sqlcmd->expanded.length;
    return true;
}

static struct span take_word(struct span *rest)
{
    struct span word = {rest->start, rest->start};
    while (word.end < rest->end && !isblank((unsigned char)*word.end))
        word.end++;
    *rest = span_trim((struct span){word.end, rest->end});
    return word;
}

/* Up to a space outside double quotes, which are taken away. NULL after a failure. */
static char *take_argument(struct sqlcmd *sqlcmd, struct span *rest)
{
    char *argument = region_alloc(&sqlcmd->region, span_length(*rest) + 1, 1);
    char *out = argument;
    bool is_quoted = false;
    const char *at = rest->start;
    for (; out && at < rest->end && (is_quoted || !isblank((unsigned char)*at)); at++) {
        if (*at != '"' || (is_quoted && at[1] == '"' && at++))
            *out++ = *at;
        else
            is_quoted = !is_quoted;
    }
    *rest = span_trim((struct span){at, rest->end});
    if (argument && !is_quoted)
        return argument;
    fail(sqlcmd, argument ? "a double quote is not closed" : "out of memory");
    return NULL;
}

static bool is_blank_or_comment(struct span rest)
{
    rest = span_trim(rest);
    if (span_starts_with(rest, ";"))
        rest = span_trim((struct span){rest.start + 1, rest.end});
    if (span_starts_with(rest, "/*"))
        return memmem(rest.start + 2, span_length(rest) - 2, "*/", 2) == rest.end - 2;
    return rest.start == rest.end || span_starts_with(rest, "--");
}

static char *take_last_argument(struct sqlcmd *sqlcmd, struct span rest)
{
    char *argument = take_argument(sqlcmd, &rest);
    if (!argument || is_blank_or_comment(rest))
        return argument;
    fail(sqlcmd, "a value with spaces needs double quotes");
    return NULL;
}

static bool run_setvar(struct sqlcmd *sqlcmd, struct span rest)
{
    struct span name = take_word(&rest);
    if (name.start == name.end)
        return fail(sqlcmd, ":setvar needs a name");
    if (rest.start == rest.end)
        return set_variable(sqlcmd, name, NULL);
    const char *value = take_last_argument(sqlcmd, rest);
    return value && set_variable(sqlcmd, name, value);
}

static bool push_source(struct sqlcmd *sqlcmd, struct source *source, unsigned depth)
{
    sqlcmd->depth = depth;
    sqlcmd->sources[depth] = source;
    sqlcmd->bytes_read += source->size;
    sqlcmd->files[depth] = region_copy_string(&sqlcmd->region, source->file.text);
    return sqlcmd->files[depth] || fail(sqlcmd, "out of memory");
}

static bool run_read(struct sqlcmd *sqlcmd, struct span rest)
{
    struct error cause;
    char *name = take_last_argument(sqlcmd, rest);
    if (!name)
        return false;
    if (sqlcmd_has_unset_variable(name, &cause))
        return sqlcmd_fail(sqlcmd, sqlcmd->place, ":r: %s", cause.text);
    if (sqlcmd->import->forbids_files)
        return fail(sqlcmd, ":r cannot be used here");
    if (sqlcmd->depth == IMPORT_MAX_DEPTH)
        return sqlcmd_fail(sqlcmd, sqlcmd->place,
                           ":r nests deeper than the limit of %d; does a file read itself?",
                           IMPORT_MAX_DEPTH);
    if (++sqlcmd->files_read > IMPORT_MAX_FILES)
        return sqlcmd_fail(sqlcmd, sqlcmd->place, ":r reads more than the limit of %d files",
                           IMPORT_MAX_FILES);

    for (char *slash = name; (slash = strchr(slash, '\\'));)
        *slash = '/';
    const char *parent = sqlcmd->sources[sqlcmd->depth]->path;
    const char *slash = strrchr(parent, '/');
    char *path;
    if (asprintf(&path, "%.*s%s", slash && *name != '/' ? (int)(slash + 1 - parent) : 0, parent,
                 name) < 0)
        return fail(sqlcmd, "out of memory");
    struct source *source = source_open(path, IMPORT_MAX_BYTES - sqlcmd->bytes_read, &cause);
    free(path);
    return source ? push_source(sqlcmd, source, sqlcmd->depth + 1)
                  : sqlcmd_fail(sqlcmd, sqlcmd->place, ":r: %s", cause.text);
}

/* The login and password that may follow the server are left unread. */
static bool run_connect(struct sqlcmd *sqlcmd, struct span rest)
{
    const char *server = take_argument(sqlcmd, &rest);
    if (!server || !*server || *server == '-')
        return fail(sqlcmd, ":connect must be followed by a server");
    sqlcmd->line = (struct span){server, strchr(server, '\0')};
    return true;
}

static bool run_command(struct sqlcmd *sqlcmd, struct span command, struct span rest)
{
    static const char *const harmless[] = {
        ":on", ":out", ":error", ":xml", ":list", ":listvar", ":perftrace", ":help", ":serverlist"};
    if (span_is(command, ":setvar"))
        return run_setvar(sqlcmd, rest);
    if (span_is(command, ":r"))
        return run_read(sqlcmd, rest);
    if (span_is(command, ":exit") || span_is(command, ":quit"))
        return sqlcmd->has_ended = true;
    if (span_starts_with(command, "!!") || span_starts_with(command, ":!!")) {
        for (struct span at = sqlcmd->line; at.start < at.end; at.start++)
            if (span_starts_with(at, "sqlcmd") || span_starts_with(at, "osql"))
                return fail(sqlcmd, "what this shell command does to routes cannot be known; "
                                    "import an export of sys.routes instead");
        return true;
    }
    for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
        if (span_is(command, harmless[i]))
            return true;
    return fail(sqlcmd, "this is not one of the sqlcmd commands that can be followed");
}

static bool is_go(struct span line)
{
    if (!span_starts_with(line, "GO"))
        return false;
    line.start += 2;
    if (isblank((unsigned char)*line.start))
        line.start = MIN(line.start + strspn(line.start, " \t0123456789"), line.end);
    return is_blank_or_comment(line);
}

static bool read_next(struct sqlcmd *sqlcmd)
{
    if (sqlcmd->has_failed || sqlcmd->has_ended)
        return false;
    while (!source_read_line(sqlcmd->sources[sqlcmd->depth], &sqlcmd->line)) {
        if (sqlcmd->depth == 0)
            return false;
        source_free(sqlcmd->sources[sqlcmd->depth--]);
    }
    sqlcmd->place =
        (struct place){sqlcmd->files[sqlcmd->depth], sqlcmd->sources[sqlcmd->depth]->line};
    return expand(sqlcmd);
}

enum sqlcmd_line sqlcmd_read_line(struct sqlcmd *sqlcmd, bool is_within_token)
{
    while (read_next(sqlcmd)) {
        if (is_within_token)
            return SQLCMD_TEXT;
        /* Files that were joined together keep their marks. */
        if (span_starts_with(sqlcmd->line, "\xef\xbb\xbf"))
            sqlcmd->line.start += 3;
        struct span rest = span_trim(sqlcmd->line);
        if (is_go(rest))
            return SQLCMD_GO;
        if (span_is(rest, "EXIT") || span_is(rest, "QUIT")) {
            sqlcmd->has_ended = true;
            break;
        }
        if (!span_starts_with(rest, "!!") &&
            (!span_starts_with(rest, ":") || span_starts_with(rest, "::")))
            return SQLCMD_TEXT;
        struct span command = take_word(&rest);
        if (span_is(command, ":connect"))
            return run_connect(sqlcmd, rest) ? SQLCMD_CONNECT : SQLCMD_END;
        run_command(sqlcmd, command, rest);
    }
    return SQLCMD_END;
}

void sqlcmd_start(struct sqlcmd *sqlcmd, const struct import *import, struct source *source,
                  struct error *error)
{
    *sqlcmd = (struct sqlcmd){
        .import = import,
        .error = error,
        .place = {source->file.text, 1},
        .variables.ignores_case = true,
    };
    push_source(sqlcmd, source, 0);
    for (size_t i = 0; i < import->variable_count; i++) {
        const char *name = import->variables[i].name;
        set_variable(sqlcmd, (struct span){name, strchr(name, '\0')}, import->variables[i].value);
    }
}

void sqlcmd_stop(struct sqlcmd *sqlcmd)
{
    while (sqlcmd->depth > 0)
        source_free(sqlcmd->sources[sqlcmd->depth--]);
    dictionary_free(&sqlcmd->variables);
    free(sqlcmd->expanded.bytes);
    region_free(&sqlcmd->region);
}

/*
 * What sqlcmd does to a script before a server sees it: variables, :r, :connect and GO. Private to
 * lib/import. One thread at a time.
 */
#pragma once

#include "import/import.h"
#include "import/source.h"

/* A variable that is not set leaves its name between these two; only a route is troubled by it. */
#define SQLCMD_UNSET_START '\x01'
#define SQLCMD_UNSET_END '\x02'

enum sqlcmd_line {
    SQLCMD_TEXT,
    SQLCMD_GO,
    SQLCMD_CONNECT, /* `line` is the server */
    SQLCMD_END,     /* also after a failure */
};

struct place {
    const char *file;
    uint32_t line;
};

struct sqlcmd {
    const struct import *import;
    struct error *error;
    bool has_failed;
    struct span line; /* a LF or NUL follows it */
    struct place place;

    struct source *sources[IMPORT_MAX_DEPTH + 1];
    const char *files[IMPORT_MAX_DEPTH + 1];
    unsigned depth;
    bool has_ended;
    size_t files_read, bytes_read, bytes_expanded;
    struct dictionary variables;
    struct buffer expanded;
    struct region region;
};

/* `source` stays the caller's. */
void sqlcmd_start(struct sqlcmd *sqlcmd, const struct import *import, struct source *source,
                  struct error *error);
void sqlcmd_stop(struct sqlcmd *sqlcmd);

/* Within a string or a comment, a line is text whatever it looks like. */
enum sqlcmd_line sqlcmd_read_line(struct sqlcmd *sqlcmd, bool is_within_token);

/* Only the first failure is kept. Always false. */
bool sqlcmd_fail(struct sqlcmd *sqlcmd, struct place place, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* If `text` holds a variable that is not set, says so in `cause`. */
bool sqlcmd_has_unset_variable(const char *text, struct error *cause);

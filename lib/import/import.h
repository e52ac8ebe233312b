/*
 * Reads T-SQL scripts and exports of sys.routes into a catalog (docs/import.md). Errors have their
 * place. Any thread may run an import of its own; nothing here touches the working directory.
 */
#pragma once

#include "import/catalog.h"

enum {
    IMPORT_MAX_BYTES = 1 << 30, /* of a file together with those that it reads by :r */
    IMPORT_MAX_DEPTH = 16,      /* of :r */
    IMPORT_MAX_FILES = 10000,   /* read by :r for one file */
    IMPORT_MAX_VARIABLE_BYTES = 64 << 10,
    IMPORT_MAX_EXPANSION_BYTES = 256 << 20, /* that variables put into one script */
    IMPORT_MAX_NESTING = 256,               /* of blocks, conditions and parentheses */
    IMPORT_MAX_SCANNED_ROWS = 50000000,     /* by one script's conditions that name no route */
};

struct import_variable {
    const char *name;
    const char *value;
};

/* When each statement with a LIFETIME was first loaded. All zero is empty. */
struct import_lifetimes {
    struct dictionary starts;
};

/* Several files may be read with one of these. Pointers other than `catalog` may be NULL. */
struct import {
    struct catalog *catalog;
    const char *database; /* where a file names none; msdb if NULL */
    const char *origin;   /* tcp://host:port that LOCAL and loopback addresses become */
    const char *connect;  /* which :connect server's statements count */
    const struct import_variable *variables;
    size_t variable_count;
    int64_t now;
    const struct import_lifetimes *earlier_lifetimes;
    struct import_lifetimes *lifetimes; /* is added to */
    bool implies_default_route;         /* a table that a script meets first starts with it */
    bool forbids_files;                 /* :r is refused */

    bool has_met_connect; /* set by reading */
};

/* Call it before reading. Its error has no place. */
bool import_begin(struct import *import, struct error *error);

/* These tell the format by the content. `path` places errors and :r files. */
bool import_file(struct import *import, const char *path, struct error *error);
bool import_memory(struct import *import, const char *path, const void *bytes, size_t size,
                   struct error *error);

/* Call it after the last file. Its error has no place. */
bool import_end(const struct import *import, struct error *error);

void import_lifetimes_free(struct import_lifetimes *lifetimes);

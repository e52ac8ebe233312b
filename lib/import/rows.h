/* Exports of sys.routes, in their several shapes. Private to lib/import. One thread at a time. */
#pragma once

#include "base/timestamp.h"
#include "import/import.h"
#include "import/source.h"

enum {
    ROWS_DATABASE_BYTES = 4 * ROUTE_MAX_NAME_UNITS,
};

/* Those of sys.routes are in its order. */
enum column {
    COLUMN_NAME,
    COLUMN_ROUTE_ID,
    COLUMN_PRINCIPAL_ID,
    COLUMN_SERVICE,
    COLUMN_BROKER_INSTANCE,
    COLUMN_LIFETIME,
    COLUMN_ADDRESS,
    COLUMN_MIRROR_ADDRESS,
    COLUMN_DATABASE,
    COLUMN_OTHER,
};

/* An absent value has a NULL start. */
struct row {
    struct span values[COLUMN_OTHER];
    const char *database; /* if it has no such column; may be NULL */
    const char *file;
    uint32_t line;
};

/* rows.c. Errors give the cause only. */
enum column rows_find_column(struct span name);
/* Refuses an unknown column whose name is nearly that of one which may be left out. */
bool rows_check_other_column(struct span name, struct error *error);
/* `database` may be NULL. */
struct catalog_table *rows_enter_table(struct import *import, const char *database,
                                       const char *file, uint32_t line, struct error *error);
bool rows_add(struct import *import, const struct row *row, struct error *error);
/* Whether the line is like "(3 rows affected)", in any language. */
bool rows_read_footer(struct span line, uint32_t *count);
/* Whether the line is what sqlcmd prints for USE. If so, it copies the name. */
bool rows_read_context(struct span line, char database[ROWS_DATABASE_BYTES]);
/* Whether it is the dashes under a header. */
bool rows_is_ruler(struct span line);

/* dates.c */
bool dates_parse(const char *text, struct timestamp_text *iso, struct error *error);

/* The readers, whose errors have their place. */

/* rows_text.c. It takes more to convince it of text that begins like T-SQL. */
bool rows_are_text(struct source *source, bool begins_like_script);
bool rows_read_text(struct import *import, struct source *source, struct error *error);

/* rows_xml.c */
bool rows_are_xml(struct source *source);
bool rows_read_xml(struct import *import, struct source *source, struct error *error);

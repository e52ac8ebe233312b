/* Exports of sys.routes, in their several shapes. Private to lib/import. One thread at a time. */
#pragma once

#include "base/timestamp.h"
#include "import/import.h"
#include "import/source.h"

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
bool rows_add(struct import *import, const struct row *row, struct error *error);
/* Whether the line is like "(3 rows affected)", in any language. */
bool rows_read_footer(struct span line, uint32_t *count);

/* dates.c */
bool dates_parse(const char *text, struct timestamp_text *iso, struct error *error);

/* The readers, whose errors have their place. */

/* rows_text.c. It takes more to convince it of text that begins like T-SQL. */
bool rows_are_text(struct source *source, bool begins_like_script);
bool rows_read_text(struct import *import, struct source *source, struct error *error);

/* rows_xml.c */
bool rows_read_xml(struct import *import, struct source *source, struct error *error);

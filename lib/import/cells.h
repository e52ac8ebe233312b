/* Cuts a line of an export into cells. Private to lib/import. One thread at a time. */
#pragma once

#include <csv.h>

#include "import/source.h"

enum {
    CELLS_MAX = 64,
    CELLS_MAX_LINE_BYTES = 64 << 10,
};

/* They last until the next line is cut. */
struct cells {
    struct span values[CELLS_MAX];
    size_t count; /* may be more than are kept */
    struct csv_parser parser;
    size_t length;
    char text[CELLS_MAX_LINE_BYTES];
};

/* NULL if memory runs out. */
struct cells *cells_create(void);
void cells_free(struct cells *cells);

/*
 * Cuts CSV, or if the delimiter is a space, words, of which a date and its time make one. False if
 * the line is too long or leaves a quote open.
 */
bool cells_cut(struct cells *cells, struct span line, char delimiter);

/* Cuts where the runs of dashes in `ruler` begin. False if a value lies across such a place. */
bool cells_cut_by_ruler(struct cells *cells, struct span line, struct span ruler);

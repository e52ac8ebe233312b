/* Fetches the daemon's long lists (control/page.h), and prints them. Main thread. */
#pragma once

#include "remote.h"
#include "table.h"

/* Returns false when out of memory. */
typedef bool listing_take(void *owner, json_t *row);

/* Passes on each row of each page. It changes the request's cursor. */
bool listing_fetch(const char *path, json_t *request, listing_take *take, void *owner,
                   struct error *error);

/* An aligned table, or a JSON array that is printed as it comes, a row to a line. */
struct listing {
    struct table *table; /* NULL for JSON */
    size_t count;
};

/* Exits when out of memory. */
struct listing listing_begin(const struct table_column *columns, bool json);
bool listing_add(void *listing, json_t *row);
/* Without `shows_empty`, a list that has no rows prints nothing. */
void listing_end(struct listing *listing, bool shows_empty);

/* All of the above. Takes over the request, and returns the exit status. */
int listing_show(const char *path, json_t *request, const struct table_column *columns, bool json);

/* For a list whose rows are parts of fewer, such as one from each worker. */
struct listing_merge {
    const char *keys[4]; /* parts that agree in these make one row */
    json_t *(*create)(const json_t *part);
    bool (*add)(json_t *row, json_t *part);
    int (*compare)(const json_t *a, const json_t *b);
};

/* The rows as a sorted array. */
json_t *listing_gather(const char *path, json_t *request, const struct listing_merge *merge,
                       struct error *error);

/* Adds the part's number of that name to the row's. */
bool listing_sum(json_t *row, const json_t *part, const char *key);

/* Takes over `rows`, and returns the exit status. NULL is a failure with that error. */
int listing_show_rows(json_t *rows, const struct table_column *columns, bool json,
                      const struct error *error);

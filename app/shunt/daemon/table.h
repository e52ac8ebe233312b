/* Prints JSON objects as rows of aligned columns. Main thread. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* A list of them ends with an empty one. */
struct table_column {
    const char *title;
    const char *key;
    bool is_number; /* aligned to the right */
};

struct table;

/* NULL when out of memory. `columns` must outlive the table. */
struct table *table_create(const struct table_column *columns);
void table_destroy(struct table *table);

/*
 * Keeps the row's cells as text. Strings are escaped, booleans are yes and no, and what is null or
 * absent is a dash. False when out of memory.
 */
bool table_add(struct table *table, const json_t *row);

/* The rows, under their titles. */
void table_print(const struct table *table, FILE *out);

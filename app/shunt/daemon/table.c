#include "table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uniwidth.h>

#include "base/compiler.h"
#include "base/text.h"

enum {
    GAP = 2,
};

struct table {
    const struct table_column *columns;
    FILE *stream; /* writes `cells`, each with its terminator */
    char *cells;
    size_t size;
    int widths[];
};

static int width_of(const char *text)
{
    return u8_strwidth((const uint8_t *)text, "UTF-8");
}

static bool add_cell(struct table *table, size_t column, const char *text)
{
    table->widths[column] = MAX(table->widths[column], width_of(text));
    return fwrite(text, strlen(text) + 1, 1, table->stream) == 1;
}

struct table *table_create(const struct table_column *columns)
{
    size_t count = 0;
    while (columns[count].title)
        count++;
    struct table *table = calloc(1, sizeof *table + count * sizeof table->widths[0]);
    if (!table)
        return NULL;
    table->columns = columns;
    table->stream = open_memstream(&table->cells, &table->size);
    bool is_made = table->stream;
    for (size_t column = 0; column < count && is_made; column++)
        is_made = add_cell(table, column, columns[column].title);
    if (is_made)
        return table;
    table_destroy(table);
    return NULL;
}

void table_destroy(struct table *table)
{
    if (!table)
        return;
    if (table->stream)
        (void)fclose(table->stream);
    free(table->cells);
    free(table);
}

static bool add_value(struct table *table, size_t column, const json_t *value)
{
    char number[32];
    if (json_is_string(value))
        return add_cell(table, column, text_escape_string(json_string_value(value)).text);
    if (json_is_boolean(value))
        return add_cell(table, column, json_is_true(value) ? "yes" : "no");
    snprintf(number, sizeof number, "%lld", json_integer_value(value));
    return add_cell(table, column, json_is_integer(value) ? number : "-");
}

bool table_add(struct table *table, const json_t *row)
{
    for (size_t column = 0; table->columns[column].title; column++)
        if (!add_value(table, column, json_object_get(row, table->columns[column].key)))
            return false;
    return true;
}

void table_print(const struct table *table, FILE *out)
{
    (void)fflush(table->stream);
    size_t column = 0;
    for (const char *cell = table->cells; cell < table->cells + table->size;
         cell += strlen(cell) + 1) {
        int padding = table->widths[column] - width_of(cell);
        int before = table->columns[column].is_number ? padding : 0;
        if (table->columns[++column].title) {
            fprintf(out, "%*s%s%*s", before, "", cell, padding - before + GAP, "");
        } else {
            fprintf(out, "%*s%s\n", before, "", cell);
            column = 0;
        }
    }
}

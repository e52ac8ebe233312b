/* Writes T-SQL that both sqlcmd and lib/import read back unchanged. Any thread. */
#pragma once

#include <stdio.h>

#include "import/catalog.h"

/* Whether the text holds a placeholder like <name, sysname, x>, <x>, {{x}}, ${x}, #{x} or __x__. */
bool tsql_is_template(const char *text);

/* Call it first. It refuses a catalog that no script can carry; the error has its place. */
bool tsql_write_preamble(FILE *out, const struct catalog *catalog, struct error *error);

void tsql_write_use(FILE *out, const char *database);

/* Statements that replace the table's namesakes, and its default route, with these routes. */
void tsql_write_table(FILE *out, const struct catalog_table *table, int64_t now);

/* `mirror_address` may be NULL. */
void tsql_write_new_addresses(FILE *out, const char *route, const char *address,
                              const char *mirror_address);

/*
 * A route file named FILE_NAME. It must give an error that has a place and is fit to print, or
 * tables that `shunt export` writes and that read back the same.
 */
#include <libxml/parser.h>
#include <strings.h>
#include <unistr.h>

#include "base/timestamp.h"
#include "fuzz.h"
#include "import/import.h"
#include "import/tsql.h"

enum {
    NOW = 1900000000,
};

/* NULL after an error. */
static struct catalog *read_file(const char *name, const void *bytes, size_t size,
                                 struct error *error)
{
    static const struct import_variable variable = {"Host", "hub"};
    struct import import = {.catalog = catalog_create(error),
                            .variables = &variable,
                            .variable_count = 1,
                            .now = NOW,
                            .implies_default_route = true,
                            .forbids_files = true};
    if (import_memory(&import, name, bytes, size, error) && catalog_check(import.catalog, error))
        return import.catalog;
    catalog_free(import.catalog);
    return NULL;
}

static bool is_same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static void compare_rows(const struct route_definition *a, const struct route_definition *b)
{
    REQUIRE(is_same_text(a->name, b->name) && is_same_text(a->service, b->service));
    REQUIRE(is_same_text(a->broker_instance, b->broker_instance));
    REQUIRE(is_same_text(a->lifetime, b->lifetime));
    REQUIRE(is_same_text(a->address, b->address));
    REQUIRE(is_same_text(a->mirror_address, b->mirror_address));
}

static void compare_catalogs(const struct catalog *first, const struct catalog *second)
{
    const struct catalog_table *copy = second->tables;
    for (const struct catalog_table *table = first->tables; table; table = table->next) {
        REQUIRE(copy && is_same_text(table->name, copy->name));
        const struct catalog_route *a = table->routes;
        const struct catalog_route *b = copy->routes;
        for (; a && b; a = a->next, b = b->next)
            compare_rows(&a->row, &b->row);
        REQUIRE(!a && !b);
        copy = copy->next;
    }
    REQUIRE(!copy);
}

static void check_round_trip(const struct catalog *catalog)
{
    struct error error;
    char *script;
    size_t size;
    FILE *out = open_memstream(&script, &size);
    bool is_written = tsql_write_preamble(out, catalog, &error);
    for (const struct catalog_table *table = catalog->tables; table; table = table->next)
        tsql_write_table(out, table, NOW);
    fclose(out);
    if (is_written && catalog->tables) {
        struct catalog *copy = read_file("copy.sql", script, size, &error);
        if (!copy)
            fprintf(stderr, "%s\n%s\n", script, error.text);
        REQUIRE(copy);
        compare_catalogs(catalog, copy);
        catalog_free(copy);
    }
    free(script);
}

static void check_error(const char *text)
{
    REQUIRE(strncmp(text, FILE_NAME ":", strlen(FILE_NAME ":")) == 0);
    REQUIRE(!u8_check((const uint8_t *)text, strlen(text)));
    for (; *text; text++)
        REQUIRE((uint8_t)*text >= ' ');
}

/* The reader has a handler of its own, and must let nothing slip past it. */
static void on_stray_message(void *context UNUSED, const char *format, ...)
{
    fprintf(stderr, "libxml2 printed: %s\n", format);
    abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct error error;
    fuzz_restart_random();
    xmlSetGenericErrorFunc(NULL, on_stray_message);
    struct catalog *catalog = read_file(FILE_NAME, bytes, size, &error);
    if (catalog)
        check_round_trip(catalog);
    else
        check_error(error.text);
    catalog_free(catalog);
    return 0;
}

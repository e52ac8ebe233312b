/* shunt export: prints the tables of a configuration, or of route files, as T-SQL. */
#include <stdlib.h>

#include "base/text.h"
#include "config/config.h"
#include "import/tsql.h"
#include "inputs.h"

/* With a configuration, --database picks one of its tables. */
static bool read_config(const char *path, const struct import *import,
                        const struct catalog_table **only, struct error *error)
{
    struct config *config = config_load_with_text(path, import->catalog, error);
    if (!config)
        return false;
    config_free(config);
    if (!import->database)
        return true;
    *only = catalog_find_table(import->catalog, import->database);
    return (*only && (*only)->is_listed) ||
           error_set(error, "%s has no database \"%s\"", text_escape_string(path).text,
                     text_escape_string(import->database).text);
}

int command_export(const struct command *command, int argc, char **argv)
{
    struct inputs inputs = {0};
    const struct import *import = &inputs.import;
    const char *path = NULL;
    const struct command_option options[] = {
        INPUTS_OPTIONS(&inputs),
        {"config", "export this, and no FILE; --database picks a table", "FILE", .value = &path},
        {0},
    };
    command_parse(command, options, argc, argv);
    if (!path == !inputs.files.count)
        exit(command_usage_error(command, "name either files or --config"));
    if (path && (inputs.assignments.count || import->origin || import->connect))
        exit(command_usage_error(command, "--var, --origin and --connect do not go with --config"));
    inputs_begin(command, &inputs);

    struct error error;
    const struct catalog_table *only = NULL;
    bool is_done =
        (path ? read_config(path, import, &only, &error) : inputs_read(&inputs, &error)) &&
        tsql_write_preamble(stdout, import->catalog, &error);
    for (const struct catalog_table *table = import->catalog->tables; is_done && table;
         table = table->next)
        if (!only || table == only)
            tsql_write_table(stdout, table, import->now);
    inputs_free(&inputs);
    return is_done ? EXIT_SUCCESS : command_fail(&error);
}

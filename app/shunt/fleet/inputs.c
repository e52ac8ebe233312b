#include "inputs.h"

#include <stdlib.h>
#include <time.h>

void inputs_begin(const struct command *command, struct inputs *inputs)
{
    struct import *import = &inputs->import;
    struct error error;
    size_t count = inputs->assignments.count;
    struct import_variable *variables =
        command_need(region_alloc(&inputs->region, count * sizeof *variables, alignof(void *)));
    for (size_t i = 0; i < count; i++) {
        char *name =
            command_need(region_copy_string(&inputs->region, inputs->assignments.values[i]));
        char *equals = strchr(name, '=');
        if (!equals || equals == name)
            exit(command_usage_error(command, "--var takes NAME=VALUE"));
        *equals = '\0';
        variables[i] = (struct import_variable){name, equals + 1};
    }
    import->catalog = command_need(catalog_create(&error));
    import->variables = variables;
    import->variable_count = count;
    import->now = time(NULL);
    import->implies_default_route = true;
    if (!import_begin(import, &error))
        exit(command_usage_error(command, "--%s", error.text));
}

bool inputs_read(struct inputs *inputs, struct error *error)
{
    for (size_t i = 0; i < inputs->files.count; i++) {
        const char *path = inputs->files.values[i];
        if (!import_file(&inputs->import, strcmp(path, "-") == 0 ? "/dev/stdin" : path, error))
            return false;
    }
    return import_end(&inputs->import, error) && catalog_check(inputs->import.catalog, error);
}

void inputs_free(struct inputs *inputs)
{
    catalog_free(inputs->import.catalog);
    free(inputs->files.values);
    free(inputs->assignments.values);
    region_free(&inputs->region);
}

/* <include> and its <var>s. The file is read at the end tag, when all the variables are known. */
#include "config/loader.h"

bool loader_read_include(void *owner, const struct xml_tag *tag, struct error *error)
{
    struct loader *loader = owner;
    struct import *include = &loader->include;
    loader->variables = NULL;
    *include = (struct import){
        .catalog = loader->catalog,
        .database = loader->database ? loader->database->name : NULL,
        .origin = xml_value(tag, "origin"),
        .now = loader->now,
        .earlier_lifetimes = loader->previous ? &loader->previous->lifetimes : NULL,
        .lifetimes = &loader->config->lifetimes,
    };
    return import_begin(include, error) &&
           loader_string(loader, tag, "connect", &include->connect, error) &&
           loader_path(loader, tag, "file", &loader->include_path, error) &&
           loader_place(loader, tag, &loader->include_place, error);
}

bool loader_read_variable(void *owner, const struct xml_tag *tag, struct error *error)
{
    struct loader *loader = owner;
    struct import *include = &loader->include;
    include->variables = loader->variables =
        region_grow_array(&loader->config->region, loader->variables, include->variable_count,
                          sizeof *loader->variables);
    if (!loader->variables)
        return error_set(error, "out of memory");
    struct import_variable *variable = &loader->variables[include->variable_count++];
    variable->value = "";
    return loader_string(loader, tag, "name", &variable->name, error) &&
           loader_string(loader, tag, "value", &variable->value, error);
}

bool loader_end_include(void *owner, struct error *error)
{
    struct loader *loader = owner;
    return (import_file(&loader->include, loader->include_path, error) &&
            import_end(&loader->include, error)) ||
           error_prefix(error, "%s", loader->include_place);
}

/* The options by which import, export and plan read route files. Main thread. */
#pragma once

#include "command.h"
#include "import/import.h"

struct inputs {
    struct command_list files;
    struct command_list assignments;
    struct import import;
    struct region region;
};

/* clang-format off */
#define INPUTS_VARIABLE_OPTION(inputs)                                                             \
    {"var", "a sqlcmd variable; may be repeated", "NAME=VALUE", .list = &(inputs)->assignments}

#define INPUTS_OPTIONS(inputs)                                                                     \
    {COMMAND_OPERANDS, "T-SQL scripts and exports of sys.routes, applied in order", "FILE",        \
     .list = &(inputs)->files},                                                                    \
    {"database", "the table where a file names none (default: msdb)", "NAME",                      \
     .value = &(inputs)->import.database},                                                         \
    INPUTS_VARIABLE_OPTION(inputs),                                                                \
    {"origin", "what LOCAL and loopback addresses become", "tcp://HOST:PORT",                      \
     .value = &(inputs)->import.origin},                                                           \
    {"connect", "which of a script's :connect servers to follow", "SERVER",                        \
     .value = &(inputs)->import.connect}
/* clang-format on */

/* Makes `import` ready, with an empty catalog. Exits on failure. */
void inputs_begin(const struct command *command, struct inputs *inputs);

/* Reads the files, and leaves the catalog built and checked. */
bool inputs_read(struct inputs *inputs, struct error *error);

void inputs_free(struct inputs *inputs);

/* Reads a program's arguments by a table of its options. Main thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

enum {
    EXIT_USAGE = 2,
    COMMAND_MAX_OPTIONS = 32,
};

/* The values of an option that may be repeated, in order. Free `values`. */
struct command_list {
    const char **values;
    size_t count;
};

/* The name of the option that takes the arguments which are not options. */
#define COMMAND_OPERANDS ""

/* Has `value_name` with `value` or `list`, or else `flag`. The last option is an empty one. */
struct command_option {
    const char *name;
    const char *help;
    const char *value_name;
    const char **value; /* keeps what it held if the option is absent */
    struct command_list *list;
    bool *flag;
    bool required;
};

enum command_line {
    COMMAND_LINE_READ,
    COMMAND_LINE_HELP,  /* it stopped at --help or -h */
    COMMAND_LINE_WRONG, /* `error` says how */
};

/* Fills in the options from argv[1] on. It leaves getopt ready for EAL. */
enum command_line command_line_read(const struct command_option *options, int argc, char **argv,
                                    struct error *error);

/* The position of the first "--", which parts a program's options from EAL's, or else `argc`. */
int command_line_divider(int argc, char **argv);

/* One option's line of --help, without the line's end. */
void command_line_print_option(const struct command_option *option);

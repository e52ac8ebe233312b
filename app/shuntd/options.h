/* The command line of shuntd. Main thread. */
#pragma once

#include "common/command_line.h"

struct options {
    int eal_argc; /* the program's name and what comes before "--" */
    const char *config;
    const char *control;
    const char *metrics; /* NULL for the default */
};

/* Exits after --help and --version, and on wrong usage. */
struct options options_parse(int argc, char **argv);

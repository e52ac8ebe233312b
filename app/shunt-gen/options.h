/* The command line of shunt-gen. Main thread. */
#pragma once

#include "run.h"

enum mode {
    MODE_CONFIG,
    MODE_RING,
    MODE_DEVICE,
    MODE_SOCKETS,
};

struct options {
    enum mode mode;
    const struct protocol *protocol;
    struct run_settings run;
    bool json;
    char **eal; /* what follows "--", with a spare place before it for the program's name */
    int eal_count;
    struct workload workload;
};

/* False on wrong usage. Exits after --help. */
bool options_parse(struct options *options, int argc, char **argv, struct error *error);

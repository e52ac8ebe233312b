/* What `shunt doctor` reads of a machine, from /sys and /proc. It writes nothing. Main thread. */
#pragma once

#include <jansson.h>
#include <limits.h>
#include <sched.h>
#include <stdbool.h>

#include "base/compiler.h"

struct machine {
    const char *root; /* stands before each path; empty for this machine */
};

/* Empty if what was asked for is missing. */
struct machine_text {
    char text[PATH_MAX];
};

/* The first line of a file that holds `needle`, which may be empty. */
struct machine_text machine_line(const struct machine *machine, const char *needle,
                                 const char *format, ...) PRINTF_LIKE(3, 4);

/* The last part of where a symbolic link points. */
struct machine_text machine_link(const struct machine *machine, const char *format, ...)
    PRINTF_LIKE(2, 3);

/* A new array of the names in a directory, in order. */
json_t *machine_list(const struct machine *machine, const char *format, ...) PRINTF_LIKE(2, 3);

/* The CPUs or nodes that a file under /sys/devices/system lists. */
cpu_set_t machine_set(const struct machine *machine, const char *path);

/* Lists are written as the kernel writes them: "2-5,8". An empty one is valid. */
bool cpus_parse(const char *list, cpu_set_t *cpus);
struct machine_text cpus_format(const cpu_set_t *cpus);
cpu_set_t cpus_without(const cpu_set_t *cpus, const cpu_set_t *others);

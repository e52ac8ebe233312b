/* What the subcommands of `shunt` share: options, failure and JSON output. Main thread. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"
#include "common/command_line.h"

struct command {
    const char *name;
    const char *summary;
    /* argv[0] is the subcommand's name. Returns the exit status. */
    int (*run)(const struct command *command, int argc, char **argv);
};

/* Fills in the options. Exits after --help, and on wrong usage. */
void command_parse(const struct command *command, const struct command_option *options, int argc,
                   char **argv);

/* These return the exit status. */
int command_usage_error(const struct command *command, const char *format, ...) PRINTF_LIKE(2, 3);
int command_fail(const struct error *error);
/* Takes over the reference. NULL, from a json_pack() that failed, is a failure. */
int command_print_json(json_t *json);

/* Returns what was allocated, or exits if it is NULL. */
void *command_need(void *allocated);

/* The subcommands, by folder. Each is in the file of its name. */

/* check/ */
int command_check(const struct command *command, int argc, char **argv);

/* daemon/ */
int command_announce(const struct command *command, int argc, char **argv);
int command_connections(const struct command *command, int argc, char **argv);
int command_explain(const struct command *command, int argc, char **argv);
int command_forget(const struct command *command, int argc, char **argv); /* in routes.c */
int command_hops(const struct command *command, int argc, char **argv);
int command_reload(const struct command *command, int argc, char **argv);
int command_reset(const struct command *command, int argc, char **argv); /* in connections.c */
int command_routes(const struct command *command, int argc, char **argv);
int command_stats(const struct command *command, int argc, char **argv);
int command_status(const struct command *command, int argc, char **argv);
int command_top(const struct command *command, int argc, char **argv);
int command_waiting(const struct command *command, int argc, char **argv);

/* dialog/ */
int command_ping(const struct command *command, int argc, char **argv);
int command_recv(const struct command *command, int argc, char **argv);
int command_resolve(const struct command *command, int argc, char **argv);
int command_send(const struct command *command, int argc, char **argv);

/* doctor/ */
int command_doctor(const struct command *command, int argc, char **argv);

/* fleet/ */
int command_export(const struct command *command, int argc, char **argv);
int command_import(const struct command *command, int argc, char **argv);
int command_plan(const struct command *command, int argc, char **argv);

/* What the subcommands that report on a running daemon share. Main thread. */
#pragma once

#include "base/text.h"
#include "command.h"
#include "control/protocol.h"

#define REMOTE_CONTROL_OPTION(path)                                                                \
    {                                                                                              \
        "control", "the daemon's socket (" CONTROL_DEFAULT_SOCKET ")", "SOCKET", .value = (path)   \
    }

/*
 * The request for the command of the same name, with the options that were parsed as its members:
 * --dry-run is "dry_run". Exits on wrong usage. The second also checks control/filter.h's.
 */
json_t *remote_make_request(const struct command *command, const struct command_option *options);
json_t *remote_make_filtered_request(const struct command *command,
                                     const struct command_option *options);

/* `words` ends with NULL, whose position stands for none. */
size_t remote_find_word(const char *const *words, const char *word);
/* Exits if the option's value is given and is none of them. */
void remote_check_word(const struct command *command, const char *option, const char *const *words,
                       const char *value);

/*
 * Parses --control and --json, asks the daemon for the command of the same name, and prints the
 * result, by `print` unless JSON was asked for. Returns the result, or exits on failure.
 */
json_t *remote_report(const struct command *command, int argc, char **argv,
                      void (*print)(json_t *result));

/* A member of a result, fit to print. */
struct escaped_text remote_text(const json_t *object, const char *key);
json_int_t remote_number(const json_t *object, const char *key);

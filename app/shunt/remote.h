/* What the subcommands that report on a running daemon share. Main thread. */
#pragma once

#include "base/text.h"
#include "command.h"

/*
 * Parses --control and --json, asks the daemon for the command of the same name, and prints the
 * result, by `print` unless JSON was asked for. Returns the result, or exits on failure.
 */
json_t *remote_report(const struct command *command, int argc, char **argv,
                      void (*print)(json_t *result));

/* A member of a result, fit to print. */
struct escaped_text remote_text(const json_t *object, const char *key);
json_int_t remote_number(const json_t *object, const char *key);

/* What the subcommands that report on a running daemon share. Main thread. */
#pragma once

#include "command.h"

/*
 * Parses --control and --json, asks the daemon for the command of the same name, and prints the
 * result, by `print` unless JSON was asked for. Returns the result, or exits on failure.
 */
json_t *remote_report(const struct command *command, int argc, char **argv,
                      void (*print)(json_t *result));

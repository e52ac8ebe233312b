/* A program run on a message's behalf, beside the event loop. Main thread. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* `arguments[0]` is looked for on PATH. With `output` -1 it shares standard output. */
bool child_start(pid_t *child, char *const *arguments, const char *input, size_t input_length,
                 int output, struct error *error);

/* Whether it has ended. If so `failure` says how, and is empty after exit status 0. */
bool child_has_ended(pid_t child, struct error *failure);

/* Ends it and whatever it started. */
void child_kill(pid_t child);

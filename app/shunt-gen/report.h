/* Prints a run's result on standard output. Main thread. */
#pragma once

#include "run.h"

void report_json(const struct run_result *result);
void report_text(const struct run_result *result, const char *units);

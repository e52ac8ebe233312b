/* Writes parts of a configuration as XML. Main thread. */
#pragma once

#include <stdio.h>

/* Writes a space and name="value", or nothing if the value is NULL. */
void markup_attribute(FILE *out, const char *name, const char *value);

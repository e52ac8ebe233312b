/*
 * The one way to fail: return false or NULL, and leave the place and cause in a `struct error`.
 * Any thread.
 */
#pragma once

#include <stdbool.h>

#include "base/compiler.h"

struct error {
    char text[1024];
};

/* Always false, so that a caller can `return error_set(...)`. */
bool error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Puts a place, such as "routes.xml:12", and ": " before the cause. Always false. */
bool error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

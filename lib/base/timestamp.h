/* Times of day in UTC, as seconds since 1970 and as ISO 8601 text. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct timestamp_text {
    char text[32];
};

/*
 * Takes 2031-01-01T00:00:00, with a space in place of the T if need be. A fraction of a second may
 * follow and is dropped; then Z or an offset such as +02:00. Without either the time is UTC.
 */
bool timestamp_parse(const char *text, int64_t *seconds);

/* 2031-01-01T00:00:00Z */
struct timestamp_text timestamp_format(int64_t seconds);

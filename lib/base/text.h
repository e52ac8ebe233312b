/* Untrusted bytes, such as names from the wire or a file: printing and reading. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Holds any service name of printable characters whole. */
struct escaped_text {
    char text[800];
};

/*
 * Printable UTF-8 passes unchanged. A backslash or double quote gains a backslash; each byte of a
 * control, invisible or malformed character becomes \xNN. What does not fit ends in "...".
 */
struct escaped_text text_escape(const char *bytes, size_t length);

/* The same for a terminated string. */
struct escaped_text text_escape_string(const char *string);

/* Whether it can go to a terminal as it is, as text that was escaped already can. */
bool text_is_printable(const char *string);

/* How many UTF-16 units the UTF-8 would take, which is how SQL Server measures names. */
size_t text_utf16_length(const char *utf8, size_t length);

/* Takes decimal digits and nothing else, up to `max`. */
bool text_parse_number(const char *digits, size_t length, uint32_t max, uint32_t *number);

#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistr.h>

bool error_set(struct error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    /* Half a character would keep the whole text out of JSON. */
    const uint8_t *text = (const uint8_t *)error->text;
    const uint8_t *broken =
        length >= (int)sizeof error->text ? u8_check(text, sizeof error->text - 1) : NULL;
    if (broken)
        error->text[broken - text] = '\0';
    return false;
}

bool error_prefix(struct error *error, const char *format, ...)
{
    struct error cause = *error;
    struct error place;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(place.text, sizeof place.text, format, arguments);
    va_end(arguments);
    return error_set(error, "%s: %s", place.text, cause.text);
}

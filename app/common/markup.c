#include "common/markup.h"

#include <string.h>

void markup_attribute(FILE *out, const char *name, const char *value)
{
    if (!value)
        return;
    fprintf(out, " %s=\"", name);
    while (*value) {
        /* A parser would turn a bare tab or line end into a space. */
        size_t length = strcspn(value, "&<>\"\t\n\r");
        fwrite(value, 1, length, out);
        value += length;
        if (*value == '&')
            fputs("&amp;", out);
        else if (*value)
            fprintf(out, "&#%d;", *value);
        value += *value != '\0';
    }
    putc('"', out);
}

#include "base/timestamp.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

/* strptime() alone would take "31-1-1" for the year 31. In `shape`, 0 stands for any digit. */
static bool starts_like(const char *text, const char *shape)
{
    for (; *shape; text++, shape++)
        if (*shape == '0' ? !isdigit((unsigned char)*text) : *text != *shape)
            return false;
    return true;
}

bool timestamp_parse(const char *text, int64_t *seconds)
{
    struct tm time = {0};
    const char *rest = NULL;
    if (starts_like(text, "0000-00-00T00:00:00"))
        rest = strptime(text, "%FT%T", &time);
    else if (starts_like(text, "0000-00-00 00:00:00"))
        rest = strptime(text, "%F %T", &time);

    if (rest && starts_like(rest, ".0"))
        rest += 1 + strspn(rest + 1, "0123456789");
    if (rest && (*rest == 'Z' || starts_like(rest, "+00:00") || starts_like(rest, "-00:00")))
        rest = strptime(rest, "%z", &time);
    if (!rest || *rest != '\0')
        return false;

    /* timegm() turns the 30th of February into a day of March. */
    struct tm normal = time;
    *seconds = timegm(&normal) - time.tm_gmtoff;
    return normal.tm_mday == time.tm_mday && normal.tm_sec == time.tm_sec;
}

struct timestamp_text timestamp_format(int64_t seconds)
{
    struct timestamp_text result = {""};
    struct tm time;
    if (gmtime_r(&seconds, &time))
        strftime(result.text, sizeof result.text, "%FT%TZ", &time);
    return result;
}

/* The lifetime column, as SQL Server, .NET and spreadsheets print it. */
#include <ctype.h>
#include <time.h>

#include "import/rows.h"

/* Where two of these fit, they must agree. */
static const char *const day_formats[] = {
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%m/%d/%Y",  "%d/%m/%Y", "%m-%d-%Y", "%d-%m-%Y",
    "%m.%d.%Y", "%d.%m.%Y", "%b %d %Y", "%b %d, %Y", "%d %b %Y", "%d-%b-%Y", "%A, %B %d, %Y",
};

static const char *const time_formats[] = {
    " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S", " %H:%M", " %H.%M.%S", "T%H:%M", "",
};

static bool parse_time(const char *text, struct tm *time)
{
    for (size_t i = 0; i < ARRAY_SIZE(time_formats); i++) {
        struct tm attempt = *time;
        const char *rest = strptime(text, time_formats[i], &attempt);
        if (rest && rest > text && *rest == '.' && isdigit((unsigned char)rest[1]))
            rest += 1 + strspn(rest + 1, "0123456789");
        if (rest && !*rest) {
            *time = attempt;
            return true;
        }
    }
    return false;
}

static bool parse_as(const char *text, const char *day_format, int64_t *seconds)
{
    struct tm time = {0};
    const char *rest = strptime(text, day_format, &time);
    /* A year of two digits names no century. */
    if (!rest || time.tm_year < 0 || !parse_time(rest, &time))
        return false;
    int day = time.tm_mday;
    *seconds = timegm(&time);
    return time.tm_mday == day;
}

bool dates_parse(const char *text, struct timestamp_text *iso, struct error *error)
{
    int64_t seconds = 0;
    if (timestamp_parse(text, &seconds)) {
        *iso = timestamp_format(seconds);
        return true;
    }
    /* Recent .NET puts a narrow no-break space before AM and PM. */
    char plain[64] = "";
    memccpy(plain, text, '\0', sizeof plain - 1);
    char *narrow_space = strstr(plain, "\u202f");
    if (narrow_space)
        memset(narrow_space, ' ', strlen("\u202f"));

    bool is_read = false;
    for (size_t i = 0; i < ARRAY_SIZE(day_formats); i++) {
        int64_t reading;
        if (!parse_as(plain, day_formats[i], &reading))
            continue;
        if (is_read && reading != seconds)
            return error_set(error,
                             "lifetime \"%s\" is ambiguous: its day and month could be swapped; "
                             "export it as CONVERT(varchar(19), lifetime, 126)",
                             text_escape_string(text).text);
        seconds = reading;
        is_read = true;
    }
    *iso = timestamp_format(seconds);
    return is_read || error_set(error, "lifetime \"%s\" is not a time like 2031-01-31 08:30:00",
                                text_escape_string(text).text);
}

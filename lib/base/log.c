#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

enum {
    LINES_PER_SECOND = 20,
};

static _Thread_local struct log_sink *thread_sink;

void log_redirect(struct log_sink *sink)
{
    thread_sink = sink;
}

void log_print(const struct log_line *line)
{
    static const char *const names[] = {"error", "warning", "info"};
    struct timespec now;
    struct tm utc;
    char stamp[32];
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof stamp, "%FT%T", gmtime_r(&now.tv_sec, &utc));
    fprintf(stderr, "%s.%03ldZ %s: %s\n", stamp, now.tv_nsec / 1000000, names[line->level],
            line->text);
}

void log_write(enum log_level level, const char *format, ...)
{
    struct log_line line = {.level = level};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.text, sizeof line.text, format, arguments);
    va_end(arguments);
    if (thread_sink)
        thread_sink->take(thread_sink, &line);
    else
        log_print(&line);
}

bool log_limit_allows(struct log_limit *limit, uint64_t now_ms)
{
    if (limit->second != now_ms / 1000) {
        if (limit->suppressed > 0)
            log_write(LOG_LEVEL_INFO, "%u similar lines were left out", limit->suppressed);
        *limit = (struct log_limit){.second = now_ms / 1000};
    }
    if (limit->written == LINES_PER_SECOND) {
        limit->suppressed++;
        return false;
    }
    limit->written++;
    return true;
}

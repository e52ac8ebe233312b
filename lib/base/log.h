/*
 * The log, on standard error. Any thread may write to it. A thread that must not block gives
 * itself a sink, and another thread prints what collects there. Escape untrusted text first.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/compiler.h"

enum log_level {
    LOG_LEVEL_ERROR,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_INFO,
};

struct log_line {
    enum log_level level;
    char text[1020];
};

struct log_sink {
    void (*take)(struct log_sink *sink, const struct log_line *line);
};

/* Lets a burst of lines through in each second. A zeroed limit is ready; one thread only. */
struct log_limit {
    uint64_t second;
    uint32_t written;
    uint32_t suppressed;
};

void log_write(enum log_level level, const char *format, ...) PRINTF_LIKE(2, 3);

/* Whether to write another line. When lines were left out, it first logs how many. */
bool log_limit_allows(struct log_limit *limit, uint64_t now_ms);

/* For lines that a peer can cause. The arguments are evaluated only if the line is written. */
#define LOG_LIMITED(limit, now_ms, ...)                                                            \
    (log_limit_allows(limit, now_ms) ? log_write(__VA_ARGS__) : (void)0)

/* Sends the calling thread's lines to `sink`, or with NULL to standard error again. */
void log_redirect(struct log_sink *sink);

void log_print(const struct log_line *line);

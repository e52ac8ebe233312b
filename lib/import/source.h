/* A file as UTF-8 text, read line by line. Private to lib/import. Any thread. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Bytes that grow, and end in a NUL once any were added. All zero is empty. */
struct buffer {
    char *bytes;
    size_t length, size;
};

struct span {
    const char *start, *end;
};

struct source {
    char *path;
    struct escaped_text file; /* the path, fit to print */
    struct buffer text;       /* lines end in LF, and it holds no NUL */
    size_t size;              /* before decoding */
    bool is_utf16;
    const char *next;
    uint32_t line; /* the number of the one read last */
};

/* False if memory runs out. */
bool buffer_append(struct buffer *buffer, const char *bytes, size_t length);

static inline size_t span_length(struct span span)
{
    return (size_t)(span.end - span.start);
}

/* Without the spaces and tabs round it. */
struct span span_trim(struct span span);
/* These two ignore case. */
bool span_starts_with(struct span span, const char *prefix);
bool span_is(struct span span, const char *text);

/* Their errors name the file. A file of more than `max_size` bytes is past IMPORT_MAX_BYTES. */
struct source *source_open(const char *path, size_t max_size, struct error *error);
struct source *source_from_memory(const char *path, const void *bytes, size_t size,
                                  struct error *error);
void source_free(struct source *source);

/* The line comes without its LF. False after the last. */
bool source_read_line(struct source *source, struct span *line);
void source_rewind(struct source *source);

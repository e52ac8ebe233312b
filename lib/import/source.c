#include "import/source.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "import/import.h"

enum {
    READ_SIZE = 64 << 10,
};

static bool reserve(struct buffer *buffer, size_t more)
{
    if (buffer->size - buffer->length > more)
        return true;
    size_t size = MAX(2 * buffer->size, buffer->length + more + 64);
    char *bytes = realloc(buffer->bytes, size);
    if (bytes)
        *buffer = (struct buffer){bytes, buffer->length, size};
    return bytes;
}

bool buffer_append(struct buffer *buffer, const char *bytes, size_t length)
{
    if (!reserve(buffer, length))
        return false;
    *(char *)mempcpy(buffer->bytes + buffer->length, bytes, length) = '\0';
    buffer->length += length;
    return true;
}

struct span span_trim(struct span span)
{
    while (span.start < span.end && (*span.start == ' ' || *span.start == '\t'))
        span.start++;
    while (span.start < span.end && (span.end[-1] == ' ' || span.end[-1] == '\t'))
        span.end--;
    return span;
}

bool span_starts_with(struct span span, const char *prefix)
{
    size_t length = strlen(prefix);
    return span_length(span) >= length && strncasecmp(span.start, prefix, length) == 0;
}

bool span_is(struct span span, const char *text)
{
    return span_length(span) == strlen(text) && span_starts_with(span, text);
}

static bool refuse_size(struct error *error)
{
    return error_set(error, "the input is larger than the limit of %d GiB", IMPORT_MAX_BYTES >> 30);
}

static bool read_all(int descriptor, size_t max_size, struct buffer *buffer, struct error *error)
{
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        return error_set(error, "cannot open: %s", strerror(errno));
    if ((size_t)status.st_size > max_size)
        return refuse_size(error);
    for (size_t more = (size_t)status.st_size + READ_SIZE; reserve(buffer, more);
         more = READ_SIZE) {
        ssize_t count = TEMP_FAILURE_RETRY(read(descriptor, buffer->bytes + buffer->length, more));
        if (count < 0)
            return error_set(error, "cannot read: %s", strerror(errno));
        if ((buffer->length += (size_t)count) > max_size)
            return refuse_size(error);
        if (count == 0)
            return buffer_append(buffer, "", 0);
    }
    return error_set(error, "out of memory");
}

static bool decode_utf16(struct buffer *text, struct error *error)
{
    struct buffer utf8 = {0};
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return error_set(error, "cannot decode UTF-16: %s", strerror(errno));
    bool is_done = reserve(&utf8, text->length / 2 * 3);
    if (is_done) {
        char *in = text->bytes;
        char *out = utf8.bytes;
        size_t room = utf8.size - 1;
        is_done = iconv(converter, &in, &text->length, &out, &room) != (size_t)-1 ||
                  error_set(error, "the UTF-16 is broken at byte %td", in - text->bytes);
        *out = '\0';
        utf8.length = (size_t)(out - utf8.bytes);
        free(text->bytes);
        *text = utf8;
    } else {
        error_set(error, "out of memory");
    }
    iconv_close(converter);
    return is_done;
}

static void unify_line_ends(struct buffer *text)
{
    char *out = strchr(text->bytes, '\r');
    if (!out)
        return;
    for (const char *in = out; *in;) {
        in += in[1] == '\n' ? 2 : 1;
        *out++ = '\n';
        size_t length = (size_t)(strchrnul(in, '\r') - in);
        out = (char *)memmove(out, in, length) + length;
        in += length;
    }
    *out = '\0';
    text->length = (size_t)(out - text->bytes);
}

static bool decode(struct source *source, struct error *error)
{
    struct buffer *text = &source->text;
    source->size = text->length;
    source->is_utf16 =
        strncmp(text->bytes, "\xff\xfe", 2) == 0 || strncmp(text->bytes, "\xfe\xff", 2) == 0;
    if (source->is_utf16 && !decode_utf16(text, error))
        return false;
    if (strlen(text->bytes) != text->length)
        return error_set(error, "it holds NUL bytes; save it as text, in UTF-8 or in UTF-16 with "
                                "a byte order mark");
    /* "copy /a" ends a file with Ctrl-Z. */
    if (text->length && text->bytes[text->length - 1] == '\x1a')
        text->bytes[--text->length] = '\0';
    unify_line_ends(text);
    source_rewind(source);
    return true;
}

/* Takes over `text`. */
static struct source *create(const char *path, struct buffer text, bool is_read,
                             struct error *error)
{
    struct source *source = calloc(1, sizeof *source);
    if (source)
        *source = (struct source){.path = strdup(path), text_escape_string(path), text};
    else
        free(text.bytes);
    if (is_read && text.bytes &&
        (source && source->path ? decode(source, error) : error_set(error, "out of memory")))
        return source;
    error_prefix(error, "%s", text_escape_string(path).text);
    source_free(source);
    return NULL;
}

struct source *source_open(const char *path, size_t max_size, struct error *error)
{
    struct buffer text = {0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    bool is_read = read_all(descriptor, max_size, &text, error);
    if (descriptor >= 0)
        close(descriptor);
    return create(path, text, is_read, error);
}

struct source *source_from_memory(const char *path, const void *bytes, size_t size,
                                  struct error *error)
{
    struct buffer text = {0};
    bool is_read = size > IMPORT_MAX_BYTES ? refuse_size(error)
                                           : buffer_append(&text, size ? bytes : "", size) ||
                                                 error_set(error, "out of memory");
    return create(path, text, is_read, error);
}

void source_free(struct source *source)
{
    if (!source)
        return;
    free(source->path);
    free(source->text.bytes);
    free(source);
}

bool source_read_line(struct source *source, struct span *line)
{
    if (!*source->next)
        return false;
    *line = (struct span){source->next, strchrnul(source->next, '\n')};
    source->next = line->end + (*line->end == '\n');
    source->line++;
    return true;
}

void source_rewind(struct source *source)
{
    source->line = 0;
    source->next = source->text.bytes;
    while (strncmp(source->next, "\xef\xbb\xbf", 3) == 0)
        source->next += 3;
}

/*
 * On libxml2's SAX interface, since its xmlTextReader counts an element's line only up to 65,535.
 * A DOCTYPE is refused, so there is no entity to expand and nothing outside the file is ever read.
 */
#include "config/xml.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <libxml/parser.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

enum {
    MAX_DEPTH = 8, /* deeper than any table of elements goes */
};

/* The five pointers that SAX gives for each attribute. */
struct sax_attribute {
    const char *name, *prefix, *uri, *value, *value_end;
};

struct reader {
    xmlParserCtxt *parser;
    int descriptor;
    struct escaped_text file;
    void *owner;
    struct error *error;
    bool failed;
    uint64_t bytes_read;
    uint64_t bytes_at_last_event;
    unsigned depth;
    const struct xml_element *open[MAX_DEPTH]; /* [0] stands for the document */
    char values[XML_MAX_TAG_BYTES];
};

static bool is_space(char character)
{
    return character == ' ' || character == '\t' || character == '\n' || character == '\r';
}

static uint32_t count_lines(const xmlChar *from, const xmlChar *to)
{
    uint32_t count = 0;
    while ((from = memchr(from, '\n', (size_t)(to - from)))) {
        from++;
        count++;
    }
    return count;
}

static uint32_t current_line(const struct reader *reader)
{
    return (uint32_t)reader->parser->input->line;
}

/* The parser stands at the end of a start tag, in which no other "<" can be. */
static uint32_t line_of_tag(const struct reader *reader)
{
    const xmlParserInput *input = reader->parser->input;
    const xmlChar *start = memrchr(input->base, '<', (size_t)(input->cur - input->base));
    return current_line(reader) - (start ? count_lines(start, input->cur) : 0);
}

/* Adds the place to the cause. The parser hears nothing more, and runs out of input. */
static void fail_at(struct reader *reader, uint32_t line)
{
    error_prefix(reader->error, "%s:%u", reader->file.text, line);
    reader->failed = true;
}

static void append_name(struct error *error, bool is_first, const char *name)
{
    struct error before = *error;
    error_set(error, "%s%s%s", before.text, is_first ? "; expected: " : ", ", name);
}

static const struct xml_element *find_element(const struct xml_element *parent, const char *name,
                                              const char *uri, struct error *error)
{
    for (const struct xml_element *child = parent->children; child && child->name; child++) {
        if (uri || strcmp(child->name, name) != 0)
            continue;
        if (!child->refusal)
            return child;
        error_set(error, "<%s>: %s", name, child->refusal);
        return NULL;
    }
    error_set(error, "unknown element <%s> %s%s%s%s", text_escape_string(name).text,
              uri ? "(of another namespace) " : "", parent->name ? "in <" : "at the top",
              parent->name ?: "", parent->name ? ">" : "");
    for (const struct xml_element *child = parent->children; child && child->name; child++)
        if (!child->refusal)
            append_name(error, child == parent->children, child->name);
    return NULL;
}

static const struct xml_attribute *find_attribute(const struct xml_element *element,
                                                  const struct sax_attribute *given,
                                                  struct error *error)
{
    for (const struct xml_attribute *known = element->attributes; known->name; known++)
        if (!given->uri && strcmp(known->name, given->name) == 0)
            return known;
    error_set(error, "unknown attribute \"%s\" on <%s>", text_escape_string(given->name).text,
              element->name);
    for (const struct xml_attribute *known = element->attributes; known->name; known++)
        append_name(error, known == element->attributes, known->name);
    return NULL;
}

/* Editors add this to find the XSD. */
static bool is_schema_hint(const struct sax_attribute *given)
{
    return given->uri && strcmp(given->uri, "http://www.w3.org/2001/XMLSchema-instance") == 0 &&
           strcmp(given->name, "noNamespaceSchemaLocation") == 0;
}

static bool refuse_long_tag(struct error *error)
{
    return error_set(error, "a tag is longer than the limit of %d KiB", XML_MAX_TAG_BYTES >> 10);
}

static bool take_values(struct reader *reader, struct xml_tag *tag,
                        const struct sax_attribute *given, int count)
{
    char *room = reader->values;
    for (; count > 0; count--, given++) {
        if (is_schema_hint(given))
            continue;
        const struct xml_attribute *known = find_attribute(tag->element, given, reader->error);
        if (!known)
            return false;
        const char *start = given->value;
        const char *end = given->value_end;
        while (!(known->flags & XML_VERBATIM) && start < end && is_space(*start))
            start++;
        while (!(known->flags & XML_VERBATIM) && start < end && is_space(end[-1]))
            end--;
        if (end - start >= reader->values + sizeof reader->values - room)
            return refuse_long_tag(reader->error);

        assert(known - tag->element->attributes < XML_MAX_ATTRIBUTES);
        tag->values[known - tag->element->attributes] = start < end ? room : NULL;
        room = mempcpy(room, start, (size_t)(end - start));
        *room++ = '\0';
    }
    return true;
}

static bool check_required(const struct xml_tag *tag, struct error *error)
{
    const struct xml_attribute *attributes = tag->element->attributes;
    for (size_t i = 0; attributes[i].name; i++)
        if (attributes[i].flags & XML_REQUIRED && !tag->values[i])
            return error_set(error, "<%s> needs a value for \"%s\"", tag->element->name,
                             attributes[i].name);
    return true;
}

const char *xml_value(const struct xml_tag *tag, const char *attribute)
{
    size_t i = 0;
    while (strcmp(tag->element->attributes[i].name, attribute) != 0)
        i++;
    return tag->values[i];
}

static void on_start(void *context, const xmlChar *name, const xmlChar *prefix UNUSED,
                     const xmlChar *uri, int namespace_count UNUSED,
                     const xmlChar **namespaces UNUSED, int attribute_count,
                     int defaulted_count UNUSED, const xmlChar **attributes)
{
    struct reader *reader = context;
    if (reader->failed)
        return;
    reader->bytes_at_last_event = reader->bytes_read;
    struct xml_tag tag = {
        .element = find_element(reader->open[reader->depth], (const char *)name, (const char *)uri,
                                reader->error),
        .file = reader->file.text,
        .line = line_of_tag(reader),
    };
    if (tag.element &&
        take_values(reader, &tag, (const struct sax_attribute *)attributes, attribute_count) &&
        check_required(&tag, reader->error) &&
        tag.element->read(reader->owner, &tag, reader->error))
        reader->open[++reader->depth] = tag.element;
    else
        fail_at(reader, tag.line);
}

static void on_end(void *context, const xmlChar *name UNUSED, const xmlChar *prefix UNUSED,
                   const xmlChar *uri UNUSED)
{
    struct reader *reader = context;
    if (reader->failed)
        return;
    const struct xml_element *element = reader->open[reader->depth--];
    reader->failed = element->end && !element->end(reader->owner, reader->error);
}

static void on_text(void *context, const xmlChar *text, int length)
{
    struct reader *reader = context;
    const xmlChar *end = text + length;
    reader->bytes_at_last_event = reader->bytes_read;
    while (text < end && is_space((char)*text))
        text++;
    if (reader->failed || text == end)
        return;
    /* The text is not repeated: it may be a pasted script with a password in it. */
    error_set(reader->error, "<%s> holds text; values belong in attributes",
              reader->open[reader->depth]->name);
    fail_at(reader, current_line(reader) - count_lines(text, end));
}

static void on_doctype(void *context, const xmlChar *name UNUSED, const xmlChar *public_id UNUSED,
                       const xmlChar *system_id UNUSED)
{
    struct reader *reader = context;
    if (!reader->failed) {
        error_set(reader->error, "a DOCTYPE is not allowed, nor are entities");
        fail_at(reader, current_line(reader));
    }
    xmlStopParser(reader->parser);
}

/* The type of `problem` gained a const in libxml2 2.12, hence the cast where this is named. */
static void on_error(void *context, const xmlError *problem)
{
    struct reader *reader = context;
    if (reader->failed || problem->level < XML_ERR_ERROR)
        return;
    const char *message = problem->message ?: "";
    error_set(reader->error, "not well-formed XML: %s",
              text_escape(message, strcspn(message, "\n")).text);
    fail_at(reader, problem->line ? (uint32_t)problem->line : current_line(reader));
}

static bool refuse_large_file(struct error *error)
{
    return error_set(error, "the file is larger than the limit of %llu GiB",
                     XML_MAX_FILE_BYTES >> 30);
}

/* libxml2 takes quadratic time over one tag's attributes, so a long tag is cut off unparsed. */
static int on_read(void *context, char *buffer, int size)
{
    struct reader *reader = context;
    if (reader->failed)
        return 0;
    if (reader->parser->instate == XML_PARSER_COMMENT)
        reader->bytes_at_last_event = reader->bytes_read;

    ssize_t count = TEMP_FAILURE_RETRY(read(reader->descriptor, buffer, (size_t)size));
    if (count < 0)
        error_set(reader->error, "cannot read: %s", strerror(errno));
    else if (reader->bytes_read - reader->bytes_at_last_event > XML_MAX_TAG_BYTES)
        refuse_long_tag(reader->error);
    else if ((reader->bytes_read += (uint64_t)count) > XML_MAX_FILE_BYTES)
        refuse_large_file(reader->error);
    else
        return (int)count;
    fail_at(reader, current_line(reader));
    return 0;
}

static bool parse(struct reader *reader)
{
    xmlSAXHandler handler = {
        .initialized = XML_SAX2_MAGIC,
        .startElementNs = on_start,
        .endElementNs = on_end,
        .characters = on_text,
        .ignorableWhitespace = on_text,
        .cdataBlock = on_text,
        .internalSubset = on_doctype,
    };
    xmlInitParser();
    reader->parser =
        xmlCreateIOParserCtxt(&handler, reader, on_read, NULL, reader, XML_CHAR_ENCODING_NONE);
    if (!reader->parser)
        return error_set(reader->error, "out of memory");
    /* Without NOENT, SAX hands over "&amp;" as "&#38;". */
    xmlCtxtUseOptions(reader->parser, XML_PARSE_NONET | XML_PARSE_NOENT);

    /* This handler, which is the thread's own, also hears the decoder and the input layer. */
    xmlSetStructuredErrorFunc(reader, (xmlStructuredErrorFunc)on_error);
    bool well_formed = xmlParseDocument(reader->parser) == 0;
    xmlSetStructuredErrorFunc(NULL, NULL);
    xmlFreeParserCtxt(reader->parser);
    return !reader->failed &&
           (well_formed || error_set(reader->error, "%s: not well-formed XML", reader->file.text));
}

static bool open_file(struct reader *reader, const char *path)
{
    struct stat status;
    reader->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (reader->descriptor < 0 || fstat(reader->descriptor, &status) != 0)
        return error_set(reader->error, "cannot open: %s", strerror(errno));
    if (S_ISDIR(status.st_mode))
        return error_set(reader->error, "cannot open: %s", strerror(EISDIR));
    return (uint64_t)status.st_size <= XML_MAX_FILE_BYTES || refuse_large_file(reader->error);
}

bool xml_read_file(const char *path, const struct xml_element *roots, void *owner,
                   struct error *error)
{
    struct reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return error_set(error, "out of memory");
    struct xml_element document = {.children = roots};
    reader->file = text_escape_string(path);
    reader->owner = owner;
    reader->error = error;
    reader->open[0] = &document;

    bool done =
        open_file(reader, path) ? parse(reader) : error_prefix(error, "%s", reader->file.text);
    if (reader->descriptor >= 0)
        close(reader->descriptor);
    free(reader);
    return done;
}

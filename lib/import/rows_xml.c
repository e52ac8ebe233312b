/*
 * FOR XML RAW, AUTO and PATH, whose columns are attributes or elements, and the <database> elements
 * that `shunt import` prints. The text is parsed inside a root of our own, which lets it have none,
 * and leaves no place for a DOCTYPE or its entities.
 */
#include <libxml/parser.h>
#include <stdlib.h>
#include <unistr.h>

#include "import/rows.h"

enum {
    MAX_DEPTH = 16,
    MAX_TAG_BYTES = 16 << 10, /* libxml2 takes quadratic time over one tag's attributes */
    CHUNK_BYTES = 4 << 10,
    SERVER_ROW_UNITS = 2033, /* a server cuts FOR XML into rows of this length, anywhere */
    SAX_POINTERS = 5,        /* for each attribute: its name, prefix, URI, value and value's end */
};

struct reader {
    struct import *import;
    struct source *source;
    xmlParserCtxt *parser;
    struct error *error;
    bool has_failed;
    size_t bytes_since_event;
    unsigned depth;
    unsigned row_depth; /* of the element whose columns are being gathered, or 0 */
    uint32_t row_line;
    enum column open_column;
    bool has_column[COLUMN_OTHER];
    struct buffer values[COLUMN_OTHER];
    struct buffer stray_text;
    const char *database; /* of an enclosing <database> */
    unsigned database_depth;
    size_t rows_and_tables;
    uint32_t lines_unseen; /* line ends that the parser was not given */
    char context[ROWS_DATABASE_BYTES];
};

static uint32_t current_line(const struct reader *reader)
{
    return (uint32_t)reader->parser->input->line + reader->lines_unseen;
}

/* Adds the place to a cause. The parser hears nothing more. */
static void fail_at(struct reader *reader, uint32_t line, const char *cause)
{
    if (!reader->has_failed)
        error_set(reader->error, "%s:%u: %s", reader->source->file.text, line, cause);
    reader->has_failed = true;
}

static void append(struct reader *reader, struct buffer *buffer, const xmlChar *start,
                   const xmlChar *end)
{
    if (!buffer_append(buffer, (const char *)start, (size_t)(end - start)))
        fail_at(reader, current_line(reader), "out of memory");
}

static struct row take_row(struct reader *reader)
{
    struct row row = {.database = reader->database
                                      ?: *reader->context && !reader->import->database
                                         ? reader->context
                                         : NULL,
                      .file = reader->source->file.text,
                      .line = reader->row_line};
    for (enum column column = 0; column < COLUMN_OTHER; column++) {
        struct buffer *value = &reader->values[column];
        if (value->length)
            row.values[column] = (struct span){value->bytes, value->bytes + value->length};
        value->length = 0;
        reader->has_column[column] = false;
    }
    reader->row_depth = 0;
    reader->rows_and_tables++;
    return row;
}

static void end_row(struct reader *reader)
{
    struct error cause;
    struct row row = take_row(reader);
    if (!reader->has_failed && !rows_add(reader->import, &row, &cause))
        fail_at(reader, row.line, cause.text);
}

static void begin_column(struct reader *reader, enum column column, unsigned row_depth)
{
    /* FOR XML PATH('') puts nothing round a row, which begins with its name. */
    if (column == COLUMN_NAME && reader->has_column[column] && row_depth == reader->row_depth)
        end_row(reader);
    if (reader->has_column[column] || (reader->row_depth && reader->row_depth != row_depth))
        fail_at(reader, current_line(reader), "expected one element for each row of sys.routes");
    if (!reader->row_depth)
        reader->row_line = current_line(reader);
    reader->row_depth = row_depth;
    reader->has_column[column] = true;
}

static enum column find_column(struct reader *reader, const xmlChar *text)
{
    struct span name = {(const char *)text, strchr((const char *)text, '\0')};
    struct error cause;
    enum column column = rows_find_column(name);
    if (column == COLUMN_OTHER && !rows_check_other_column(name, &cause))
        fail_at(reader, current_line(reader), cause.text);
    return column;
}

static bool describe_database(struct catalog *catalog, struct catalog_table *table,
                              const struct row *row, struct error *error)
{
    const char *instance = row->values[COLUMN_BROKER_INSTANCE].start;
    const char *address = row->values[COLUMN_ADDRESS].start;
    if (!catalog_keep(catalog, "broker instance", &instance, error) ||
        !catalog_keep(catalog, "address", &address, error))
        return false;
    table->broker_instance = instance ?: table->broker_instance;
    table->address = address ?: table->address;
    return true;
}

/* A <database> or its <service>, whose attributes were gathered like a row's. */
static void describe_table(struct reader *reader, bool is_service)
{
    struct catalog *catalog = reader->import->catalog;
    struct error cause;
    struct row row = take_row(reader);
    const char *name = row.values[COLUMN_NAME].start ?: "";
    struct catalog_table *table = catalog_enter_table(catalog, is_service ? reader->database : name,
                                                      row.file, row.line, &cause);
    if (!table || !(is_service ? catalog_add_service(catalog, table, name, &cause)
                               : describe_database(catalog, table, &row, &cause))) {
        fail_at(reader, row.line, cause.text);
    } else if (!is_service) {
        table->is_listed = true;
        reader->database = table->name;
        reader->database_depth = reader->depth;
    }
}

static void on_start(void *context, const xmlChar *name, const xmlChar *prefix UNUSED,
                     const xmlChar *uri UNUSED, int namespace_count UNUSED,
                     const xmlChar **namespaces UNUSED, int attribute_count,
                     int defaulted_count UNUSED, const xmlChar **attributes)
{
    struct reader *reader = context;
    reader->bytes_since_event = 0;
    if (++reader->depth > MAX_DEPTH)
        fail_at(reader, current_line(reader), "elements nest too deeply for an export");
    if (xmlStrEqual(name, BAD_CAST "shunt") || xmlStrEqual(name, BAD_CAST "include"))
        fail_at(reader, current_line(reader), "this is a configuration, not an export");
    if (reader->has_failed)
        return;

    bool has_columns = false;
    for (; attribute_count > 0; attribute_count--, attributes += SAX_POINTERS) {
        enum column column = find_column(reader, attributes[0]);
        if (column == COLUMN_OTHER)
            continue;
        begin_column(reader, column, reader->depth);
        append(reader, &reader->values[column], attributes[3], attributes[4]);
        has_columns = true;
    }
    bool is_service = reader->database && xmlStrEqual(name, BAD_CAST "service");
    if (has_columns && (is_service || xmlStrEqual(name, BAD_CAST "database")))
        describe_table(reader, is_service);
    reader->open_column = has_columns ? COLUMN_OTHER : find_column(reader, name);
    if (reader->open_column != COLUMN_OTHER)
        begin_column(reader, reader->open_column, reader->depth - 1);
}

/* Outside the rows, only a footer may stand. */
static void check_stray_text(struct reader *reader)
{
    uint32_t count;
    if (reader->stray_text.length == 0)
        return;
    const char *text = reader->stray_text.bytes;
    text += strspn(text, " \t\n");
    struct span line = {text, strchrnul(text, '\n')};
    if (*text && !rows_read_footer(line, &count))
        fail_at(reader, current_line(reader), "text stands outside the rows of the export");
    reader->stray_text.length = 0;
}

static void on_end(void *context, const xmlChar *name UNUSED, const xmlChar *prefix UNUSED,
                   const xmlChar *uri UNUSED)
{
    struct reader *reader = context;
    check_stray_text(reader);
    reader->open_column = COLUMN_OTHER;
    if (reader->depth == reader->row_depth)
        end_row(reader);
    if (reader->depth-- == reader->database_depth)
        reader->database = NULL;
}

static void on_text(void *context, const xmlChar *text, int length)
{
    struct reader *reader = context;
    reader->bytes_since_event = 0;
    if (reader->open_column != COLUMN_OTHER)
        append(reader, &reader->values[reader->open_column], text, text + length);
    else if (reader->depth == 1)
        append(reader, &reader->stray_text, text, text + length);
}

/* The type of `problem` gained a const in libxml2 2.12, hence the cast where this is named. */
static void on_error(void *context, const xmlError *problem)
{
    struct reader *reader = context;
    struct error cause;
    const char *message = problem->message ?: "";
    error_set(&cause, "not well-formed XML: %s", text_escape(message, strcspn(message, "\n")).text);
    if (problem->level >= XML_ERR_ERROR)
        fail_at(reader, (uint32_t)MAX(problem->line, 1) + reader->lines_unseen, cause.text);
}

static void feed(struct reader *reader, const char *text, const char *end)
{
    for (size_t length; !reader->has_failed && (length = MIN((size_t)(end - text), CHUNK_BYTES));) {
        if ((reader->bytes_since_event += length) > MAX_TAG_BYTES + CHUNK_BYTES)
            fail_at(reader, current_line(reader),
                    "a tag or comment is longer than the limit of 16 KiB");
        else
            xmlParseChunk(reader->parser, text, (int)length, false);
        text += length;
    }
}

static void feed_string(struct reader *reader, const char *text)
{
    feed(reader, text, strchr(text, '\0'));
}

/* Joins the lines that are a server's rows. */
static void feed_lines(struct reader *reader, const char *text)
{
    for (struct span line; source_read_line(reader->source, &line);) {
        if (*line.end && line.end > text && span_length(line) >= SERVER_ROW_UNITS &&
            text_utf16_length(line.start, span_length(line)) == SERVER_ROW_UNITS) {
            feed(reader, text, line.end);
            text = line.end + 1;
            reader->lines_unseen++;
        }
    }
    feed_string(reader, text);
}

/* Passes what sqlcmd and SSMS print first, among it the name that a server gives the column. */
static void skip_heading(struct source *source, char context[ROWS_DATABASE_BYTES])
{
    for (struct span line;; source_read_line(source, &line)) {
        line = span_trim((struct span){source->next, strchrnul(source->next, '\n')});
        if (!*source->next ||
            (line.start < line.end && !rows_is_ruler(line) &&
             !span_starts_with(line, "XML_F52E2B61-") && !rows_read_context(line, context)))
            return;
    }
}

bool rows_are_xml(struct source *source)
{
    char context[ROWS_DATABASE_BYTES];
    skip_heading(source, context);
    bool is_xml = source->next[strspn(source->next, " \t")] == '<';
    source_rewind(source);
    return is_xml;
}

static void parse(struct reader *reader)
{
    struct source *source = reader->source;
    skip_heading(source, reader->context);
    reader->lines_unseen = source->line;
    const char *text = source->next + strspn(source->next, " \t");
    const char *doctype = strstr(text, "<!DOCTYPE");
    if (doctype) {
        struct span line;
        while (source_read_line(source, &line) && line.end < doctype)
            continue;
        fail_at(reader, source->line, "a DOCTYPE is not allowed, nor are entities");
    }
    /* A declaration is believed only of text that is not UTF-8: tools leave stale ones. */
    const char *body = strncmp(text, "<?xml ", strlen("<?xml ")) == 0 ? strstr(text, "?>") : NULL;
    body = body ? body + strlen("?>") : text;
    if (body > text && u8_check((const uint8_t *)body, strlen(body)))
        feed(reader, text, body);
    feed_string(reader, "<export>");
    feed_lines(reader, body);
    feed_string(reader, "</export>");
    if (!reader->has_failed && xmlParseChunk(reader->parser, "", 0, true) != 0)
        fail_at(reader, current_line(reader), "not well-formed XML");
    if (reader->rows_and_tables == 0)
        fail_at(reader, 1, "the XML holds no row of sys.routes");
}

bool rows_read_xml(struct import *import, struct source *source, struct error *error)
{
    xmlSAXHandler handler = {
        .initialized = XML_SAX2_MAGIC,
        .startElementNs = on_start,
        .endElementNs = on_end,
        .characters = on_text,
        .ignorableWhitespace = on_text,
        .cdataBlock = on_text,
        .serror = (xmlStructuredErrorFunc)on_error,
    };
    struct reader reader = {
        .import = import, .source = source, .error = error, .open_column = COLUMN_OTHER};
    xmlInitParser();
    reader.parser = xmlCreatePushParserCtxt(&handler, &reader, NULL, 0, NULL);
    if (!reader.parser)
        return error_set(error, "out of memory");
    xmlCtxtUseOptions(reader.parser, XML_PARSE_NONET | XML_PARSE_NOENT);
    /* A failure to decode bypasses the parser's own handler, for this thread's. */
    xmlStructuredErrorFunc outer_handler = xmlStructuredError;
    void *outer_context = xmlStructuredErrorContext;
    xmlSetStructuredErrorFunc(&reader, handler.serror);
    parse(&reader);
    xmlSetStructuredErrorFunc(outer_context, outer_handler);

    xmlFreeParserCtxt(reader.parser);
    for (enum column column = 0; column < COLUMN_OTHER; column++)
        free(reader.values[column].bytes);
    free(reader.stray_text.bytes);
    return !reader.has_failed;
}

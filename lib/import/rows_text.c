/* Grid copies, CSV, and the text that sqlcmd and SSMS print. */
#include <ctype.h>
#include <stdlib.h>

#include "import/cells.h"
#include "import/rows.h"

enum {
    MAX_TITLE_LINES = 32,
    SYS_ROUTES_COLUMNS = COLUMN_MIRROR_ADDRESS + 1,
};

struct reader {
    struct import *import;
    struct source *source;
    struct cells *cells;
    char delimiter;
    enum column columns[CELLS_MAX];
    size_t column_count;
    struct span header; /* this and the next have a NULL start if there is none */
    struct span ruler;  /* only where columns are of fixed width */
    char database[ROWS_DATABASE_BYTES];
    uint32_t rows_since_footer;
    bool is_padded;      /* as whatever has dashes under its header is */
    bool may_be_mangled; /* by Windows PowerShell's default encoding */
};

static bool is_number(struct span value)
{
    uint32_t number;
    value = span_trim(value);
    return text_parse_number(value.start, span_length(value), UINT32_MAX, &number);
}

static bool has_column(const struct reader *reader, enum column column, size_t before)
{
    for (size_t i = 0; i < before; i++)
        if (reader->columns[i] == column)
            return true;
    return false;
}

/* Whether the line is a header or a row of all eight columns, with this delimiter. */
static bool try_layout(struct reader *reader, struct span line, char delimiter)
{
    const struct cells *cells = reader->cells;
    if (!cells_cut(reader->cells, line, delimiter) || cells->count > CELLS_MAX)
        return false;
    size_t count = reader->column_count = cells->count;
    reader->delimiter = delimiter;
    for (size_t i = 0; i < count; i++)
        reader->columns[i] = rows_find_column(cells->values[i]);
    if (has_column(reader, COLUMN_NAME, count) && has_column(reader, COLUMN_ADDRESS, count)) {
        reader->header = line;
        return true;
    }
    /* Words alone might be a sentence or a statement. */
    if (count < SYS_ROUTES_COLUMNS ||
        (delimiter == ' ' && !is_number(cells->values[COLUMN_ROUTE_ID])))
        return false;
    struct span address = span_trim(cells->values[COLUMN_ADDRESS]);
    reader->column_count = SYS_ROUTES_COLUMNS;
    for (enum column column = 0; column < (enum column)SYS_ROUTES_COLUMNS; column++)
        reader->columns[column] = column;
    return span_starts_with(address, "tcp:") || span_is(address, "LOCAL") ||
           span_is(address, "TRANSPORT");
}

static struct span peek_line(const struct source *source)
{
    return (struct span){source->next, strchrnul(source->next, '\n')};
}

/* Leaves the source after the line that gave the layout. */
static bool find_layout(struct reader *reader)
{
    struct span line;
    while (reader->source->line < MAX_TITLE_LINES && source_read_line(reader->source, &line))
        for (const char *delimiter = "\t,;| "; *delimiter; delimiter++)
            if (try_layout(reader, line, *delimiter))
                return true;
    return false;
}

bool rows_are_text(struct source *source, bool begins_like_script)
{
    struct reader reader = {.source = source, .cells = cells_create()};
    bool is_found = reader.cells && find_layout(&reader);
    if (is_found && begins_like_script)
        is_found = reader.header.start ? rows_is_ruler(peek_line(source)) : source->line == 1;
    cells_free(reader.cells);
    source_rewind(source);
    return is_found;
}

/* With sqlcmd -W the dashes only underline the names, and a space parts the values. */
static bool take_ruler(struct reader *reader, struct span ruler)
{
    reader->is_padded = true;
    if (reader->delimiter != ' ' || !reader->header.start)
        return true;
    struct cells *cells = reader->cells;
    struct span header = reader->header;
    struct span names = span_trim(header);
    bool is_underline = span_length(span_trim(ruler)) == span_length(names) &&
                        !memmem(names.start, span_length(names), "  ", 2);
    for (size_t i = 0; is_underline && i < MIN(span_length(ruler), span_length(header)); i++)
        is_underline = (ruler.start[i] == ' ') == (header.start[i] == ' ');
    reader->ruler = is_underline ? (struct span){0} : ruler;
    return is_underline ||
           (cells_cut_by_ruler(cells, header, ruler) && cells->count == reader->column_count);
}

static bool check_header(const struct reader *reader, struct error *error)
{
    for (size_t i = 0; i < reader->column_count; i++) {
        if (reader->columns[i] != COLUMN_OTHER && has_column(reader, reader->columns[i], i))
            return error_set(error, "column %zu has the same name as an earlier one", i + 1);
        if (reader->columns[i] == COLUMN_OTHER &&
            !rows_check_other_column(reader->cells->values[i], error))
            return false;
    }
    return has_column(reader, COLUMN_SERVICE, reader->column_count) ||
           error_set(error, "the header has no remote_service_name, without which every route "
                            "would match every service; export all the columns of sys.routes");
}

/* The table that sqlcmd said it was in, unless the user names one. May be NULL. */
static const char *context_of(const struct reader *reader)
{
    return reader->import->database || !*reader->database ? NULL : reader->database;
}

static bool check_service(const struct reader *reader, struct span name, struct error *error)
{
    size_t length = span_length(name);
    if (reader->may_be_mangled && length > 0 && memchr(name.start, '?', length))
        return error_set(error,
                         "the service name has a \"?\", which Export-Csv writes for any letter "
                         "outside ASCII; export it with -Encoding UTF8");
    if (reader->is_padded && length >= 3 &&
        (memcmp(name.end - 3, "...", 3) == 0 || memcmp(name.end - 3, "\u2026", 3) == 0))
        return error_set(error, "the service name is cut short to fit its column; export as CSV");
    return true;
}

static bool read_row(struct reader *reader, struct span line, struct error *error)
{
    struct cells *cells = reader->cells;
    if (span_length(line) > CELLS_MAX_LINE_BYTES)
        return error_set(error, "the line is longer than the limit of %d KiB",
                         CELLS_MAX_LINE_BYTES >> 10);
    if (reader->ruler.start && !cells_cut_by_ruler(cells, line, reader->ruler))
        return error_set(error, "the values do not line up with the dashes; export as CSV");
    if (!reader->ruler.start && !cells_cut(cells, line, reader->delimiter))
        return error_set(error, "a double quote is not closed on this line");

    size_t count = cells->count;
    while (count > reader->column_count && count <= CELLS_MAX &&
           span_is(span_trim(cells->values[count - 1]), ""))
        count--;
    if (count != reader->column_count)
        return error_set(error,
                         "the row has %zu values for %zu columns; a value that holds the "
                         "separator needs double quotes",
                         count, reader->column_count);
    struct row row = {
        .database = context_of(reader),
        .file = reader->source->file.text,
        .line = reader->source->line,
    };
    for (size_t i = 0; i < count; i++)
        if (reader->columns[i] != COLUMN_OTHER)
            row.values[reader->columns[i]] =
                reader->is_padded ? span_trim(cells->values[i]) : cells->values[i];
    reader->rows_since_footer++;
    return check_service(reader, row.values[COLUMN_SERVICE], error) &&
           rows_add(reader->import, &row, error);
}

static bool is_header_again(const struct reader *reader, struct span line)
{
    size_t length = span_length(line);
    return reader->header.start && length == span_length(reader->header) &&
           memcmp(line.start, reader->header.start, length) == 0;
}

static bool read_line(struct reader *reader, struct span line, struct error *error)
{
    uint32_t count;
    if (span_starts_with(line, "\xef\xbb\xbf"))
        line.start += 3;
    if (rows_is_ruler(line))
        return take_ruler(reader, line) ||
               error_set(error, "the dashes do not line up with the header; export as CSV");
    if (rows_read_footer(line, &count)) {
        uint32_t found = reader->rows_since_footer;
        reader->rows_since_footer = 0;
        return count == found ||
               error_set(error, "the footer counts %u rows, but %u stand above it", count, found);
    }
    if (strspn(line.start, " \t,;|\"") >= span_length(line) || is_header_again(reader, line) ||
        rows_read_context(line, reader->database) || span_starts_with(line, "Completion time: ") ||
        span_starts_with(line, "#TYPE "))
        return true;
    return read_row(reader, line, error);
}

static bool looks_like_route(struct span line)
{
    for (struct span at = line; at.start < at.end; at.start++)
        if (span_starts_with(at, "tcp://"))
            return true;
    return memmem(line.start, span_length(line), "LOCAL", strlen("LOCAL")) ||
           memmem(line.start, span_length(line), "TRANSPORT", strlen("TRANSPORT"));
}

static bool read_lines(struct reader *reader, struct error *error)
{
    struct source *source = reader->source;
    struct span line;
    if (!find_layout(reader))
        return error_set(error, "no header or row of sys.routes was found");
    if (!check_header(reader, error))
        return false;
    uint32_t first_line = source->line;
    size_t routes_before = reader->import->catalog->route_count;
    reader->may_be_mangled =
        strncmp(source->text.bytes, "#TYPE ", strlen("#TYPE ")) == 0 && !source->is_utf16;
    for (source_rewind(source); source_read_line(source, &line);) {
        if (source->line >= first_line) {
            if (!read_line(reader, line, error))
                return false;
        } else if (!rows_read_context(line, reader->database) && looks_like_route(line)) {
            return error_set(error, "this looks like a route, but is not a row of sys.routes");
        } else if (*line.start == '"' && !cells_cut(reader->cells, line, reader->delimiter)) {
            return error_set(error, "a double quote is not closed on this line");
        }
    }
    /* A header alone is an empty table. */
    return reader->import->catalog->route_count > routes_before ||
           has_column(reader, COLUMN_DATABASE, reader->column_count) ||
           rows_enter_table(reader->import, context_of(reader), source->file.text, first_line,
                            error);
}

bool rows_read_text(struct import *import, struct source *source, struct error *error)
{
    struct reader reader = {.import = import, .source = source, .cells = cells_create()};
    bool is_read = reader.cells ? read_lines(&reader, error) : error_set(error, "out of memory");
    cells_free(reader.cells);
    return is_read || error_prefix(error, "%s:%u", source->file.text, source->line);
}

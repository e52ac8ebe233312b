#include "import/cells.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistr.h>

struct cells *cells_create(void)
{
    struct cells *cells = calloc(1, sizeof *cells);
    if (cells)
        csv_init(&cells->parser, 0);
    return cells;
}

void cells_free(struct cells *cells)
{
    if (cells)
        csv_free(&cells->parser);
    free(cells);
}

static void add(struct cells *cells, struct span value)
{
    if (cells->count < CELLS_MAX)
        cells->values[cells->count] = value;
    cells->count++;
}

static void on_field(void *bytes, size_t length, void *owner)
{
    struct cells *cells = owner;
    char *start = cells->text + cells->length;
    if (length)
        memcpy(start, bytes, length);
    cells->length += length;
    add(cells, (struct span){start, start + length});
}

static void cut_words(struct cells *cells, struct span line)
{
    for (line = span_trim(line); line.start < line.end; line = span_trim(line)) {
        struct span word = {line.start, line.start + strcspn(line.start, " \t\n")};
        size_t digits = strspn(word.start, "0123456789");
        bool is_time = digits > 0 && digits <= 2 && word.start[digits] == ':';
        if (is_time && cells->count > 0 && cells->count <= CELLS_MAX)
            cells->values[cells->count - 1].end = word.end;
        else
            add(cells, word);
        line.start = word.end;
    }
}

static int is_never_space(unsigned char character UNUSED)
{
    return false;
}

static int is_space(unsigned char character)
{
    return character == ' ';
}

/* Spaces beside several delimiters are padding. Beside one, they belong to a name. */
static bool is_padded(struct span line, char delimiter)
{
    unsigned count = 0;
    for (const char *at = line.start;
         (at = memchr(at, delimiter, (size_t)(line.end - at))) && count < 3; at++)
        count += (at > line.start && at[-1] == ' ') || at[1] == ' ';
    return count >= 3;
}

bool cells_cut(struct cells *cells, struct span line, char delimiter)
{
    size_t length = span_length(line);
    cells->count = cells->length = 0;
    if (length > CELLS_MAX_LINE_BYTES)
        return false;
    if (delimiter == ' ') {
        cut_words(cells, line);
        return true;
    }
    struct csv_parser *parser = &cells->parser;
    csv_set_delim(parser, (unsigned char)delimiter);
    csv_set_space_func(parser, is_padded(line, delimiter) ? is_space : is_never_space);
    /* A grid copy has bare quotes within its values, so only the end is read strictly. */
    csv_set_opts(parser, 0);
    bool is_whole = csv_parse(parser, line.start, length, on_field, NULL, cells) == length;
    csv_set_opts(parser, CSV_STRICT | CSV_STRICT_FINI);
    is_whole &= csv_fini(parser, on_field, NULL, cells) == 0;
    if (!is_whole) {
        csv_free(parser);
        csv_init(parser, 0);
    }
    return is_whole;
}

/* Columns are as wide as their values in UTF-16 units. */
static const char *skip_units(const char *at, const char *end, size_t units)
{
    while (units > 0 && at < end) {
        int size = *at & 0x80 ? u8_mblen((const uint8_t *)at, (size_t)(end - at)) : 1;
        at += MAX(size, 1);
        units -= size == 4 && units > 1 ? 2 : 1;
    }
    return at;
}

bool cells_cut_by_ruler(struct cells *cells, struct span line, struct span ruler)
{
    cells->count = 0;
    while (ruler.start < ruler.end) {
        size_t width = strspn(ruler.start, " ");
        width += strspn(ruler.start + width, "-");
        width += strspn(ruler.start + width, " ");
        ruler.start += MAX(width, 1);
        const char *end =
            ruler.start < ruler.end ? skip_units(line.start, line.end, width) : line.end;
        if (end < line.end && (width == 0 || end[-1] != ' '))
            return false;
        add(cells, span_trim((struct span){line.start, end}));
        line.start = end;
    }
    return true;
}

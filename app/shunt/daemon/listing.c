#include "listing.h"

#include <stdlib.h>

#include "control/protocol.h"

bool listing_fetch(const char *path, json_t *request, listing_take *take, void *owner,
                   struct error *error)
{
    for (bool has_more = true; has_more;) {
        json_t *page = control_request(path, request, error);
        if (!page)
            return false;
        if (json_object_get(page, "warning"))
            fprintf(stderr, "shunt: %s\n", remote_text(page, "warning").text);
        const json_t *rows = json_object_get(page, "rows");
        bool is_kept = true;
        for (size_t i = 0; i < json_array_size(rows) && is_kept; i++)
            is_kept = take(owner, json_array_get(rows, i));
        json_t *cursor = json_object_get(page, "cursor");
        has_more = json_is_object(cursor);
        is_kept &= !has_more || json_object_set(request, "cursor", cursor) == 0;
        json_decref(page);
        if (!is_kept)
            return error_set(error, "out of memory");
    }
    return true;
}

struct listing listing_begin(const struct table_column *columns, bool json)
{
    struct listing listing = {.table = json ? NULL : table_create(columns)};
    if (!json && !listing.table)
        exit(command_fail(&(struct error){"out of memory"}));
    return listing;
}

bool listing_add(void *argument, json_t *row)
{
    struct listing *listing = argument;
    listing->count++;
    if (listing->table)
        return table_add(listing->table, row);
    /* As ASCII, since a terminal obeys some of the characters that JSON would let through. */
    char *text = json_dumps(row, JSON_ENSURE_ASCII);
    if (text)
        printf("%s\n  %s", listing->count > 1 ? "," : "[", text);
    free(text);
    return text != NULL;
}

void listing_end(struct listing *listing, bool shows_empty)
{
    if (listing->count > 0 || shows_empty) {
        if (listing->table)
            table_print(listing->table, stdout);
        else
            puts(listing->count > 0 ? "\n]" : "[]");
    }
    table_destroy(listing->table);
}

int listing_show(const char *path, json_t *request, const struct table_column *columns, bool json)
{
    struct error error;
    struct listing listing = listing_begin(columns, json);
    bool is_whole = listing_fetch(path, request, listing_add, &listing, &error);
    listing_end(&listing, is_whole);
    json_decref(request);
    return is_whole ? EXIT_SUCCESS : command_fail(&error);
}

struct gathering {
    const struct listing_merge *merge;
    json_t *by_key;
};

static bool gather_part(void *argument, json_t *part)
{
    struct gathering *gathering = argument;
    const struct listing_merge *merge = gathering->merge;
    json_t *values = json_array();
    for (const char *const *key = merge->keys; *key; key++)
        json_array_append(values, json_object_get(part, *key));
    char *key = json_dumps(values, JSON_COMPACT);
    json_t *row = json_object_get(gathering->by_key, key);
    if (!row && json_object_set_new(gathering->by_key, key, row = merge->create(part)) != 0)
        row = NULL;
    free(key);
    json_decref(values);
    return row && merge->add(row, part);
}

static int compare_rows(const void *a, const void *b, void *merge)
{
    return ((const struct listing_merge *)merge)->compare(*(json_t *const *)a, *(json_t *const *)b);
}

static json_t *sort(json_t *by_key, const struct listing_merge *merge)
{
    json_t **rows = calloc(json_object_size(by_key) + 1, sizeof(json_t *));
    if (!rows)
        return NULL;
    size_t count = 0;
    const char *key;
    json_t *row;
    json_object_foreach (by_key, key, row)
        rows[count++] = row;
    qsort_r(rows, count, sizeof(json_t *), compare_rows, (void *)merge);
    json_t *sorted = json_array();
    for (size_t i = 0; i < count && sorted; i++) {
        if (json_array_append(sorted, rows[i]) != 0) {
            json_decref(sorted);
            sorted = NULL;
        }
    }
    free(rows);
    return sorted;
}

json_t *listing_gather(const char *path, json_t *request, const struct listing_merge *merge,
                       struct error *error)
{
    struct gathering gathering = {merge, json_object()};
    json_t *rows = NULL;
    if (listing_fetch(path, request, gather_part, &gathering, error) &&
        !(rows = sort(gathering.by_key, merge)))
        error_set(error, "out of memory");
    json_decref(gathering.by_key);
    return rows;
}

bool listing_sum(json_t *row, const json_t *part, const char *key)
{
    return json_integer_set(json_object_get(row, key),
                            remote_number(row, key) + remote_number(part, key)) == 0;
}

int listing_show_rows(json_t *rows, const struct table_column *columns, bool json,
                      const struct error *error)
{
    if (!rows)
        return command_fail(error);
    struct listing listing = listing_begin(columns, json);
    bool is_whole = true;
    for (size_t i = 0; i < json_array_size(rows) && is_whole; i++)
        is_whole = listing_add(&listing, json_array_get(rows, i));
    listing_end(&listing, is_whole);
    json_decref(rows);
    return is_whole ? EXIT_SUCCESS : command_fail(&(struct error){"out of memory"});
}

#include "control/page.h"

#include <unistr.h>

#include "base/text.h"

enum {
    PAGE_MS = 2, /* the clock counts whole ms, so this is between one and two */
};

struct cursor {
    json_int_t source;
    json_int_t worker;
    json_int_t began;
};

static size_t count_sources(const struct page_source *sources)
{
    size_t count = 0;
    while (sources[count].take_slice)
        count++;
    return count;
}

static bool read_cursor(struct page *page, struct cursor *cursor, size_t source_count,
                        struct error *error)
{
    json_t *given = json_object_get(page->request, "cursor");
    *cursor = (struct cursor){.began = (json_int_t)forwarder_now_ms()};
    if (!given)
        return true;
    if (json_unpack(given, "{sI sI sI sI}", "source", &cursor->source, "worker", &cursor->worker,
                    "began", &cursor->began, "next", &page->next) != 0 ||
        (size_t)cursor->source >= source_count || page->next < 0 ||
        (size_t)cursor->worker >= forwarder_worker_count(page->state->forwarder))
        return error_set(error, "the cursor is not one that this daemon gave");
    page->bookmark = json_incref(json_object_get(given, "bookmark"));
    return true;
}

static json_t *write_cursor(const struct page *page, const struct cursor *cursor)
{
    return json_pack("{sI sI sI sI sO*}", "source", cursor->source, "worker", cursor->worker,
                     "began", cursor->began, "next", page->next, "bookmark", page->bookmark);
}

static void take_slice(struct page *page, struct cursor *cursor, const struct page_source *source)
{
    page->worker = (unsigned)cursor->worker;
    if (!source->take_slice(page))
        return;
    json_decref(page->bookmark);
    page->bookmark = NULL;
    page->next = 0;
    if (source->is_per_worker)
        cursor->worker = (cursor->worker + 1) % forwarder_worker_count(page->state->forwarder);
    else
        cursor->worker = 0;
    cursor->source += cursor->worker == 0;
}

json_t *page_make(const struct control_state *state, const json_t *request,
                  const struct page_source *sources, struct error *error)
{
    struct page page = {.state = state, .request = request};
    struct cursor cursor;
    if (!control_filter_read(&page.filter, request, error) ||
        !read_cursor(&page, &cursor, count_sources(sources), error))
        return NULL;
    page.filter.wanted.begun_by_ms = (uint64_t)cursor.began;
    page.rows = json_array();
    uint64_t deadline = forwarder_now_ms() + PAGE_MS;
    do
        take_slice(&page, &cursor, &sources[cursor.source]);
    while (sources[cursor.source].take_slice && forwarder_now_ms() < deadline);

    json_t *result = NULL;
    if (!page.is_short_of_memory)
        result = json_pack("{sO ss* so}", "rows", page.rows, "warning", page.warning, "cursor",
                           sources[cursor.source].take_slice ? write_cursor(&page, &cursor)
                                                             : json_null());
    json_decref(page.rows);
    json_decref(page.bookmark);
    return result;
}

void page_add(struct page *page, json_t *row)
{
    page->is_short_of_memory |= json_array_append_new(page->rows, row) != 0;
}

void page_call(const struct page *page, void (*function)(struct worker *worker, void *argument),
               void *argument)
{
    forwarder_call_one(page->state->forwarder, page->worker, function, argument);
}

bool page_wants(const struct page *page, const char *key, const char *bytes, size_t length)
{
    const json_t *wanted = json_object_get(page->request, key);
    return !json_is_string(wanted) || (bytes && json_string_length(wanted) == length &&
                                       memcmp(json_string_value(wanted), bytes, length) == 0);
}

bool page_wants_hop(const struct page *page, const struct route_address *hop)
{
    const struct route_address *wanted = page->filter.wanted.hop;
    return !wanted || (hop && strcmp(wanted->host, hop->host) == 0 &&
                       connection_filter_has_port(wanted->endpoint.port, hop->endpoint.port));
}

json_t *page_text(const char *bytes, size_t length)
{
    if (!bytes || length == 0)
        return json_null();
    if (u8_check((const uint8_t *)bytes, length) || memchr(bytes, '\0', length))
        return json_string(text_escape(bytes, length).text);
    return json_stringn_nocheck(bytes, length);
}

json_t *page_string(const char *string)
{
    return page_text(string, string ? strlen(string) : 0);
}

json_t *page_guid(const struct guid *guid)
{
    return guid_is_none(guid) ? json_null() : json_string_nocheck(guid_format(guid).text);
}

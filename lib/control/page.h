/*
 * Long lists on the control socket. A request holds a filter (control/filter.h) and gets one page,
 * {"rows": [...], "cursor": ...}. While the cursor is not null, the same request with that "cursor"
 * gets the next. A page takes a few ms, and the daemon remembers nothing of it. Control thread.
 */
#pragma once

#include "control/commands.h"
#include "control/filter.h"

struct page {
    const struct control_state *state;
    const json_t *request;
    struct control_filter filter;
    unsigned worker;
    /* Where the source goes on: zero and NULL at first. They come back from the client. */
    json_int_t next;
    json_t *bookmark; /* the page's own reference */
    const char *warning;
    json_t *rows;
    bool is_short_of_memory;
};

/* A list of them ends with an empty one. */
struct page_source {
    /* Adds the rows of one bounded slice, and returns whether that was the last. */
    bool (*take_slice)(struct page *page);
    bool is_per_worker;
};

/* For a `struct control_command`. It goes through the sources in order. */
json_t *page_make(const struct control_state *state, const json_t *request,
                  const struct page_source *sources, struct error *error);

/* Takes over `row`. NULL, from a json_pack() that failed, fails the page. */
void page_add(struct page *page, json_t *row);

/* Runs `function` on the worker whose turn it is. */
void page_call(const struct page *page, void (*function)(struct worker *worker, void *argument),
               void *argument);

/* Whether the request's `key` is absent, or is exactly these bytes. */
bool page_wants(const struct page *page, const char *key, const char *bytes, size_t length);

/* Whether the request names no hop, or this one, which may be NULL. */
bool page_wants_hop(const struct page *page, const struct route_address *hop);

/* Null for NULL or no bytes. Bytes that JSON cannot hold come as text_escape() shows them. */
json_t *page_text(const char *bytes, size_t length);
json_t *page_string(const char *string);
json_t *page_guid(const struct guid *guid);

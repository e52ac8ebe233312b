#include <rte_cycles.h>

#include "control/page.h"
#include "control/views.h"
#include "relay/survey.h"

enum {
    /* `next` holds the walk's position above the messages done there. */
    POSITION_SHIFT = 32,
};

static void run_survey(struct worker *worker, void *argument)
{
    struct survey *survey = argument;
    if (worker->has_relay)
        relay_survey(&worker->relay, survey);
    else
        survey->walk.has_ended = true;
}

static bool is_wanted(const struct page *page, const struct survey_row *row)
{
    struct route_parsed_address hop;
    bool has_hop = row->hop && page->filter.wanted.hop &&
                   !route_address_read(row->hop, strlen(row->hop), &hop);
    return page_wants_hop(page, has_hop ? &hop.address : NULL) &&
           page_wants(page, "reason", row->reason, strlen(row->reason)) &&
           (!row->service || page_wants(page, "service", row->service, row->service_length));
}

static bool take_place(struct page *page, enum survey_place place)
{
    struct survey survey = {.place = place,
                            .walk.next = (uint32_t)(page->next >> POSITION_SHIFT),
                            .messages_done = (uint32_t)page->next};
    page_call(page, run_survey, &survey);
    for (const struct survey_row *row = survey.rows; row < survey.rows + survey.row_count; row++)
        if (is_wanted(page, row))
            /* clang-format off */
            page_add(page, json_pack("{so ss ss? sI sI sI}",
                "service", page_text(row->service, row->service_length),
                "reason", row->reason,
                "hop", row->hop,
                "messages", (json_int_t)row->messages,
                "bytes", (json_int_t)row->bytes,
                "age_seconds", (json_int_t)row->longest_wait_ms / MS_PER_S));
    /* clang-format on */
    page->next = (json_int_t)survey.walk.next << POSITION_SHIFT | survey.messages_done;
    return survey.walk.has_ended;
}

static bool take_hops(struct page *page)
{
    return take_place(page, SURVEY_HOPS);
}

static bool take_asks(struct page *page)
{
    return take_place(page, SURVEY_ASKS);
}

static bool take_mirrors(struct page *page)
{
    return take_place(page, SURVEY_MIRRORS);
}

static bool take_delayed(struct page *page)
{
    return take_place(page, SURVEY_DELAYED);
}

static bool take_senders(struct page *page)
{
    return take_place(page, SURVEY_SENDERS);
}

json_t *view_waiting(void *context, const json_t *request, struct error *error)
{
    static const struct page_source sources[] = {
        {take_hops, true},    {take_asks, true},    {take_mirrors, true},
        {take_delayed, true}, {take_senders, true}, {0},
    };
    return page_make(context, request, sources, error);
}

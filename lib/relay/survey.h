/*
 * Counts the messages that wait, by service and reason, a slice at a time. Queues move between
 * slices, so one that is flowing is counted only roughly. Filled in on the owning worker.
 */
#pragma once

#include "base/pool_walk.h"
#include "relay/relay.h"

enum survey_place {
    SURVEY_HOPS,
    SURVEY_ASKS,
    SURVEY_MIRRORS,
    SURVEY_DELAYED,
    SURVEY_SENDERS,
};

enum {
    SURVEY_ROWS = 256,
    /* Finding the place to go on takes time in proportion to it, so a queue is read this far. */
    SURVEY_MAX_QUEUE_BYTES = 256 << 20,
};

struct survey_row {
    const char *reason;
    const char *service; /* in `names`; NULL for what lies beyond SURVEY_MAX_QUEUE_BYTES */
    uint16_t service_length;
    const char *hop; /* in `names`, or NULL */
    uint32_t longest_wait_ms;
    uint64_t messages;
    uint64_t bytes;
};

/* Zero all but the first three before each slice. The same service may come in several rows. */
struct survey {
    enum survey_place place;
    struct pool_walk walk;
    uint32_t messages_done; /* of the hop, hold or sender at which the walk stands */

    unsigned row_count;
    struct survey_row rows[SURVEY_ROWS];
    uint32_t work;
    size_t names_length;
    char names[32768];
    uint16_t by_hash[4 * SURVEY_ROWS]; /* 1 more than the index of a row that may fit */
};

void relay_survey(struct relay *relay, struct survey *survey);

/*
 * Messages that cannot leave yet, and the memory that they share: a worker's part of
 * message_forward_size. A backlog drops messages as they expire. The owning worker only.
 */
#pragma once

#include "base/counters.h"
#include "base/timer.h"
#include "relay/message.h"
#include "relay/service_set.h"

struct store {
    struct pool chunks;
    uint64_t limit;
    uint64_t backlog_bytes;
    uint64_t unacknowledged_bytes; /* of messages in the send queues of connections */
    uint32_t backlog_count;
    struct list backlogs;      /* those that hold anything */
    struct backlog *greediest; /* or NULL; a guess that saves a search */
    struct timer_wheel *timers;
    struct counters *counters;
    uint8_t scratch[FRAME_MAX_LENGTH];
};

struct backlog {
    uint64_t bytes;
    /* A sweep, for expiry or to route again, moves what stays from `unswept` to `swept`. */
    struct message_queue swept;
    struct message_queue unswept;
    bool is_stalled; /* set by the owner; only then may it be cut down to its share */
    bool is_sweeping;
    uint64_t first_expiry;
    uint64_t next_sweep;
    struct store *store;
    struct list link;
    struct timer timer;
    struct service_set swept_services;
    struct service_set unswept_services;
    struct list stale;    /* see relay/reroute.h */
    uint64_t stale_bytes; /* what the last slice left in `unswept` */
    bool has_taken_in;    /* from another backlog, since it became stale */
    uint64_t early_bytes; /* at the front of `unswept`, and once in `swept` with such messages */
};

/* `spare_chunks` covers the partly filled chunk at each end of each queue. */
void store_init(struct store *store, struct arena *arena, uint64_t limit, uint32_t spare_chunks,
                struct timer_wheel *timers, struct counters *counters);
uint64_t store_backlog_messages(const struct store *store);

static inline uint64_t store_bytes(const struct store *store)
{
    return store->backlog_bytes + store->unacknowledged_bytes;
}

void backlog_init(struct backlog *backlog, struct store *store);

bool backlog_has_chunks_for(const struct backlog *backlog, const struct message *message);

/* Queues a message whatever the shares say. False if there are no chunks for it. */
bool backlog_push(struct backlog *backlog, const struct message *message);

/* The same for one that comes from a backlog: it goes before those that are stale. */
bool backlog_push_moved(struct backlog *backlog, const struct message *message);

/* Whether a stalled backlog may have this message. It may take room from one above its share. */
bool backlog_make_room(struct backlog *backlog, const struct message *message);

/* The first message that has not expired, valid until the next call on the store. */
bool backlog_peek(struct backlog *backlog, struct message *message);
void backlog_pop(struct backlog *backlog);

/* Of a backlog that is not empty. */
struct message_note backlog_first_note(const struct backlog *backlog);

/* Puts `messages` before the others, and leaves it empty. */
void backlog_put_back(struct backlog *backlog, struct message_queue *messages);

/* Leaves all in `unswept`, in the same order. */
void backlog_restart_sweep(struct backlog *backlog);
void backlog_pop_unswept(struct backlog *backlog);

/* Whether those in `unswept` have yet to be routed again. An empty backlog is never stale. */
static inline bool backlog_is_stale(const struct backlog *backlog)
{
    return list_is_linked(&backlog->stale);
}

static inline void backlog_end_staleness(struct backlog *backlog)
{
    list_remove(&backlog->stale);
    backlog->has_taken_in = false;
    backlog->early_bytes = 0;
}

static inline bool backlog_is_first_stale(const struct backlog *backlog)
{
    return backlog_is_stale(backlog) && message_queue_is_empty(&backlog->swept);
}

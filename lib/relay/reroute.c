#include "relay/dispatch.h"

enum {
    /* Of one backlog in one round: a quarter of a millisecond with the shortest frames. */
    SLICE_BYTES = 128 << 10,
    SLICES_PER_STORE = 1024, /* at least */
    /* For all stalled backlogs together. The others are short, and are holding up traffic. */
    STALLED_SLICES_PER_ROUND = 4,
    MAX_DOUBLINGS = 20,
};

void reroute_init(struct reroute *reroute)
{
    list_init(&reroute->stale);
    list_init(&reroute->marked);
    list_init(&reroute->paused_senders);
}

/* It doubles whenever work has to be done over, so that a stream of changes cannot outrun it. */
static uint64_t slice_bytes(const struct relay *relay)
{
    return MIN(SLICE_BYTES, relay->store.limit / SLICES_PER_STORE)
           << MIN(relay->reroute.restarts, MAX_DOUBLINGS);
}

void reroute_mark(struct relay *relay, struct backlog *backlog)
{
    if (backlog->bytes == 0)
        return;
    if (!backlog_is_stale(backlog))
        list_append(&relay->reroute.marked, &backlog->stale);
    else if (backlog->swept.frames.length >= slice_bytes(relay))
        relay->reroute.restarts++;
    backlog_restart_sweep(backlog);
}

/* Returns the bytes that it routed. */
static uint64_t take_slice(struct relay *relay, struct backlog *backlog, uint64_t slice)
{
    /* What has joined since the last slice comes on top, or new messages could outrun it. */
    uint64_t left = backlog->unswept.frames.length;
    uint64_t wanted = slice + left - MIN(left, backlog->stale_bytes);
    uint64_t done = 0;
    relay->reroute.current = backlog;
    while (done < wanted && !message_queue_is_empty(&backlog->unswept)) {
        struct message message = message_queue_peek(&backlog->unswept, relay->scratch);
        done += message.note.length;
        dispatch_again(relay, &message);
        backlog_pop_unswept(backlog);
    }
    relay->reroute.current = NULL;
    backlog->stale_bytes = backlog->unswept.frames.length;
    if (message_queue_is_empty(&backlog->unswept)) {
        backlog_end_staleness(backlog);
        relay->reroute.has_finished_any = true;
        backlog_restart_sweep(backlog);
    }
    return done;
}

/* The later messages of their conversations may be in any other stale backlog. */
static void take_early_parts(struct relay *relay)
{
    LIST_EACH (link, &relay->reroute.stale) {
        struct backlog *backlog = CONTAINER_OF(link, struct backlog, stale);
        uint64_t bytes = backlog->early_bytes;
        backlog->early_bytes = 0;
        if (bytes > 0)
            take_slice(relay, backlog, bytes);
    }
}

void reroute_some(struct relay *relay)
{
    struct reroute *reroute = &relay->reroute;
    if (LIKELY(list_is_empty(&reroute->marked) && list_is_empty(&reroute->stale)))
        return;
    list_move_all(&reroute->marked, &reroute->stale);
    list_move_all(&reroute->stale, &reroute->marked);
    take_early_parts(relay);
    reroute->in_one = reroute->in_several = (struct service_set){{0}};

    uint64_t slice = slice_bytes(relay);
    uint64_t stalled_bytes = 0;
    LIST_EACH (link, &reroute->stale) {
        struct backlog *backlog = CONTAINER_OF(link, struct backlog, stale);
        const struct service_set *services = &backlog->unswept_services;
        bool is_behind = service_set_add_common(&reroute->in_several, &reroute->in_one, services);
        if (!is_behind && !backlog->is_stalled)
            take_slice(relay, backlog, slice);
        else if (!is_behind && stalled_bytes < STALLED_SLICES_PER_ROUND * slice)
            stalled_bytes += take_slice(relay, backlog, slice);
        if (backlog_is_stale(backlog))
            service_set_add_all(&reroute->in_one, services);
    }
    if (!reroute_is_under_way(reroute))
        reroute->restarts = 0;
}

void reroute_resume_senders(struct relay *relay)
{
    struct reroute *reroute = &relay->reroute;
    if (LIKELY(list_is_empty(&reroute->paused_senders)) ||
        (reroute_is_under_way(reroute) && !reroute->has_finished_any))
        return;
    reroute->has_finished_any = false;
    pause_resume_all(&reroute->paused_senders);
}

bool reroute_would_overtake(const struct reroute *reroute, const struct backlog *backlog,
                            const struct message *message)
{
    if (LIKELY(!reroute_is_under_way(reroute)))
        return false;
    uint32_t bit = service_set_bit(message->frame);
    bool joins_them =
        backlog && backlog_is_stale(backlog) && service_set_has(&backlog->unswept_services, bit);
    return service_set_has(joins_them ? &reroute->in_several : &reroute->in_one, bit);
}

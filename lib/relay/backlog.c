#include "relay/backlog.h"

enum {
    /* Left to messages that are leaving, which need a chunk before they free one. */
    CHUNKS_FOR_LEAVING = 32,
    SWEEP_BYTES_PER_MS = 256 * 1024,
    EXPIRY_INTERVAL_MS = 50,
    /* Sweeps take at most one part in this many of the time. */
    SWEEP_REST_FACTOR = 8,
};

void store_init(struct store *store, struct arena *arena, uint64_t limit, uint32_t spare_chunks,
                struct timer_wheel *timers, struct counters *counters)
{
    /* The shortest frames make notes a tenth as large as the frames. */
    uint32_t chunks = (uint32_t)((limit + limit / 10) / CHUNK_CAPACITY);
    pool_init(&store->chunks, arena, CHUNK_SIZE, chunks + spare_chunks + CHUNKS_FOR_LEAVING);
    list_init(&store->backlogs);
    store->limit = limit;
    store->timers = timers;
    store->counters = counters;
}

uint64_t store_backlog_messages(const struct store *store)
{
    uint64_t count = 0;
    LIST_EACH (link, &store->backlogs) {
        const struct backlog *backlog = CONTAINER_OF(link, struct backlog, link);
        count += message_notes_count(&backlog->swept.notes) +
                 message_notes_count(&backlog->unswept.notes);
    }
    return count;
}

static void watch_expiry(struct backlog *backlog, uint64_t expiry)
{
    struct timer_wheel *timers = backlog->store->timers;
    backlog->first_expiry = MIN(backlog->first_expiry, expiry);
    timer_set_by(timers, &backlog->timer, MAX(expiry, timers->now + EXPIRY_INTERVAL_MS));
}

static uint64_t expiry_of(const struct message *message, uint64_t now)
{
    return now - message_waited(message->note, now) + message->frame->time_to_live_ms;
}

static void grow(struct backlog *backlog, uint64_t bytes)
{
    struct store *store = backlog->store;
    if (backlog->bytes == 0) {
        list_append(&store->backlogs, &backlog->link);
        store->backlog_count++;
    }
    backlog->bytes += bytes;
    store->backlog_bytes += bytes;
}

static void shrink(struct backlog *backlog, uint64_t bytes)
{
    struct store *store = backlog->store;
    backlog->bytes -= bytes;
    store->backlog_bytes -= bytes;
    if (backlog->bytes > 0)
        return;
    list_remove(&backlog->link);
    backlog_end_staleness(backlog);
    backlog->swept_services = backlog->unswept_services = (struct service_set){{0}};
    store->backlog_count--;
    if (store->greediest == backlog)
        store->greediest = NULL;
    timer_cancel(&backlog->timer);
    backlog->is_sweeping = false;
    backlog->first_expiry = UINT64_MAX;
}

static struct message_queue *front_of(struct backlog *backlog)
{
    return message_queue_is_empty(&backlog->swept) ? &backlog->unswept : &backlog->swept;
}

static void drop_first(struct backlog *backlog, struct message_queue *queue, enum counter reason)
{
    backlog->store->counters->of[reason]++;
    shrink(backlog, message_queue_pop(queue, &backlog->store->chunks));
}

static bool has_chunks_for(const struct store *store, const struct message *message, uint32_t spare)
{
    return store->chunks.available >= message_chunks(message) + spare;
}

bool backlog_has_chunks_for(const struct backlog *backlog, const struct message *message)
{
    return has_chunks_for(backlog->store, message, CHUNKS_FOR_LEAVING);
}

static void append(struct backlog *backlog, struct message_queue *queue,
                   const struct message *message)
{
    message_queue_push(queue, &backlog->store->chunks, message);
    service_set_add(queue == &backlog->swept ? &backlog->swept_services
                                             : &backlog->unswept_services,
                    service_set_bit(message->frame));
}

static bool push(struct backlog *backlog, struct message_queue *queue,
                 const struct message *message)
{
    if (!backlog_has_chunks_for(backlog, message))
        return false;
    append(backlog, queue, message);
    grow(backlog, message->note.length);
    watch_expiry(backlog, expiry_of(message, backlog->store->timers->now));
    return true;
}

bool backlog_push(struct backlog *backlog, const struct message *message)
{
    return push(backlog, &backlog->unswept, message);
}

bool backlog_push_moved(struct backlog *backlog, const struct message *message)
{
    return push(backlog, backlog_is_stale(backlog) ? &backlog->swept : &backlog->unswept, message);
}

static struct backlog *find_above_share(struct store *store, uint64_t share)
{
    struct backlog *found = store->greediest;
    if (found && found->is_stalled && found->bytes > share)
        return found;
    store->greediest = NULL;
    LIST_EACH (link, &store->backlogs) {
        struct backlog *backlog = CONTAINER_OF(link, struct backlog, link);
        if (backlog->is_stalled && backlog->bytes > share) {
            store->greediest = backlog;
            share = backlog->bytes;
        }
    }
    return store->greediest;
}

bool backlog_make_room(struct backlog *backlog, const struct message *message)
{
    struct store *store = backlog->store;
    uint64_t length = message->note.length;
    bool is_ack = message->frame->header.type == FRAME_ACK;
    /* Three quarters are shared. Acknowledgements have a sixteenth more, flowing hops the rest. */
    uint64_t shared = store->limit / 16 * (is_ack ? 13 : 12);
    uint64_t share = shared / (store->backlog_count + (backlog->bytes == 0));
    uint32_t spare_chunks = store->chunks.capacity / (is_ack ? 16 : 8);

    while (store->backlog_bytes + length > shared || store_bytes(store) + length > store->limit ||
           !has_chunks_for(store, message, spare_chunks)) {
        struct backlog *victim =
            backlog->bytes + length <= share ? find_above_share(store, share) : NULL;
        if (!victim)
            return false;
        drop_first(victim, front_of(victim), COUNT_DROP_QUEUE_FULL);
    }
    return true;
}

bool backlog_peek(struct backlog *backlog, struct message *message)
{
    while (backlog->bytes > 0) {
        *message = message_queue_peek(front_of(backlog), backlog->store->scratch);
        if (!message_has_expired(message, backlog->store->timers->now))
            return true;
        drop_first(backlog, front_of(backlog), COUNT_DROP_EXPIRED);
    }
    return false;
}

void backlog_pop(struct backlog *backlog)
{
    shrink(backlog, message_queue_pop(front_of(backlog), &backlog->store->chunks));
}

void backlog_pop_unswept(struct backlog *backlog)
{
    shrink(backlog, message_queue_pop(&backlog->unswept, &backlog->store->chunks));
}

struct message_note backlog_first_note(const struct backlog *backlog)
{
    return message_notes_first(message_queue_is_empty(&backlog->swept) ? &backlog->unswept.notes
                                                                       : &backlog->swept.notes);
}

void backlog_restart_sweep(struct backlog *backlog)
{
    if (backlog->has_taken_in)
        backlog->early_bytes += backlog->swept.frames.length;
    if (message_queue_is_empty(&backlog->unswept))
        backlog->unswept_services = (struct service_set){{0}};
    service_set_add_all(&backlog->unswept_services, &backlog->swept_services);
    message_queue_splice(&backlog->swept, &backlog->unswept);
    backlog->unswept = backlog->swept;
    backlog->swept = (struct message_queue){0};
    backlog->swept_services = (struct service_set){{0}};
    backlog->stale_bytes = backlog->bytes;
    backlog->is_sweeping = false;
}

void backlog_put_back(struct backlog *backlog, struct message_queue *messages)
{
    if (message_queue_is_empty(messages))
        return;
    grow(backlog, messages->frames.length);
    message_queue_splice(messages, &backlog->swept);
    backlog->swept = *messages;
    *messages = (struct message_queue){0};
    /* They may be for any service, until the sweep that follows has seen them. */
    memset(&backlog->swept_services, 0xff, sizeof backlog->swept_services);
    backlog_restart_sweep(backlog);
    watch_expiry(backlog, backlog->store->timers->now);
}

/* Returns whether it reached the end. */
static bool sweep_some(struct backlog *backlog, uint64_t now)
{
    struct store *store = backlog->store;
    for (uint32_t done = 0; !message_queue_is_empty(&backlog->unswept);) {
        struct message message = message_queue_peek(&backlog->unswept, store->scratch);
        if (done >= SWEEP_BYTES_PER_MS || !has_chunks_for(store, &message, 0))
            return false;
        done += message.note.length;
        if (message_has_expired(&message, now)) {
            drop_first(backlog, &backlog->unswept, COUNT_DROP_EXPIRED);
            continue;
        }
        backlog->first_expiry = MIN(backlog->first_expiry, expiry_of(&message, now));
        append(backlog, &backlog->swept, &message);
        message_queue_pop(&backlog->unswept, &store->chunks);
    }
    return true;
}

/* Messages mostly expire from the front. A sweep finds those that expire out of turn. */
static void expire(struct timer *timer)
{
    struct backlog *backlog = CONTAINER_OF(timer, struct backlog, timer);
    struct timer_wheel *timers = backlog->store->timers;
    struct message first;
    if (!backlog_peek(backlog, &first))
        return;
    if (backlog_is_stale(backlog)) {
        timer_set(timers, timer, timers->now + EXPIRY_INTERVAL_MS);
        return;
    }
    if (!backlog->is_sweeping && timers->now >= MAX(backlog->first_expiry, backlog->next_sweep)) {
        backlog->is_sweeping = true;
        backlog->first_expiry = UINT64_MAX;
    }
    if (backlog->is_sweeping && !sweep_some(backlog, timers->now)) {
        timer_set(timers, timer, timers->now + 1);
        return;
    }
    if (backlog->is_sweeping) {
        backlog_restart_sweep(backlog);
        backlog->next_sweep = timers->now + SWEEP_REST_FACTOR * backlog->bytes / SWEEP_BYTES_PER_MS;
    }
    if (backlog->bytes > 0)
        watch_expiry(backlog, backlog->first_expiry);
}

void backlog_init(struct backlog *backlog, struct store *store)
{
    *backlog = (struct backlog){.store = store, .first_expiry = UINT64_MAX, .timer.expire = expire};
}

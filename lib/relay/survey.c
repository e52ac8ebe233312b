#include "relay/survey.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "relay/hold.h"
#include "relay/hop.h"
#include "relay/sender.h"

enum {
    /* Reading a message costs one, and one more for each chunk that it fills. */
    WORK_PER_SLICE = 8192,
    MAX_QUEUES = 3,
};

struct queue {
    const char *reason;
    struct byte_queue *frames;
    const struct byte_queue *notes;
    uint32_t first_frame; /* its offset */
};

/* A hop, hold or sender, with its queues in the order that messages leave. */
struct owner {
    const struct route_address *hop;
    const char *hop_text; /* once a row needs it */
    unsigned queue_count;
    struct queue queues[MAX_QUEUES];
};

struct reader {
    struct survey *survey;
    struct owner *owner;
    uint64_t now;
    uint32_t to_skip;
};

static void add_queue(struct owner *owner, struct message_queue *queue, const char *reason)
{
    owner->queues[owner->queue_count++] = (struct queue){reason, &queue->frames, &queue->notes, 0};
}

static void add_backlog(struct owner *owner, struct backlog *backlog, const char *reason)
{
    add_queue(owner, &backlog->swept, reason);
    add_queue(owner, &backlog->unswept, reason);
}

static void add_hop(struct owner *owner, struct hop *hop)
{
    const char *reason = hop->is_down ? "hop_down" : "hop_connecting";
    hop_note_stall(hop);
    if (hop->state == HOP_UP)
        reason = hop->backlog.is_stalled ? "hop_stalled" : "hop_slow";
    owner->hop = &hop->own_copy.address;
    if (hop->sent_notes.length > 0)
        owner->queues[owner->queue_count++] =
            (struct queue){hop->backlog.is_stalled ? reason : "unacknowledged",
                           stream_written(&hop->conn), &hop->sent_notes, hop->hello_unacknowledged};
    add_backlog(owner, &hop->backlog, reason);
}

static bool find_next_owner(struct relay *relay, struct survey *survey, struct owner *owner)
{
    struct pool_walk *walk = &survey->walk;
    void *found = NULL;
    *owner = (struct owner){0};
    switch (survey->place) {
    case SURVEY_HOPS:
        if ((found = pool_walk_next(walk, &relay->hops.pool, offsetof(struct hop, entry.link))))
            add_hop(owner, found);
        break;
    case SURVEY_ASKS:
        if ((found = pool_walk_next(walk, &relay->asks.pool, offsetof(struct hold, entry.link))))
            add_backlog(owner, &((struct hold *)found)->backlog,
                        ((struct ask *)found)->is_first ? "asking" : "no_route");
        break;
    case SURVEY_MIRRORS:
        if ((found = pool_walk_next(walk, &relay->mirrors.pool, offsetof(struct hold, entry.link))))
            add_backlog(owner, &((struct hold *)found)->backlog, "no_principal");
        break;
    case SURVEY_DELAYED:
        walk->has_ended = walk->next++ > 0;
        add_backlog(owner, &relay->delayed, "no_route");
        return !walk->has_ended;
    case SURVEY_SENDERS:
        if ((found = pool_walk_next(walk, &relay->sender_pool, offsetof(struct sender, link))))
            add_queue(owner, &((struct sender *)found)->parked, "parked");
        break;
    }
    return found;
}

static bool has_room(const struct survey *survey)
{
    return survey->work < WORK_PER_SLICE && survey->row_count < SURVEY_ROWS &&
           survey->names_length + FRAME_MAX_NAME + sizeof(struct route_address_text) <=
               sizeof survey->names;
}

static const char *keep(struct survey *survey, const char *bytes, size_t length)
{
    survey->names_length += length;
    return memcpy(survey->names + survey->names_length - length, bytes, length);
}

static struct survey_row *add_row(struct reader *reader, const struct queue *queue)
{
    struct survey *survey = reader->survey;
    struct owner *owner = reader->owner;
    if (owner->hop && !owner->hop_text) {
        struct route_address_text address = route_address_format(owner->hop);
        owner->hop_text = keep(survey, address.text, strlen(address.text) + 1);
    }
    survey->rows[survey->row_count] =
        (struct survey_row){.reason = queue->reason, .hop = owner->hop_text};
    return &survey->rows[survey->row_count++];
}

static struct survey_row *row_for(struct reader *reader, const struct queue *queue,
                                  const char *service, uint16_t length)
{
    struct survey *survey = reader->survey;
    uint16_t *slot = &survey->by_hash[XXH3_64bits(service, length) % ARRAY_SIZE(survey->by_hash)];
    struct survey_row *row = *slot ? &survey->rows[*slot - 1] : NULL;
    if (row && row->reason == queue->reason && row->service_length == length &&
        row->hop == reader->owner->hop_text && !row->hop == !reader->owner->hop &&
        memcmp(row->service, service, length) == 0)
        return row;
    row = add_row(reader, queue);
    row->service = keep(survey, service, length);
    row->service_length = length;
    *slot = (uint16_t)survey->row_count;
    return row;
}

static void count(struct reader *reader, struct survey_row *row, struct message_note first,
                  uint64_t messages, uint64_t bytes)
{
    row->messages += messages;
    row->bytes += bytes;
    row->longest_wait_ms = MAX(row->longest_wait_ms, message_waited(first, reader->now));
    reader->survey->messages_done += (uint32_t)messages;
}

static void read_message(struct reader *reader, const struct queue *queue, uint64_t offset,
                         struct message_note note)
{
    uint16_t length;
    char service[FRAME_MAX_NAME];
    byte_queue_read(queue->frames, offset + offsetof(struct frame_message, to_service_length),
                    &length, sizeof length);
    assert(length <= sizeof service);
    byte_queue_read(queue->frames, offset + sizeof(struct frame_message), service, length);
    count(reader, row_for(reader, queue, service, length), note, 1, note.length);
    reader->survey->work += 1U + (uint32_t)note.length / CHUNK_CAPACITY;
}

/* Returns whether it reached the end. */
static bool read_queue(struct reader *reader, const struct queue *queue)
{
    uint64_t left = message_notes_count(queue->notes);
    uint64_t offset = queue->first_frame;
    if (reader->to_skip >= left) {
        reader->to_skip -= (uint32_t)left;
        return true;
    }
    for (const struct chunk *chunk = queue->notes->head; chunk; chunk = chunk->next) {
        const struct message_note *notes = (const void *)(chunk->bytes + chunk->begin);
        uint32_t held = (chunk->end - chunk->begin) / (uint32_t)sizeof *notes;
        uint32_t skipped = MIN(reader->to_skip, held);
        for (uint32_t i = 0; i < skipped; i++)
            offset += notes[i].length;
        reader->to_skip -= skipped;
        left -= skipped;
        for (uint32_t i = skipped; i < held; offset += notes[i++].length, left--) {
            if (!has_room(reader->survey))
                return false;
            if (offset >= SURVEY_MAX_QUEUE_BYTES) {
                count(reader, add_row(reader, queue), notes[i], left,
                      queue->frames->length - offset);
                return true;
            }
            read_message(reader, queue, offset, notes[i]);
        }
    }
    return true;
}

void relay_survey(struct relay *relay, struct survey *survey)
{
    struct owner owner;
    while (find_next_owner(relay, survey, &owner)) {
        struct reader reader = {survey, &owner, relay_now(relay), survey->messages_done};
        for (unsigned i = 0; i < owner.queue_count; i++) {
            if (!read_queue(&reader, &owner.queues[i])) {
                survey->walk.next--;
                return;
            }
        }
        survey->messages_done = 0;
    }
}

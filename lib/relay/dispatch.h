/* Routes messages and acts on each decision. The owning worker only. */
#pragma once

#include "relay/hop.h"
#include "relay/sender.h"

/* Routes and empties the batch. */
void dispatch_batch(struct relay *relay);

/* Routes a parked message. Returns the line that its sender must wait in, or NULL if it went. */
struct list *dispatch_one(struct relay *relay, const struct message *message, enum urgency urgency);

/* Routes a stale message, which always finds a place or is dropped. */
void dispatch_again(struct relay *relay, struct message *message);

/* The decision for a message that has waited. */
struct route_decision dispatch_decide(struct relay *relay, const struct message *message,
                                      bool already_asked);

/* Where the framer puts the next frame; dispatch_add then makes it part of the batch. */
static inline struct framer_output *dispatch_next_slot(struct relay *relay)
{
    return &relay->batch.entries[relay->batch.count].cut;
}

/* Field by field: a structure built aside and then copied would stall on reading it back. */
static inline void dispatch_fill_query(struct route_query *query, const struct frame_message *frame,
                                       const struct route_database *origin)
{
    query->service = frame->names;
    query->broker_instance = &frame->to_broker_instance;
    query->conversation = &frame->conversation;
    query->origin = origin;
    query->time_to_live_ms = frame->time_to_live_ms;
    query->service_length = frame->to_service_length;
    query->hops_left = frame->header.hops_left;
    query->from_target = frame->header.flags & FRAME_FROM_TARGET;
}

static inline void dispatch_add(struct relay *relay, struct sender *sender)
{
    struct batch *batch = &relay->batch;
    struct batch_entry *entry = &batch->entries[batch->count];
    entry->sender = sender;
    dispatch_fill_query(&batch->queries[batch->count],
                        (const struct frame_message *)entry->cut.frame, sender->database);
    if (UNLIKELY(++batch->count == ROUTE_MAX_BATCH))
        dispatch_batch(relay);
}

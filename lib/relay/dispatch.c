#include "relay/dispatch.h"

#include <stdatomic.h>

#include "base/text.h"
#include "relay/hold.h"

static COLD void drop(struct relay *relay, const struct message *message, enum counter reason)
{
    relay_count(relay, reason);
    LOG_LIMITED(&relay->drop_log, relay_now(relay), LOG_LEVEL_WARNING,
                "dropped a message for service \"%s\": %s",
                text_escape(message->frame->names, message->frame->to_service_length).text,
                strrchr(counter_descriptions[reason].name, '.') + 1);
}

static enum counter counter_for(enum route_reason reason)
{
    static const enum counter counters[] = {
        [ROUTE_NO_ROUTE] = COUNT_DROP_NO_ROUTE,
        [ROUTE_FORWARDING_DISABLED] = COUNT_DROP_FORWARDING_DISABLED,
        [ROUTE_LOOP] = COUNT_DROP_LOOP,
        [ROUTE_WRONG_PROTOCOL] = COUNT_DROP_WRONG_PROTOCOL,
        [ROUTE_HOP_LIMIT] = COUNT_DROP_HOP_LIMIT,
        [ROUTE_EXPIRED] = COUNT_DROP_EXPIRED,
    };
    return counters[reason];
}

/* Such a backlog never pauses a sender, so it is treated as a stalled hop's is. */
static COLD void hold(struct relay *relay, struct backlog *backlog, const struct message *message,
                      enum urgency urgency)
{
    backlog->is_stalled = true;
    bool is_held = (urgency == URGENCY_MOVED
                        ? backlog_push_moved(backlog, message)
                        : backlog_make_room(backlog, message) && backlog_push(backlog, message));
    if (!is_held)
        drop(relay, message, COUNT_DROP_QUEUE_FULL);
}

static ALWAYS_INLINE void count_for_route(const struct relay *relay, const struct route *route)
{
    const struct relay_policy *policy = &relay->with.policy;
    _Atomic uint64_t *count =
        (UNLIKELY(route->is_learned) ? policy->learned_counts : policy->route_counts) +
        route->index;
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

/* Without a branch, since which messages gain a broker instance is as good as random. */
static ALWAYS_INLINE void rewrite(struct message *message, const struct route_decision *decision)
{
    struct frame_message *frame = message->frame;
    const struct guid *choices[] = {&frame->to_broker_instance, decision->broker_instance};
    bool gains_instance =
        (decision->broker_instance != NULL) & guid_is_none(&frame->to_broker_instance);
    bool spends_hop = decision->outcome == ROUTE_FORWARD;
    frame->to_broker_instance = *choices[gains_instance];
    frame->header.hops_left = (uint8_t)(frame->header.hops_left - spends_hop);
    message->note.hop_spent = spends_hop;
    message->note.instance_added = gains_instance;
}

static void undo_rewrite(struct message *message)
{
    struct frame_message *frame = message->frame;
    frame->header.hops_left = (uint8_t)(frame->header.hops_left + message->note.hop_spent);
    if (message->note.instance_added)
        frame->to_broker_instance = (struct guid){{0}};
    message->note.hop_spent = message->note.instance_added = false;
}

struct route_decision dispatch_decide(struct relay *relay, const struct message *message,
                                      bool already_asked)
{
    const struct route_database *origin = origins_database(&relay->origins, message->note.origin);
    /* Its database has left the configuration, and no other table may speak for it. */
    if (!origin && message->note.origin != ORIGIN_OUTSIDE)
        return (struct route_decision){.outcome = ROUTE_DROP, .reason = ROUTE_NO_ROUTE};

    struct route_query query = {.already_asked = already_asked};
    dispatch_fill_query(&query, message->frame, origin);
    if (message_has_expired(message, relay_now(relay)))
        query.time_to_live_ms = 0;
    struct route_decision decision;
    route_decide(relay->with.policy.router, &relay->route_context, &query, &decision, 1);
    return decision;
}

/* Turns the decision into one that has a next hop or drops, or else returns where to wait. */
static bool must_wait(struct relay *relay, const struct message *message,
                      struct route_decision *decision, struct backlog **place)
{
    *place = &relay->delayed;
    if (decision->outcome == ROUTE_ASK) {
        if (ask_holds(relay, message, decision, place))
            return true;
        *decision = dispatch_decide(relay, message, true);
        decision->has_alternatives = true; /* an answer may yet come */
    }
    if (decision->outcome == ROUTE_FORWARD && decision->mirror_address)
        return !mirror_choose(relay, decision, place);
    return decision->outcome == ROUTE_DELAY;
}

/* A hop, or else a backlog to be held in, or else why the message is dropped. */
struct destination {
    struct hop *hop;
    struct backlog *backlog; /* the hop's, if there is one */
    enum counter drop;
};

static struct destination find_destination(struct relay *relay, const struct message *message,
                                           struct route_decision *decision)
{
    struct backlog *place;
    if (must_wait(relay, message, decision, &place))
        return (struct destination){.backlog = place, .drop = COUNT_DROP_QUEUE_FULL};
    if (decision->outcome == ROUTE_DROP)
        return (struct destination){.drop = counter_for(decision->reason)};
    struct hop *hop = decision->address ? hop_for(relay, decision->address)
                                        : hop_for_transport(relay, &decision->transport);
    if (!hop || hop->state == HOP_IS_SQL_SERVER)
        return (struct destination){.drop =
                                        hop ? COUNT_DROP_WRONG_PROTOCOL : COUNT_DROP_TOO_MANY_HOPS};
    return (struct destination){.hop = hop, .backlog = &hop->backlog};
}

static bool is_self(struct destination destination)
{
    return destination.hop && destination.hop->state == HOP_IS_SELF;
}

/* The router knows this forwarder by its IP address. That a name means it too shows only here. */
static COLD struct destination find_past_self(struct relay *relay, struct message *message,
                                              struct route_decision *decision)
{
    if (message->note.origin != ORIGIN_OUTSIDE && decision->outcome == ROUTE_FORWARD &&
        !decision->rerouted) {
        if (decision->broker_instance)
            message->frame->to_broker_instance = *decision->broker_instance;
        message->note.origin = ORIGIN_OUTSIDE;
        *decision = dispatch_decide(relay, message, false);
        struct destination destination = find_destination(relay, message, decision);
        if (!is_self(destination))
            return destination;
    }
    return (struct destination){.drop = COUNT_DROP_LOOP};
}

/* Returns the line that the sender must wait in, or NULL if the message has its place. */
static struct list *place(struct relay *relay, struct message *message,
                          struct route_decision *decision, enum urgency urgency)
{
    struct destination destination = find_destination(relay, message, decision);
    if (is_self(destination))
        destination = find_past_self(relay, message, decision);
    if (!destination.backlog) {
        drop(relay, message, destination.drop);
        return NULL;
    }
    if (urgency != URGENCY_MOVED &&
        reroute_would_overtake(&relay->reroute, destination.backlog, message))
        return &relay->reroute.paused_senders;
    if (urgency == URGENCY_MOVED && destination.backlog != relay->reroute.current)
        destination.backlog->has_taken_in |= backlog_is_stale(destination.backlog);
    struct hop *hop = destination.hop;
    if (!hop) {
        hold(relay, destination.backlog, message, urgency);
        return NULL;
    }
    enum admission admission = hop_admit(hop, message, urgency);
    if (admission == ADMIT_LATER) {
        hop_watch(hop);
        return &hop->paused_senders;
    }
    rewrite(message, decision);
    hop->has_alternatives |= decision->has_alternatives;
    if (decision->route && !message->note.is_counted)
        count_for_route(relay, decision->route);
    message->note.is_counted = true;
    /* Time spent elsewhere is charged now, so that it does not count against this hop. */
    if (admission == ADMIT_TO_SEND || &hop->backlog != relay->reroute.current)
        message_charge(message, relay_now(relay));
    if (admission == ADMIT_TO_SEND)
        hop_send(hop, message);
    else if (admission == ADMIT_NEVER || !hop_queue(hop, message, urgency))
        drop(relay, message, COUNT_DROP_QUEUE_FULL);
    return NULL;
}

struct list *dispatch_one(struct relay *relay, const struct message *message, enum urgency urgency)
{
    struct message copy = *message;
    struct route_decision decision = dispatch_decide(relay, message, false);
    return place(relay, &copy, &decision, urgency);
}

static bool poses_as_another(const struct sender *sender, const struct frame_message *frame)
{
    return sender->database && !guid_is_none(&frame->from_broker_instance) &&
           !guid_equal(&frame->from_broker_instance, &sender->database->broker_instance);
}

/* Whether the decision alone says where the message goes. */
static bool is_plain(const struct batch_entry *entry, const struct route_decision *decision)
{
    return decision->outcome <= ROUTE_DELIVER && !decision->mirror_address && decision->address &&
           decision->route &&
           !poses_as_another(entry->sender, (const struct frame_message *)entry->cut.frame);
}

static ALWAYS_INLINE struct message_note
prepare(const struct batch_entry *entry, const struct route_decision *decision, uint32_t now)
{
    struct message message = {(struct frame_message *)entry->cut.frame,
                              {.since = now,
                               .length = entry->cut.frame->length & MESSAGE_LENGTH_MASK,
                               .origin = (unsigned)entry->sender->origin & ORIGIN_MAX}};
    if (LIKELY(is_plain(entry, decision))) {
        __builtin_prefetch(&decision->route->index);
        rewrite(&message, decision);
        message.note.is_counted = true;
    }
    return message.note;
}

/* The common case: nothing stands between a prepared message and its hop's connection. */
static ALWAYS_INLINE bool send_straight(struct relay *relay, const struct sender *sender,
                                        const struct message *message,
                                        const struct route_decision *decision)
{
    if (UNLIKELY(!message->note.is_counted || sender->is_paused))
        return false;
    struct hop *hop = hop_known_as(relay, decision->address);
    if (UNLIKELY(!hop || !list_is_empty(&hop->paused_senders) || !hop_can_send(hop, message)))
        return false;
    hop->has_alternatives |= decision->has_alternatives;
    hop_send(hop, message);
    return true;
}

static NOT_INLINE void place_new(struct relay *relay, struct sender *sender, struct message message,
                                 struct route_decision *decision)
{
    undo_rewrite(&message);
    message.note.is_counted = false;
    if (poses_as_another(sender, message.frame)) {
        drop(relay, &message, COUNT_DROP_WRONG_SENDER);
        return;
    }
    if (sender->is_paused) {
        pause_park(sender, &message);
        return;
    }
    struct list *line = place(relay, &message, decision, URGENCY_NEW);
    if (line) {
        pause_park(sender, &message);
        pause_in_line(sender, line);
    }
}

/* In passes: copying a frame right after changing it would stall, as would counting on the way. */
void dispatch_batch(struct relay *relay)
{
    struct batch *batch = &relay->batch;
    struct route_decision decisions[ROUTE_MAX_BATCH];
    struct message_note notes[ROUTE_MAX_BATCH];
    const struct route *taken[ROUTE_MAX_BATCH];
    unsigned count = batch->count;
    unsigned taken_count = 0;
    uint32_t now = (uint32_t)relay_now(relay);
    bool is_rerouting = reroute_is_under_way(&relay->reroute);
    route_decide(relay->with.policy.router, &relay->route_context, batch->queries, decisions,
                 count);
    for (unsigned i = 0; i < count; i++)
        notes[i] = prepare(&batch->entries[i], &decisions[i], now);
    for (unsigned i = 0; i < count; i++) {
        const struct batch_entry *entry = &batch->entries[i];
        struct message message = {(struct frame_message *)entry->cut.frame, notes[i]};
        if (LIKELY(!is_rerouting && send_straight(relay, entry->sender, &message, &decisions[i])))
            taken[taken_count++] = decisions[i].route;
        else
            place_new(relay, entry->sender, message, &decisions[i]);
        framer_release(&entry->cut);
    }
    for (unsigned i = 0; i < taken_count; i++)
        count_for_route(relay, taken[i]);
    relay->with.counters->of[COUNT_MESSAGES_RECEIVED] += count;
    batch->count = 0;
}

void dispatch_again(struct relay *relay, struct message *message)
{
    undo_rewrite(message);
    dispatch_one(relay, message, URGENCY_MOVED);
}

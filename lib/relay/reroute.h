/*
 * Routes backlogs again, a slice in each round, so that a long one holds up no other traffic.
 * The owning worker only.
 *
 * A backlog that is marked is stale: it keeps its messages, but sends none that has not been looked
 * at. Four rules keep each service's messages in order meanwhile:
 *  - a stale backlog waits for those ahead of it that may hold the same service;
 *  - what moves into a stale backlog goes before the part that is still to be looked at;
 *  - if that backlog must start over, what it had looked at is routed again at once;
 *  - a new message pauses its sender if its service may be in a stale backlog other than the one
 *    that it would join.
 */
#pragma once

#include "relay/backlog.h"

struct relay;

struct reroute {
    struct list stale;  /* backlogs, those with the earlier messages first */
    struct list marked; /* since the last slice; they go to the front */
    struct list paused_senders;
    struct service_set in_one;     /* of the stale backlogs, at least */
    struct service_set in_several; /* of them */
    struct backlog *current;       /* whose message is being routed */
    uint32_t restarts;
    bool has_finished_any; /* since the paused senders last tried */
};

void reroute_init(struct reroute *reroute);

/* Mark those with the earlier messages first, and then call reroute_some. */
void reroute_mark(struct relay *relay, struct backlog *backlog);

/* Takes a slice. Only between bursts. */
void reroute_some(struct relay *relay);

/* Lets the senders try again that a backlog which is done now may have held up. */
void reroute_resume_senders(struct relay *relay);

/* Whether a message that is about to join `backlog` could overtake one of its service. */
bool reroute_would_overtake(const struct reroute *reroute, const struct backlog *backlog,
                            const struct message *message);

static inline bool reroute_is_under_way(const struct reroute *reroute)
{
    return !list_is_empty(&reroute->stale);
}

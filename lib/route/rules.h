/* The routing rules, written once; private to lib/route. Any thread. */
#pragma once

#include "route/decide.h"

/* What a decision rested on besides the table, the service, the broker instance and the origin. */
struct rules_reliance {
    int64_t start;   /* the same routes are live from this second... */
    int64_t end;     /* ...until before this one */
    bool on_message; /* on the conversation, on health, or on an address in the service name */
    bool on_locate;
};

/* `name_hash` is table_hash_name() of the query's service. */
void rules_decide(const struct router *router, const struct route_context *context,
                  const struct route_query *query, uint64_t name_hash,
                  struct route_decision *decision);

/*
 * Decides ahead of any message, in bounded time. It gives up as soon as `on_message` is set, and
 * the decision then means nothing.
 */
struct rules_reliance rules_rehearse(const struct router *router, int64_t now,
                                     const struct route_query *query, uint64_t name_hash,
                                     struct route_decision *decision);

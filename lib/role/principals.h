/*
 * A worker's copy of the principals that it has needed. The control core finds them, and keeps
 * watching for as long as some worker says that it still uses one. The owning worker only.
 */
#pragma once

#include "base/key_table.h"
#include "base/pool.h"
#include "base/timer.h"
#include "role/partners.h"

enum {
    PRINCIPALS_MAX = 16384,
    PRINCIPALS_RENEWAL_MS = 60000,
};

/* What the control core tells each worker. Partners go by their address hashes, and 0 is nobody. */
struct principal_change {
    uint64_t key;
    uint64_t principal;
    uint64_t previous;                   /* the principal until now, if that differs */
    bool previous_is_silent;             /* so nothing more will be acknowledged there */
    const struct route_address *demoted; /* now known to have lost the role; or NULL */
    struct guid broker_instance;
};

struct principals {
    struct key_table table;
    struct pool pool;
    struct timer_wheel *timers;
    /* Asks the control core to watch a route's partners. It may be lost, and is repeated. */
    void (*watch)(void *owner, uint64_t key, const struct route *route);
    void *owner;
};

void principals_init(struct principals *principals, struct arena *arena, struct timer_wheel *timers,
                     void (*watch)(void *owner, uint64_t key, const struct route *route),
                     void *owner);

/* NULL while there is none, or none is known. `key` is partners_key(). */
const struct route_address *principals_find(struct principals *principals,
                                            const struct partners *partners, uint64_t key);

void principals_change(struct principals *principals, const struct principal_change *change);

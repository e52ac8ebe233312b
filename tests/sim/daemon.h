/* The product: the workers and the control core's duties, as shuntd would run them. */
#pragma once

#include "control/duties.h"
#include "wire.h"

struct daemon {
    struct config *config;
    struct forwarder *forwarder;
    struct duties *duties;
    struct worker *workers[SIM_MAX_WORKERS];
    uint64_t worker_frozen_until[SIM_MAX_WORKERS];
    uint64_t control_frozen_until;
    uint64_t names_fail_until;
    uint64_t ticked_at;
    uint64_t resolve_at; /* 0 unless a look-up is out */
};

struct daemon_pool {
    const char *name;
    struct pool *pool;
    bool is_for_waiting; /* so messages are dropped while it is dry */
};

enum {
    DAEMON_POOLS = 12,
    /* The others never run dry while they are empty, so small limits have to do it for them. */
    DAEMON_DRAINABLE_POOLS = 10,
};

extern struct daemon shuntd;

void daemon_begin(void);
void daemon_end(void);

/* One round of each worker. Returns whether any was busy. */
bool daemon_poll(void);
bool daemon_has_frozen_worker(void);
bool daemon_tick_is_due(void);
/* The control core's turn. */
void daemon_tick(void);
/* After routes_change. */
void daemon_reload(void);

/* The hash by which the control core knows that host's <sql_server>. */
uint64_t daemon_sql_server(enum host_id host);

/* One of a worker's pools that are full whenever it is at rest. */
struct daemon_pool daemon_pool(unsigned worker, unsigned index);
/* Without relay_measure, so not for gauges. */
uint64_t daemon_count(enum counter counter);

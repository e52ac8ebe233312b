/*
 * Reloads the configuration. Reading it, comparing it and freeing the old one take a helper thread,
 * so the control thread spends only the moment of the switch. Control thread.
 */
#pragma once

#include <jansson.h>
#include <pthread.h>

#include "control/duties.h"

/* Lives inside whoever waits for a reload. */
struct reload_waiter {
    struct list link;
    /* Gets the report, or else NULL and the cause. Neither is the waiter's to keep. */
    void (*done)(struct reload_waiter *waiter, json_t *report, const struct error *error);
};

struct reload {
    const char *path;
    struct config *current;
    bool is_wanted;
    struct list next_waiters; /* they came after the file was opened, so they need another */
    struct list waiters;
    uint64_t *counts;

    enum {
        RELOAD_IDLE,
        RELOAD_READING,
        RELOAD_RETIRING
    } phase;
    bool has_thread;
    pthread_t thread;
    atomic_bool is_thread_done;
    /* The helper thread's own, until it is done. */
    unsigned worker_count;
    struct routing old;
    struct config *retiring;
    struct config *fresh;
    struct route_counts *fresh_counts;
    uint32_t *former_indexes; /* of each fresh route, in the old router */
    json_t *report;
    struct error error;
};

/* Takes over `config`, which the forwarder was made with. */
void reload_init(struct reload *reload, const char *path, struct config *config,
                 struct forwarder *forwarder);

/* Waits for the helper thread. `current` is the caller's to free, after the forwarder. */
void reload_finish(struct reload *reload);

/* `waiter` may be NULL. */
void reload_request(struct reload *reload, struct reload_waiter *waiter);

/* Call it every few ms. */
void reload_advance(struct reload *reload, struct duties *duties);

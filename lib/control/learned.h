/* The routes that configuration services have supplied: a bounded cache. Control thread. */
#pragma once

#include "route/builder.h"
#include "worker/forwarder.h"

enum {
    LEARNED_MAX_ROUTES = 10000,
};

struct learned {
    struct forwarder *forwarder;
    struct list routes; /* oldest first */
    size_t count;
    uint64_t answer; /* names the one being read, since a route replaces only those of others */
    bool has_gained;
    bool has_lost;
    /* Hears of each route that goes without being replaced. */
    void (*on_forgotten)(void *listener, const char *database, const char *service);
    void *listener;
    struct router *overlay; /* the one that the workers have */
    struct router *retired; /* the one before it, until requests can no longer point into it */
};

void learned_init(struct learned *learned, struct forwarder *forwarder);
void learned_finish(struct learned *learned);

/* Takes a route that is sound, live and in learned_allow. Workers get it by learned_publish. */
bool learned_add(struct learned *learned, const char *database,
                 const struct route_definition *given, int64_t *expires, struct error *error);

/* Forgets one service's routes, or all with NULL. Returns how many. */
size_t learned_forget(struct learned *learned, const char *service);

/* Call it after each forwarder_collect. It does nothing unless the routes have changed. */
void learned_publish(struct learned *learned);

/*
 * Switches the workers to a new configuration, with the learned routes that it still permits.
 * Call it right after forwarder_collect. False, with nothing changed, when out of memory.
 */
bool learned_carry_over(struct learned *learned, const struct config *config,
                        struct route_counts *counts);

#include "control/duties.h"

#include <stdlib.h>

enum {
    /* Workers route what waits again for each batch of learned routes, and need time for the rest.
     */
    PUBLISHING_REST_FACTOR = 4,
};

static void configure(struct duties *duties)
{
    const struct config *config = forwarder_routing(duties->forwarder)->config;
    mirrors_configure(&duties->mirrors, config);
    sql_servers_configure(&duties->sql_servers, config);
    askers_review(&duties->askers);
    duties->helpers.probe(duties->helpers.owner, config);
}

struct duties *duties_create(struct forwarder *forwarder, const struct duties_helpers *helpers,
                             uint64_t now)
{
    struct duties *duties = calloc(1, sizeof *duties);
    if (!duties)
        return NULL;
    struct arena *arena = &duties->arena;
    duties->forwarder = forwarder;
    duties->helpers = *helpers;
    duties->arena = arena_on_heap();
    timer_wheel_init(&duties->timers, now);
    channels_init(&duties->channels, arena, forwarder, &duties->timers, helpers->resolve,
                  helpers->owner);
    peers_init(&duties->peers, arena, &duties->channels, &duties->timers);
    mirrors_init(&duties->mirrors, arena, forwarder, &duties->peers, &duties->timers);
    sql_servers_init(&duties->sql_servers, arena, &duties->mirrors);
    askers_init(&duties->askers, arena, forwarder, &duties->peers);
    learned_init(&duties->learned, forwarder);
    inquiries_init(&duties->inquiries, arena, &duties->learned, &duties->channels, &duties->timers);
    if (arena->exhausted) {
        duties_destroy(duties);
        return NULL;
    }
    configure(duties);
    return duties;
}

void duties_destroy(struct duties *duties)
{
    if (!duties)
        return;
    inquiries_finish(&duties->inquiries);
    askers_finish(&duties->askers);
    sql_servers_configure(&duties->sql_servers, NULL);
    mirrors_finish(&duties->mirrors);
    channels_pump(&duties->channels);
    forwarder_stop(duties->forwarder);
    learned_finish(&duties->learned);
    arena_release(&duties->arena);
    free(duties);
}

static void take_request(const struct relay_request *request, void *owner)
{
    struct duties *duties = owner;
    switch (request->kind) {
    case RELAY_RESOLVE:
        duties->helpers.resolve(duties->helpers.owner, request->host);
        break;
    case RELAY_WATCH_PRINCIPAL:
        mirrors_watch(&duties->mirrors, request->key, request->route);
        break;
    case RELAY_FIND_ROUTE:
        inquiries_take_request(&duties->inquiries, request);
        break;
    case RELAY_ANSWER_ROLE:
        askers_take_query(&duties->askers, request);
        break;
    }
}

static void publish_learned(struct duties *duties, uint64_t now)
{
    bool has_news = duties->learned.has_gained || duties->learned.has_lost;
    if (has_news && now < duties->publish_at)
        return;
    duties->has_just_published = has_news;
    learned_publish(&duties->learned);
    inquiries_publish(&duties->inquiries);
}

void duties_tick(struct duties *duties, uint64_t now)
{
    if (duties->has_just_published)
        duties->publish_at = now + PUBLISHING_REST_FACTOR * (now - duties->timers.now);
    duties->has_just_published = false;
    forwarder_collect(duties->forwarder, take_request, duties);
    /* Answers come before timers, so that a delay of this thread is not blamed on a peer. */
    channels_pump(&duties->channels);
    timer_wheel_advance(&duties->timers, now);
    mirrors_publish(&duties->mirrors);
    askers_answer(&duties->askers);
    publish_learned(duties, now);
    channels_pump(&duties->channels);
}

void duties_resolved(struct duties *duties, const struct relay_resolution *resolution)
{
    forwarder_resolved(duties->forwarder, resolution);
    channels_resolved(&duties->channels, resolution);
}

bool duties_switch_config(struct duties *duties, const struct config *config,
                          struct route_counts *counts)
{
    forwarder_collect(duties->forwarder, take_request, duties);
    if (!learned_carry_over(&duties->learned, config, counts))
        return false;
    forwarder_collect(duties->forwarder, take_request, duties);
    configure(duties);
    return true;
}

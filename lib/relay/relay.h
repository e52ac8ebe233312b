/*
 * A worker's message path: frames come in from senders, are routed in batches, and go out to next
 * hops (docs/architecture.md). The owning worker only.
 */
#pragma once

#include "base/interface.h"
#include "base/log.h"
#include "relay/backlog.h"
#include "relay/framer.h"
#include "relay/origin.h"
#include "relay/request.h"
#include "relay/reroute.h"
#include "role/principals.h"
#include "route/decide.h"
#include "stream/stream.h"

/* What the configuration says of who may connect and where messages go. */
struct relay_policy {
    const struct router *router;
    const struct router *learned; /* or NULL */
    /* Messages for each route, by its index. Only this worker writes them. */
    _Atomic uint64_t *route_counts;
    _Atomic uint64_t *learned_counts;
    struct ip_endpoints endpoint;
    const struct ip_prefix_list *allow;
    uint32_t handshake_ms;
};

struct relay_settings {
    struct relay_policy policy;
    /* This worker's part of each limit. */
    uint64_t max_waiting_bytes;
    uint32_t max_connections;
    uint32_t max_hops;

    struct net *net;
    struct flow_table *flows;
    struct timer_wheel *timers;
    struct counters *counters;
    struct principals *principals;
    struct tls_layer *tls;
    struct hash_secret secret;
    /* Passes a request to the control core. It may be lost, and is repeated if so. */
    void (*ask)(void *owner, const struct relay_request *request);
    void *owner;
};

/* Messages of one burst, gathered so that their lookups overlap. */
struct batch {
    unsigned count;
    struct route_query queries[ROUTE_MAX_BATCH];
    struct batch_entry {
        struct sender *sender;
        struct framer_output cut;
    } entries[ROUTE_MAX_BATCH];
};

struct hop_table {
    struct pool pool;
    struct key_table by_address;
    struct list restless;  /* to be attended to at the end of the round */
    struct hop *attended;  /* in use further up the stack, so not to be evicted */
    bool has_health_news;  /* that routing has not heard */
    bool has_one_returned; /* and some of it is good */
};

/* Holds of one kind, each a backlog of messages that wait for the same news. */
struct hold_table {
    struct pool pool;
    struct key_table by_key;
};

enum relay_phase {
    RELAY_RUNNING,
    RELAY_CLOSING_SENDERS,
    RELAY_CLOSING_HOPS,
};

struct relay {
    struct tcp_stack tcp;
    struct relay_settings with;
    struct route_context route_context;
    struct batch batch;
    struct hop_table hops;
    struct reroute reroute;

    struct pool sender_pool;
    struct list senders;
    struct frame_buffers frame_buffers;
    struct pool reassembly_chunks;
    /* Messages that paused senders had on the way. */
    struct pool parking_chunks;
    uint64_t parked_messages;
    uint64_t parked_bytes;

    struct origins origins;
    struct backlog delayed;     /* messages from databases that no route takes */
    struct hold_table asks;     /* by table and service */
    struct hold_table mirrors;  /* by partners */
    struct timer unasked_timer; /* for delayed messages that found `asks` full */
    int64_t next_expiry;        /* of a route */
    uint64_t next_reroute;      /* keeps a stream of expiries from taking all the time */

    enum relay_phase phase;
    struct timer drain_timer;
    uint64_t senders_deadline;
    uint64_t received_at_last_look;

    struct log_limit sender_log;
    struct log_limit hop_log;
    struct log_limit drop_log;
    struct store store;
    uint8_t scratch[FRAME_MAX_LENGTH];
};

/* `relay` must be zeroed. */
void relay_init(struct relay *relay, struct arena *arena, const struct relay_settings *settings);

/* Routes the frames gathered so far. Call it before the burst's packets are freed. */
void relay_end_burst(struct relay *relay);

/* Dials, moves backlogs, resumes senders, and sends all that is owed. True if work is left. */
bool relay_end_round(struct relay *relay);

/*
 * Takes a new policy, and keeps no pointer into the old one. Senders that it no longer allows are
 * cut off, and whatever waits is routed again.
 */
void relay_set_policy(struct relay *relay, const struct relay_policy *policy);

/* The same when only the learned routes differ. */
void relay_set_learned(struct relay *relay, const struct relay_policy *policy, bool has_lost_any);

/* The request for a service's route has ended, so its messages go on. */
void relay_request_ended(struct relay *relay, const struct route_database *table,
                         const char *service, size_t service_length, bool has_brought_route);

/* After principals_change has had all of them. */
void relay_principals_changed(struct relay *relay, const struct principal_change *changes,
                              size_t count);

/* Sends a ROLE frame, if there is one, to a sender. False if this worker has no such sender. */
bool relay_tell_sender(struct relay *relay, const struct flow_key *key,
                       const struct frame_role *role);

/* Seconds since 1970, by which routes expire. */
void relay_set_date(struct relay *relay, int64_t now);

void relay_resolved(struct relay *relay, const struct relay_resolution *resolution);

/* Brings the gauges among the counters up to date. */
void relay_measure(struct relay *relay);

/* Senders get `grace_ms` to finish. Then what waits is sent on, and the hops are closed. */
void relay_drain(struct relay *relay, uint32_t grace_ms);
bool relay_is_drained(const struct relay *relay);

/* Resets every connection, so that no peer is left waiting on a forwarder that has gone. */
void relay_abort(struct relay *relay);

static inline uint64_t relay_now(const struct relay *relay)
{
    return relay->with.timers->now;
}

static inline void relay_ask(struct relay *relay, const struct relay_request *request)
{
    relay->with.ask(relay->with.owner, request);
}

static inline void relay_count(struct relay *relay, enum counter counter)
{
    relay->with.counters->of[counter]++;
}

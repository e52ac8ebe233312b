/* What the files of lib/passthrough share. The owning worker only. */
#pragma once

#include <assert.h>
#include <rte_cycles.h>

#include "net/translate.h"
#include "passthrough/passthrough.h"
#include "tcp/options.h"

enum side_index {
    CLIENT,
    SERVER,
};

enum flow_state {
    FLOW_UNUSED,
    FLOW_HELD,     /* the SYN has nowhere to go yet */
    FLOW_DIALLING, /* it was passed on */
    FLOW_ANSWERED, /* the server's SYN was passed back */
    FLOW_OPEN,
    FLOW_CLOSING, /* one end, or both, sent a FIN */
    FLOW_CLOSED,  /* by two FINs; stragglers still pass */
    FLOW_RESET,
};

/* One end of a flow: the key that its packets arrive under, and what it has sent. */
struct side {
    union {
        struct flow_entry entry;
        struct {
            uint8_t before_spare[offsetof(struct flow_entry, spare)];
            uint8_t state; /* enum flow_state; both sides have the same */
            uint8_t window_scale;
            bool was_heard; /* since the sweep came by */
        };
    };
    uint32_t sent;      /* the sequence number after the last that it sent */
    uint32_t acked;     /* its highest acknowledgement */
    uint32_t edge;      /* of the window that it offered */
    uint32_t neighbour; /* for neighbour_recall() */
};

/* All that an ordinary packet touches. */
struct flow {
    _Alignas(2 * CACHE_LINE) struct side sides[2];
};

/* The rest, kept apart so that it stays out of the cache. */
struct flow_record {
    struct way *way; /* NULL until the flow is first dialled */
    union {
        struct dial *dial; /* until it is open */
        struct list link;  /* once it has ended */
    };
    uint64_t stamp;     /* orders flows by their beginning, and tells its time */
    uint32_t active_at; /* in seconds; in the end, when it ended */
    uint32_t first_sequence[2];
    uint32_t wraps[2];
    bool has_fin[2];
    bool is_listed[2]; /* in the flow table */
    bool was_open;
    uint8_t first_closer; /* enum side_index */
    uint8_t client_port;  /* index of the port that the SYN came in by */
    uint16_t ending;      /* enum counter */
};

static_assert(sizeof(struct flow) == 128 && sizeof(struct flow_record) == 64, "192 bytes a flow");

/* A flow's handshake. */
struct dial {
    struct passthrough *pass;
    struct flow *flow;
    struct list link;  /* in `dials` */
    struct list queue; /* in `waiting` or `stirred`, or neither */
    struct timer timer;
    uint64_t deadline;
    const char *obstacle;      /* a fixed phrase */
    uint32_t earlier_sequence; /* of a server that answered twice, with two cookies */
    bool was_held;
    struct saved_segment syn;
};

struct passthrough_member {
    struct flow_entry entry;
    struct list link;
};

/* A next hop of the configuration, with the addresses that it has and how they have done. */
struct target {
    struct passthrough_member member;
    uint64_t hop_hash;
    char host[ROUTE_MAX_HOST + 1];
    uint16_t port;
    bool is_named;
    bool is_configured;
    bool serves[IP_FAMILIES]; /* by its listeners; addresses in another family do not count */
    unsigned address_count;
    struct ip_address addresses[RELAY_MAX_ADDRESSES];
    uint64_t failed_at[RELAY_MAX_ADDRESSES];
    uint64_t asked_at;
    uint64_t answered_at;
};

/*
 * What the flows from one listener to one address have in common. It holds copies, so a reload
 * judges the ways and leaves the flows alone. Its key is the server and the listener.
 */
struct way {
    struct passthrough_member member;
    uint32_t flow_count;
    uint32_t open_flows;
    _Atomic uint64_t *route_count; /* NULL once the route no longer leads this way */
    bool follows_role;
    uint64_t drained_at;    /* zero while the next hop serves the listener */
    uint64_t deposed_stamp; /* flows that began before it are to be reset */
    int64_t expires;        /* as the route does */
    uint64_t hop_hash;
    struct guid route_instance;
    struct guid listener_instance;
    char host[ROUTE_MAX_HOST + 1];
    char route[PASSTHROUGH_MAX_ROUTE_NAME + 1];
};

enum {
    STAMP_SHIFT = 20,
};

static inline bool seq_is_within(uint32_t value, uint32_t first, uint32_t last)
{
    return value - first <= last - first;
}

static inline uint64_t pass_now(const struct passthrough *pass)
{
    return pass->with.net->timers->now;
}

static inline uint32_t pass_seconds(const struct passthrough *pass)
{
    return (uint32_t)(pass_now(pass) / MS_PER_S);
}

static inline uint64_t pass_take_stamp(struct passthrough *pass)
{
    return pass->last_stamp = MAX(pass->last_stamp + 1, pass_now(pass) << STAMP_SHIFT);
}

static inline enum side_index side_index(const struct side *side)
{
    return (uintptr_t)side / sizeof *side % 2;
}

static inline struct flow *side_flow(struct side *side)
{
    return (struct flow *)(side - side_index(side));
}

static inline struct side *side_peer(struct side *side)
{
    return (struct side *)((uintptr_t)side ^ sizeof *side); /* NOLINT(performance-no-int-to-ptr) */
}

static inline struct flow_record *flow_record(const struct passthrough *pass,
                                              const struct flow *flow)
{
    return &pass->records[flow - pass->flows];
}

static inline enum flow_state flow_state(const struct flow *flow)
{
    return flow->sides[CLIENT].state;
}

static inline void flow_set_state(struct flow *flow, enum flow_state state)
{
    flow->sides[CLIENT].state = flow->sides[SERVER].state = (uint8_t)state;
}

static inline bool flow_is_live(const struct flow *flow)
{
    return flow_state(flow) >= FLOW_HELD && flow_state(flow) <= FLOW_CLOSING;
}

/* passthrough.c. A new member is zeroed beyond its key; NULL if the set is full. */
void *set_find(const struct passthrough_set *set, const struct flow_key *key);
void *set_add(struct passthrough_set *set, const struct flow_key *key);
void set_remove(struct passthrough_set *set, void *object);
/* When flows must stop using an address of Shunt's own; UINT64_MAX while it is configured. */
uint64_t pass_address_ends_at(const struct passthrough *pass, const struct ip_address *address);

/* flow.c. A new flow is held, and may take the place of one that has ended; NULL if none has. */
struct flow *flow_create(struct passthrough *pass, const struct segment *syn);
void flow_list(struct passthrough *pass, struct flow *flow, enum side_index index);
void flow_unlist(struct passthrough *pass, struct flow *flow, enum side_index index);
bool flow_find_path(struct passthrough *pass, struct side *side, struct net_path *path);
void flow_send_reset(struct passthrough *pass, struct side *side);
/* `ending` is the counter of the cause. The second also tells both ends. */
void flow_end(struct passthrough *pass, struct flow *flow, enum counter ending);
void flow_reset(struct passthrough *pass, struct flow *flow, enum counter ending);
/* Ends a flow that is not open yet, and makes its place free at once. */
void flow_evict(struct passthrough *pass, struct flow *flow);
/* Each handles one ended flow, and returns false if none was due. */
bool flow_log_next(struct passthrough *pass);
bool flow_release_rested(struct passthrough *pass);

/* dial.c */
void dial_begin(struct passthrough *pass, const struct segment *syn);
/* A SYN or reset with a good checksum, or any other segment. Returns whether to pass it on. */
bool dial_take(struct dial *dial, struct side *from, const struct segment *segment);
void dial_fail(struct dial *dial, const char *obstacle);
void dial_free(struct dial *dial);
void dial_stir_all(struct passthrough *pass);
bool dial_try_stirred(struct passthrough *pass);
/* Lowers the MSS in a SYN with a good checksum to what both of the flow's ports carry. */
void dial_clamp_mss(struct passthrough *pass, struct flow *flow, struct tcp_header *syn);

/* target.c. The first adds the target if need be, and gives NULL beyond max_hops. */
struct target *target_of(struct passthrough *pass, const struct route_address *hop);
struct target *target_find(const struct passthrough *pass, uint64_t hop_hash);
/* The address to dial, which is `current` if that has done as well as any. NULL if none is known.
 */
const struct ip_address *target_pick(struct passthrough *pass, struct target *target,
                                     enum ip_family family, const struct ip_address *current);
void target_note(struct passthrough *pass, const struct way *way, bool has_answered);
bool target_has_address(const struct target *target, const struct ip_address *address);
bool target_is_down(void *passthrough, const struct route_address *hop);
void target_configure_all(struct passthrough *pass);
void target_refresh_next(struct passthrough *pass);

/* way.c. NULL beyond max_hops. */
struct way *way_join(struct passthrough *pass, const struct config_listener *listener,
                     const struct route_choice *choice, const struct route_address *hop,
                     const struct ip_address *server);
void way_leave(struct passthrough *pass, struct way *way);
/* Starts or cancels its drain, by what the configuration says now. */
void way_judge(struct passthrough *pass, struct way *way);

/* source.c: completes a key whose remote half is set. On failure `refusal` is the counter. */
bool source_take(struct passthrough *pass, const struct config_listener *listener,
                 const struct net_path *path, struct flow_key *key, enum counter *refusal);
void source_give_back(struct passthrough *pass, const struct flow_key *key);
size_t source_size(void);

/* sweep.c. After an order, every flow is visited once more without delay. */
void sweep_hurry(struct passthrough *pass);
/* One slice of the hurried pass, and one of the slow. */
void sweep_urgently(struct passthrough *pass);
void sweep_slowly(struct passthrough *pass);

/* report.c */
void report_end(const struct passthrough *pass, const struct flow *flow);

/*
 * A next hop as one worker sees it: its own connection there, and the messages that wait for it.
 * docs/flow-control.md gives the rules. The owning worker only.
 */
#pragma once

#include "relay/relay.h"
#include "route/address.h"

enum hop_state {
    HOP_IDLE, /* no connection; dials at `due_at` if it is wanted */
    HOP_RESOLVING,
    HOP_DIALLING,
    HOP_UP,
    HOP_CLOSING,
    HOP_IS_SELF,       /* its name led to this forwarder's own endpoint */
    HOP_IS_SQL_SERVER, /* its name led to the address of a <sql_server> */
};

/* How hard a message presses for a place. */
enum urgency {
    URGENCY_NEW,      /* waits behind the senders that are paused already */
    URGENCY_ITS_TURN, /* waits only if the hop is full */
    URGENCY_OVERDUE,  /* its sender has been paused for long enough */
    URGENCY_MOVED,    /* comes from another backlog, so it takes no more memory */
};

enum admission {
    ADMIT_TO_SEND,
    ADMIT_TO_BACKLOG,
    ADMIT_LATER,
    ADMIT_NEVER,
};

struct hop {
    struct key_entry entry;
    /* Compared first, to spare comparing the name. NULL, or a pointer into the current router. */
    const struct route_address *known_as;
    struct relay *relay;
    uint8_t state;         /* enum hop_state */
    bool is_down;          /* since a dial failed, until one succeeds */
    bool has_alternatives; /* some of its messages may have to take another hop */
    bool has_carried;      /* this connection got a message across */
    uint32_t hello_unacknowledged;
    struct list paused_senders;
    struct byte_queue sent_notes; /* for the frames in the connection's send queue */
    struct backlog backlog;
    struct tcp_conn conn;

    uint32_t partly_acknowledged; /* bytes of the first frame in the send queue */
    uint64_t progress_at;
    uint64_t wanted_at;
    uint64_t due_at; /* when the present state runs out */
    uint64_t up_at;
    uint64_t resolved_at;
    uint32_t failures;   /* in a row */
    bool is_passed_over; /* `is_down`, as routing knows it */
    bool is_avoided;     /* routing has asked, and been told so */
    bool is_faulty;      /* it sent something that a next hop may not */
    bool must_reroute;
    bool is_outdated; /* routes changed while it had messages unacknowledged */
    struct framer framer;
    char last_error[160];
    char tls_failure[160];
    const char *close_cause; /* set when this side ends the connection */
    struct timer timer;
    struct list restless;

    struct route_parsed_address own_copy;
    unsigned candidate_count;
    unsigned next_candidate;
    struct ip_address candidates[RELAY_MAX_ADDRESSES];
};

/* hop_table.c */
void hop_table_init(struct hop_table *table, struct arena *arena, uint32_t capacity);
struct hop *hop_for_transport(struct relay *relay, const struct ip_endpoint *endpoint);
/* The hop must be idle, and have no connection. */
void hop_free(struct hop *hop);
/* For route_context. It keeps the hop wanted, so that it is redialled while others stand in. */
bool hop_is_down(void *owner, const struct route_address *address);

/* The hop for an address of the router, or NULL if max_hops are busy. */
struct hop *hop_for(struct relay *relay, const struct route_address *address);

/* The same, if hop_for has found it before. */
static inline struct hop *hop_known_as(const struct relay *relay,
                                       const struct route_address *address)
{
    struct hop *hop = key_table_find(&relay->hops.by_address, address->hash);
    while (hop && UNLIKELY(hop->known_as != address))
        hop = key_table_find_next(&hop->entry);
    return hop;
}

/* hop_link.c */
void hop_link_init(struct hop *hop);
/* Does whatever the state of each stirred hop calls for. Only between bursts. */
void hop_attend_all(struct relay *relay);
/* Calls reroute_mark for those that have `must_reroute`. */
void hop_mark_stirred(struct relay *relay);
/* Has it attended to by the end of this round. */
void hop_stir(struct hop *hop);
/* Stirs it soon, and again for as long as messages or senders wait. */
void hop_watch(struct hop *hop);
void hop_resolved(struct hop *hop, const struct relay_resolution *resolution);
/* Resets the connection at once, if there is one. */
void hop_hang_up(struct hop *hop);

/* hop_queue.c */
enum admission hop_admit(struct hop *hop, const struct message *message, enum urgency urgency);
/* Brings `backlog.is_stalled` up to date. */
void hop_note_stall(struct hop *hop);
/* Whether it pauses senders. */
bool hop_is_full(struct hop *hop);
/* False if there are no chunks for it. */
bool hop_queue(struct hop *hop, const struct message *message, enum urgency urgency);
void hop_send_backlog(struct hop *hop);
/* Counts and frees the messages that the connection has had acknowledged. */
void hop_take_acknowledged(struct hop *hop);
/* Puts what an ended connection left unacknowledged before the backlog. */
void hop_requeue(struct hop *hop);

/* Whether its name leads where no frame may go. */
static inline bool hop_is_barred(const struct hop *hop)
{
    return hop->state >= HOP_IS_SELF;
}

static inline bool hop_has_messages(const struct hop *hop)
{
    return hop->backlog.bytes > 0 || hop->sent_notes.length > 0;
}

static inline bool hop_is_idle(const struct hop *hop)
{
    return !hop_has_messages(hop) && list_is_empty(&hop->paused_senders);
}

/* The most that one hop may have unacknowledged, so that a few dead ones cannot fill the store. */
static inline uint64_t hop_allowance(const struct hop *hop)
{
    return hop->relay->store.limit / 16;
}

static inline bool hop_link_has_room(const struct hop *hop, const struct message *message)
{
    return hop->state == HOP_UP && tcp_has_room(&hop->conn) &&
           (hop->conn.send_queue.length < hop_allowance(hop) || hop->sent_notes.length == 0) &&
           hop->relay->store.chunks.available >= message_chunks(message);
}

/* A hop that holds nothing may always take one message, so that others cannot starve it. */
static inline bool hop_can_send(const struct hop *hop, const struct message *message)
{
    const struct store *store = &hop->relay->store;
    return hop->backlog.bytes == 0 && hop_link_has_room(hop, message) &&
           (store_bytes(store) < store->limit || hop->sent_notes.length == 0);
}

/* After hop_link_has_room. */
static ALWAYS_INLINE void hop_send(struct hop *hop, const struct message *message)
{
    struct store *store = &hop->relay->store;
    store->unacknowledged_bytes += message->note.length;
    message_notes_push(&hop->sent_notes, &store->chunks, message->note);
    stream_write(&hop->conn, message->frame, message->note.length);
}

/* The hosts around the daemon. Each runs lib/net and lib/tcp on a ring device of its own. */
#pragma once

#include "frame/frame.h"
#include "net/net.h"
#include "tcp/tcp.h"
#include "wire.h"

struct call;

/* What a program does with its connection. Only `receive` must be set. */
struct program {
    void (*opened)(struct call *call);
    void (*receive)(struct call *call, const uint8_t *bytes, uint32_t length);
    void (*frame)(struct call *call, const struct frame_header *frame); /* for call_cut_frames */
    void (*acknowledged)(struct call *call);
    void (*finished)(
        struct call *call); /* by the other end; this one closes unless it has more to write */
    void (*ended)(struct call *call);
};

/* One connection, as a peer sees it. */
struct call {
    struct tcp_conn conn;
    struct list link;
    enum host_id host;
    uint32_t id; /* from 1, within a run */
    const struct program *program;
    void *owner;
    uint64_t written;
    uint64_t acknowledged;
    uint64_t received;
    uint64_t progress_at; /* of what it writes */
    uint32_t unread;      /* bytes that narrow its window */
    bool has_more_to_write;
    bool was_greeted;
    uint32_t held;
    uint8_t frame[]; /* the first `held` bytes of one */
};

struct peer {
    struct host host;
    struct net net;
    struct tcp_stack tcp;
    struct list calls;
    const struct program *server; /* NULL if it does not listen */
    bool is_old_fashioned;        /* so its connections each lack some TCP options */
    uint32_t bytes_per_ms;        /* that it reads of each connection; 0 for all at once */
    uint64_t stalled_until;
    uint64_t refuses_until;
};

extern struct peer peers[HOST_COUNT];

void peers_begin(void);
void peers_end(void);
/* Runs their timers, and lets the slow ones read. */
void peers_advance(void);
/* Returns whether any packet moved. */
bool peers_poll(void);

/* Its program dies: connections are reset, and new ones refused. */
void peer_crash(enum host_id host, uint64_t until);
/* It forgets its connections without a word, and may come back with another MAC address. */
void peer_restart(enum host_id host, uint32_t down_ms);
/* NULL if it has none. */
struct call *peer_any_call(enum host_id host);

/* To the daemon's address that ends in `last_byte`. */
struct call *call_dial(enum host_id host, unsigned last_byte, const struct program *program,
                       void *owner);
void call_write(struct call *call, const void *bytes, size_t length);
/* A `receive` that expects a HELLO, and passes on the frames after it. */
void call_cut_frames(struct call *call, const uint8_t *bytes, uint32_t length);
/* `database` may be empty. */
void call_greet(struct call *call, const char *database);

static inline bool call_is_writable(const struct call *call)
{
    return call &&
           (call->conn.state == TCP_STATE_ESTABLISHED || call->conn.state == TCP_STATE_CLOSE_WAIT);
}

static inline struct call *call_at(struct list *link)
{
    return CONTAINER_OF(link, struct call, link);
}

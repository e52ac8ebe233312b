/* A TCP stack with one connection, whose clock and network are in the test's hands. */
#pragma once

#include "tcp/internal.h"

enum {
    RIG_MTU = 1500,
    RIG_WIRE = 4096,
    RIG_STREAM = 1 << 21,
};

struct wire_segment {
    struct flow_key key; /* as the receiver sees it */
    uint16_t length;
    uint8_t bytes[RIG_MTU];
};

/* Stands in for lib/net. */
struct net {
    struct ip_address address;
    bool is_backed_up;
    unsigned doubts;
    unsigned sent;
    unsigned taken;
    struct wire_segment wire[RIG_WIRE];
};

struct rig {
    struct net net;
    struct arena arena;
    struct flow_table flows;
    struct timer_wheel timers;
    struct counters counters;
    struct pool chunks;
    struct tcp_stack stack;
    struct tcp_conn conn;

    bool refuses_peers;
    bool is_allocated;
    bool is_established;
    bool peer_finished;
    bool has_ended;
    enum tcp_end end;
    uint32_t appetite; /* the most that it takes of one segment */
    uint32_t received;
    uint8_t stream[RIG_STREAM];
};

extern const struct tcp_handler rig_handler;

struct rig *rig_create(const char *address, uint64_t now, uint32_t max_half_open);
/* Fails the test if a chunk was lost. */
void rig_free(struct rig *rig);

/* The oldest segment that the stack has sent and the test has not taken, or NULL. */
struct wire_segment *rig_take(struct rig *rig);
void rig_deliver(struct rig *rig, struct wire_segment *segment);
/* Moves the clock a millisecond at a time, flushing after each. */
void rig_wait(struct rig *rig, uint32_t ms);

/*
 * One worker's network: it receives, answers for its addresses, passes packets that belong to
 * another worker, and transmits. net/segment.h is its face towards TCP. The owning worker only.
 */
#pragma once

#include <rte_mbuf.h>

#include "base/counters.h"
#include "base/timer.h"
#include "net/host.h"
#include "net/merge.h"
#include "net/neighbour.h"
#include "net/segment.h"

enum {
    NET_BURST = 64,
    NET_TRANSMIT_BACKLOG = 512,
    NET_SPARES = 8 * NET_BURST,
};

/* What the layers above do with packets. Their bytes stay valid until `end_burst` returns. */
struct net_handler {
    /* A segment with a good checksum. `flow` is NULL if the table has none. */
    void (*segment)(void *owner, struct flow_entry *flow, const struct segment *segment);
    void (*segment_error)(void *owner, struct flow_entry *flow, const struct segment_error *error);
    void (*end_burst)(void *owner);
    void *owner;
    /* A segment of a FLOW_TRANSLATED, its checksum unread. The packet is the callee's. */
    void (*translate)(void *translator, struct flow_entry *flow, const struct segment *segment);
    void *translator;
};

struct net_port {
    const struct port *shared;
    uint16_t first_queue; /* beyond the port's last if this worker has none */
    uint16_t unsent_count;
    uint16_t spare_count;
    bool is_down;
    uint64_t moved_at; /* when the device last took a packet, or had few waiting */
    /* Received in this round and done with. Still in the cache, they are the cheapest to send. */
    struct rte_mbuf *spares[NET_SPARES];
    struct rte_mbuf *unsent[NET_TRANSMIT_BACKLOG];
};

struct net_settings {
    const struct host *host;
    unsigned worker;
    uint32_t max_flows;
    struct timer_wheel *timers;
    struct counters *counters;
    struct net_handler handler;
    struct flow_secret secret;
};

struct net {
    const struct host *host;
    unsigned worker;
    struct timer_wheel *timers;
    struct counters *counters;
    struct net_handler handler;
    struct flow_table flows;
    struct neighbour_table neighbours;
    const struct ip_address *listeners;
    size_t listener_count;
    /* Addresses that are no longer configured, and still answered for while their flows drain. */
    const struct ip_address *retired;
    size_t retired_count;
    struct rte_mbuf *begun; /* between net_begin_segment and net_send_segment */
    struct timer announcement;
    unsigned announcements_left;
    struct timer group_report;
    uint64_t complaints_due; /* see may_complain() */
    struct net_port ports[HOST_MAX_PORTS];
    struct merged merged;
};

void net_init(struct net *net, struct arena *arena, const struct net_settings *settings);

/* Frees the packets that it still holds. */
void net_finish(struct net *net);

/*
 * Sets the addresses to answer for beside the ports' own, and announces them all to the
 * neighbours. The array must outlive its use.
 */
void net_set_listeners(struct net *net, const struct ip_address *listeners, size_t count);

/* Paths and addresses move to ports that have a link, where there is a choice. All start with one.
 */
void net_set_links(struct net *net, const bool is_down[HOST_MAX_PORTS]);

/* Takes one burst from each queue through the handler. Returns the size of the largest. */
unsigned net_receive(struct net *net);

/* Gives the devices what is queued, and keeps what they leave. Returns whether they took any. */
bool net_transmit(struct net *net);

/* Whether some device is so far behind that work which can wait should. */
bool net_is_backed_up(const struct net *net);

bool net_has_good_checksum(const struct segment *segment);

/* After a change to a segment whose checksum was found good. */
void net_renew_checksum(const struct segment *segment);

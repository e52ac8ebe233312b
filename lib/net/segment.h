/*
 * TCP segments as they pass between the network and the layers above, free of DPDK so that tests
 * can stand in for the network. Call these on the thread that owns the `struct net`.
 */
#pragma once

#include "base/byte_queue.h"
#include "net/flow.h"

struct net;
struct neighbour;
struct rte_mbuf;

enum tcp_flag {
    TCP_FIN = 0x01,
    TCP_SYN = 0x02,
    TCP_RST = 0x04,
    TCP_PSH = 0x08,
    TCP_ACK = 0x10,
};

/* In network byte order. */
struct WIRE_LAYOUT tcp_header {
    uint16_t source_port;
    uint16_t destination_port;
    uint32_t sequence;
    uint32_t acknowledgement;
    uint8_t data_offset;
    uint8_t flags;
    uint16_t window;
    uint16_t checksum;
    uint16_t urgent;
};

static inline uint32_t tcp_header_length(const struct tcp_header *header)
{
    return (header->data_offset >> 4) * 4U;
}

/* A received segment whose header, options included, lies within `length`. */
struct segment {
    struct flow_key key;
    uint16_t length; /* header and payload */
    uint16_t port;   /* index of the port that it came in by */
    struct tcp_header *header;
    struct rte_mbuf *mbuf;
};

/* An ICMP error about a segment that was sent from here. */
struct segment_error {
    struct flow_key key;
    uint32_t sequence;
    uint16_t
        max_segment; /* header and payload that the path takes, or 0 if that is not the cause */
    uint16_t length;
    const uint8_t *message; /* from the ICMP header on */
};

/* The way to one remote address. */
struct net_path {
    struct neighbour *neighbour; /* remembered for as long as `generation` matches */
    uint32_t generation;
    uint16_t port;
    uint16_t max_segment; /* header and payload */
};

enum {
    NET_ANY_PORT = UINT16_MAX,
};

/* Picks by link, then by the longest prefix that holds `remote`; `preferred_port` wins ties. */
bool net_find_path(struct net *net, const struct ip_address *remote, uint16_t preferred_port,
                   struct net_path *path);

/* The address of the path's port, in the family of `remote`. */
const struct ip_address *net_source_address(const struct net *net, const struct net_path *path,
                                            const struct ip_address *remote);

/*
 * Completes a key whose remote half is set: the address of the path's port, and a source port
 * that is free in `flows` and whose replies reach this worker.
 */
bool net_choose_source(struct net *net, const struct net_path *path, const struct flow_table *flows,
                       struct flow_key *key);

/* Says that the path has gone quiet, so that its neighbour's MAC address is checked. */
void net_doubt_path(struct net *net, const struct net_path *path);

/* A reset to the remote end of `key`. `acknowledgement` counts only if `flags` has TCP_ACK. */
void net_send_reset(struct net *net, uint16_t preferred_port, const struct flow_key *key,
                    uint32_t sequence, uint32_t acknowledgement, uint8_t flags);

/* Answers a segment that belongs to no connection, unless it is a reset itself. */
void net_answer_with_reset(struct net *net, const struct segment *segment);

/* Room for one segment, or NULL while the port is backed up. net_send_segment must follow. */
struct tcp_header *net_begin_segment(struct net *net, const struct net_path *path);

/* Fills in ports, checksum and the lower headers, and queues the segment. */
void net_send_segment(struct net *net, struct net_path *path, const struct flow_key *key,
                      uint32_t length);

/* `count` payloads of `length` bytes, back to back in `queue` from `offset` on. */
struct queued_segments {
    struct byte_queue *queue;
    uint32_t offset;
    uint32_t length;
    uint32_t count;
};

/*
 * In place of net_send_segment, for a header with no option but timestamps. The segments differ
 * only in sequence number and payload. Returns how many were queued, which is at least one.
 */
uint32_t net_send_queued(struct net *net, struct net_path *path, const struct flow_key *key,
                         struct queued_segments segments);

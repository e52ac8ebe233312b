/*
 * Everything that is counted, under the names that `shunt stats` shows; docs/counters.md
 * explains each. A worker's counters are read and written only on that worker.
 */
#pragma once

#include <stdint.h>

/* A GAUGE goes up and down; a TOTAL only grows. */
#define EACH_COUNTER(X)                                                                            \
    X(MESSAGES_RECEIVED, TOTAL, "messages.received")                                               \
    X(MESSAGES_FORWARDED, TOTAL, "messages.forwarded")                                             \
    X(MESSAGES_DELIVERED, TOTAL, "messages.delivered")                                             \
    X(MESSAGES_WAITING, GAUGE, "messages.waiting")                                                 \
    X(DROP_NO_ROUTE, TOTAL, "messages.dropped.no_route")                                           \
    X(DROP_FORWARDING_DISABLED, TOTAL, "messages.dropped.forwarding_disabled")                     \
    X(DROP_LOOP, TOTAL, "messages.dropped.loop")                                                   \
    X(DROP_WRONG_PROTOCOL, TOTAL, "messages.dropped.wrong_protocol")                               \
    X(DROP_HOP_LIMIT, TOTAL, "messages.dropped.hop_limit")                                         \
    X(DROP_EXPIRED, TOTAL, "messages.dropped.expired")                                             \
    X(DROP_QUEUE_FULL, TOTAL, "messages.dropped.queue_full")                                       \
    X(DROP_TOO_MANY_HOPS, TOTAL, "messages.dropped.max_hops")                                      \
    X(DROP_WRONG_SENDER, TOTAL, "messages.dropped.wrong_sender")                                   \
    X(WAITING_BYTES, GAUGE, "queues.waiting_bytes")                                                \
    X(SENDER_PAUSES, TOTAL, "queues.sender_pauses")                                                \
    X(MESSAGES_REQUEUED, TOTAL, "queues.requeued")                                                 \
    X(NOT_ASKED, TOTAL, "queues.not_asked")                                                        \
    X(CONNECTIONS_OPEN, GAUGE, "connections.open")                                                 \
    X(CONNECTIONS_ACCEPTED, TOTAL, "connections.accepted")                                         \
    X(REFUSED_NOT_ALLOWED, TOTAL, "connections.refused.not_allowed")                               \
    X(REFUSED_AT_LIMIT, TOTAL, "connections.refused.max_connections")                              \
    X(REFUSED_MAX_HANDSHAKES, TOTAL, "connections.refused.max_handshakes")                         \
    X(REFUSED_TLS_MEMORY, TOTAL, "connections.refused.tls_memory")                                 \
    X(REFUSED_NO_MEMORY, TOTAL, "connections.refused.no_memory")                                   \
    X(CLOSED_NO_HELLO, TOTAL, "connections.closed.no_hello")                                       \
    X(CLOSED_TLS, TOTAL, "connections.closed.tls_failure")                                         \
    X(CLOSED_MALFORMED, TOTAL, "connections.closed.malformed_frame")                               \
    X(CLOSED_WRONG_DATABASE, TOTAL, "connections.closed.wrong_database")                           \
    X(CLOSED_FRAME_TIMEOUT, TOTAL, "connections.closed.frame_timeout")                             \
    X(CLOSED_FRAME_EVICTED, TOTAL, "connections.closed.frame_evicted")                             \
    X(CLOSED_NOT_READING, TOTAL, "connections.closed.not_reading")                                 \
    X(CLOSED_MID_FRAME, TOTAL, "connections.closed.mid_frame")                                     \
    X(CLOSED_BY_RELOAD, TOTAL, "connections.closed.no_longer_allowed")                             \
    X(HOPS_UP, GAUGE, "hops.up")                                                                   \
    X(HOPS_DOWN, GAUGE, "hops.down")                                                               \
    X(HOP_DIALS, TOTAL, "hops.dials")                                                              \
    X(HOP_FAILURES, TOTAL, "hops.failures")                                                        \
    X(RELOADS_DONE, TOTAL, "reloads.done")                                                         \
    X(RELOADS_FAILED, TOTAL, "reloads.failed")                                                     \
    X(MIRRORS_WATCHED, GAUGE, "mirrors.watched")                                                   \
    X(FAILOVERS, TOTAL, "mirrors.failovers")                                                       \
    X(FAILED_PROBES, TOTAL, "mirrors.failed_probes")                                               \
    X(UNANSWERED_QUERIES, TOTAL, "mirrors.unanswered_queries")                                     \
    X(ROUTE_REQUESTS, TOTAL, "dynamic.requests")                                                   \
    X(ROUTES_LEARNED, GAUGE, "dynamic.learned_routes")                                             \
    X(ROUTES_REFUSED, TOTAL, "dynamic.refused_routes")                                             \
    X(FLOWS_OPEN, GAUGE, "passthrough.open")                                                       \
    X(FLOWS_CONNECTING, GAUGE, "passthrough.connecting")                                           \
    X(FLOWS_RESTING, GAUGE, "passthrough.resting")                                                 \
    X(FLOWS_OPENED, TOTAL, "passthrough.opened")                                                   \
    X(FLOWS_HELD, TOTAL, "passthrough.held")                                                       \
    X(FLOW_PACKETS, TOTAL, "passthrough.packets")                                                  \
    X(FLOW_BYTES, TOTAL, "passthrough.bytes")                                                      \
    X(FLOW_ICMP_ERRORS, TOTAL, "passthrough.icmp_errors")                                          \
    X(FLOW_UNKNOWN, TOTAL, "passthrough.unknown_flow")                                             \
    X(FLOW_OFF_WINDOW, TOTAL, "passthrough.off_window")                                            \
    X(FLOW_LINES_LOST, TOTAL, "passthrough.log_lines_lost")                                        \
    X(FLOW_NOT_ALLOWED, TOTAL, "passthrough.refused.not_allowed")                                  \
    X(FLOW_MAX_FLOWS, TOTAL, "passthrough.refused.max_flows")                                      \
    X(FLOW_MAX_HOPS, TOTAL, "passthrough.refused.max_hops")                                        \
    X(FLOW_NO_SOURCE_PORT, TOTAL, "passthrough.refused.no_source_port")                            \
    X(FLOW_NO_NEXT_HOP, TOTAL, "passthrough.refused.no_next_hop")                                  \
    X(FLOW_END_CLOSED, TOTAL, "passthrough.ended.closed")                                          \
    X(FLOW_END_CLIENT_RESET, TOTAL, "passthrough.ended.client_reset")                              \
    X(FLOW_END_SERVER_RESET, TOTAL, "passthrough.ended.server_reset")                              \
    X(FLOW_END_HANDSHAKE_TIMEOUT, TOTAL, "passthrough.ended.handshake_timeout")                    \
    X(FLOW_END_EVICTED, TOTAL, "passthrough.ended.evicted")                                        \
    X(FLOW_END_IDLE, TOTAL, "passthrough.ended.idle")                                              \
    X(FLOW_END_ROLE_LOST, TOTAL, "passthrough.ended.role_lost")                                    \
    X(FLOW_END_NOT_ALLOWED, TOTAL, "passthrough.ended.not_allowed")                                \
    X(FLOW_END_DRAINED, TOTAL, "passthrough.ended.drained")                                        \
    X(FLOW_END_OPERATOR, TOTAL, "passthrough.ended.operator")                                      \
    X(FLOW_END_SHUTDOWN, TOTAL, "passthrough.ended.shutdown")                                      \
    X(MEMORY_RESERVED, GAUGE, "memory.reserved_bytes")                                             \
    X(MEMORY_IN_USE, GAUGE, "memory.in_use_bytes")                                                 \
    X(MEMORY_TLS, GAUGE, "memory.tls_bytes")                                                       \
    X(MEMORY_PACKETS, GAUGE, "memory.packets")                                                     \
    X(TCP_RETRANSMITTED, TOTAL, "tcp.retransmitted")                                               \
    X(TCP_TIMEOUTS, TOTAL, "tcp.timeouts")                                                         \
    X(TCP_BLACK_HOLES, TOTAL, "tcp.black_holes")                                                   \
    X(TCP_OUT_OF_ORDER, TOTAL, "tcp.out_of_order")                                                 \
    X(TCP_CHALLENGE_ACKS, TOTAL, "tcp.challenge_acks")                                             \
    X(TCP_SYN_COOKIES, TOTAL, "tcp.syn_cookies")                                                   \
    X(TCP_ABANDONED_HANDSHAKES, TOTAL, "tcp.abandoned_handshakes")                                 \
    X(TCP_RESETS_SENT, TOTAL, "tcp.resets_sent")                                                   \
    X(PACKETS_RECEIVED, TOTAL, "packets.received")                                                 \
    X(PACKETS_SENT, TOTAL, "packets.sent")                                                         \
    X(PACKETS_HANDED_OVER, TOTAL, "packets.handed_over")                                           \
    X(PACKET_NOT_FOR_US, TOTAL, "packets.dropped.not_for_us")                                      \
    X(PACKET_OTHER_VLAN, TOTAL, "packets.dropped.other_vlan")                                      \
    X(PACKET_UNSUPPORTED, TOTAL, "packets.dropped.unsupported")                                    \
    X(PACKET_MALFORMED, TOTAL, "packets.dropped.malformed")                                        \
    X(PACKET_BAD_CHECKSUM, TOTAL, "packets.dropped.bad_checksum")                                  \
    X(PACKET_FRAGMENT, TOTAL, "packets.dropped.fragment")                                          \
    X(PACKET_NO_CONNECTION, TOTAL, "packets.dropped.no_connection")                                \
    X(PACKET_OUT_OF_WINDOW, TOTAL, "packets.dropped.out_of_window")                                \
    X(PACKET_NO_MEMORY, TOTAL, "packets.dropped.no_memory")                                        \
    X(PACKET_NO_PATH, TOTAL, "packets.dropped.no_path")                                            \
    X(PACKET_TOO_LARGE, TOTAL, "packets.dropped.too_large")                                        \
    X(PACKET_TIME_EXCEEDED, TOTAL, "packets.dropped.time_exceeded")                                \
    X(PACKET_NO_NEIGHBOUR, TOTAL, "packets.dropped.no_neighbour")                                  \
    X(PACKET_LINK_DOWN, TOTAL, "packets.dropped.link_down")                                        \
    X(PACKET_TRANSMIT_FULL, TOTAL, "packets.dropped.transmit_full")                                \
    X(PACKET_HANDOVER_FULL, TOTAL, "packets.dropped.handover_full")

enum counter {
#define COUNTER_ID(id, kind, name) COUNT_##id,
    EACH_COUNTER(COUNTER_ID)
#undef COUNTER_ID
    COUNTER_COUNT
};

enum counter_kind {
    COUNTER_TOTAL,
    COUNTER_GAUGE,
};

struct counter_description {
    const char *name; /* dots mark the nesting in JSON */
    enum counter_kind kind;
};

struct counters {
    uint64_t of[COUNTER_COUNT];
};

extern const struct counter_description counter_descriptions[COUNTER_COUNT];

void counters_add(struct counters *sum, const struct counters *more);

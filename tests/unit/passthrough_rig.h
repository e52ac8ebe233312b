/*
 * Passthrough and the real network code on two ring devices, with a clock that the test moves.
 * Clients are on 10.1/16, whose MTU is 1,500, and servers on 10.2/16, whose MTU is 1,400.
 */
#pragma once

#include "passthrough/report.h"

#define LISTENER "10.1.0.1:4022"

/* A segment or an ICMP error about one, in host byte order. */
struct packet {
    struct ip_text from;
    struct ip_text to;
    uint8_t flags;
    uint32_t sequence;
    uint32_t acknowledgement;
    uint16_t length; /* of the payload */
    uint16_t mss;
    uint8_t time_to_live; /* zero is sent as 64 */
    bool is_damaged;
    uint8_t icmp_type; /* if not zero, the rest is the quoted segment */
    uint16_t mtu;
};

/* The two ends of a flow, as each addresses its next segment. */
struct ends {
    struct packet client;
    struct packet server;
};

struct rig {
    struct passthrough pass;
    struct counters counters;
    const struct route_address *principal;
    unsigned names_asked;
    bool is_log_full;
    unsigned line_count;
    struct log_line last_line;
    struct config *config;
};

extern struct rig rig;

int rig_set_up_group(void **state);
int rig_tear_down_group(void **state);
int rig_tear_down(void **state);

/* `inside` is the configuration without <shunt>. The first starts afresh, the second reloads. */
void rig_start(const char *inside);
void rig_reload(const char *inside);

/* The next hop of the route that was added `index`th. */
const struct route_address *rig_hop(size_t index);

/* One round, and as many as it takes to do all that is owed. */
bool rig_round(void);
void rig_settle(void);
void rig_wait(uint64_t ms);

void rig_send(struct packet packet);

/* The next packet that came out, with its checksums checked. There must be one. */
struct packet rig_take(void);

/* Returns how many packets there were. */
unsigned rig_discard(void);

/* Client number `n` of a host, and what it sends first. */
struct packet rig_syn(const char *host, unsigned n, const char *listener);

/* Finishes the handshake whose SYN comes out next, or makes a whole one. */
struct ends rig_answer(struct packet syn);
struct ends rig_open(const char *host, unsigned n, const char *listener);

/* Whether a segment from the client reaches the server. */
bool rig_is_open(const struct ends *ends);

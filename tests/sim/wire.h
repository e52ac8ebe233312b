/* The network: one Ethernet on which each peer has a link of its own to the daemon. */
#pragma once

#include "net/host.h"
#include "sim.h"

#define WIRE_DEVICE "net_ring_daemon"
#define WIRE_SUBNET "192.0.2."

/* Host N has the address WIRE_SUBNET (WIRE_FIRST_HOST + N). */
enum host_id {
    HOST_SENDER,
    HOST_BARRED_SENDER, /* some reloads take it off the allow list */
    HOST_DATABASE,
    HOST_HOP_A,
    HOST_HOP_B,
    HOST_PARTNER_1,
    HOST_PARTNER_2,
    HOST_ADVISER, /* the configuration service */
    HOST_CLIENT,
    HOST_SERVER_1,
    HOST_SERVER_2,
    HOST_COUNT,
};

enum {
    WIRE_FIRST_HOST = 20,
    WIRE_PORT = 4022,
    WIRE_MAX_DELAY_MS = 2047,
};

enum direction {
    TO_DAEMON,
    TO_PEER,
};

/* Odds are one in so many packets, or never if zero. */
struct weather {
    uint32_t loss;
    uint32_t duplication;
    uint32_t corruption;
    uint32_t reordering;
    uint32_t longest_detour_ms;
};

struct wire_link {
    uint32_t delay_ms;
    struct weather weather;
    uint64_t cut_until[2]; /* by direction */
    uint64_t last_arrival[2];
};

extern struct wire_link wire_links[HOST_COUNT];
/* The daemon's device sends nothing before this. */
extern uint64_t wire_jammed_until;

/* Makes the ring devices, once. */
void wire_init(void);
/* The started device of a peer. */
uint16_t wire_device(enum host_id host);
struct ip_address wire_address(unsigned last_byte);

/* Packets reach the queues that `daemon`'s RSS would pick, or in some runs others. */
void wire_begin(const struct host *daemon);
/* Frees the packets that are still on their way. */
void wire_end(void);

/* Each returns whether any packet moved. */
bool wire_deliver(void);
bool wire_take_from_daemon(void);
bool wire_take_from_peer(enum host_id host);

bool wire_has_mail(enum host_id host);
/* How soon a packet arrives, if within `most_ms`. */
uint32_t wire_quiet_for(uint32_t most_ms);

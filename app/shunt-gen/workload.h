/*
 * What is sent, and the routes that carry it. A message is a function of its stamp alone, so the
 * verifier can make it again and compare. Any thread may read a workload.
 */
#pragma once

#include <stdio.h>

#include "base/address.h"
#include "base/compiler.h"
#include "base/guid.h"
#include "frame/frame.h"

enum {
    WORKLOAD_MIN_NAME = 12,
    WORKLOAD_MAX_NAME = 256,
    WORKLOAD_WILDCARD_NAMES = 16,
    WORKLOAD_BODY_STARTS = 4096,
    WORKLOAD_FIRST_CLIENT_PORT = 1024,
    WORKLOAD_FLOWS_PER_HOP = 65536 - WORKLOAD_FIRST_CLIENT_PORT,
};

/* The first bytes of every body. */
struct stamp {
    uint32_t connection;
    uint32_t target;
    uint64_t sequence; /* from 0 for each pair of connection and hop */
};

/* A service that messages go to. Each route but the wildcard has one; the wildcard has several. */
struct target {
    uint32_t hop;
    bool is_wildcard;
    bool route_has_instance;
    bool message_has_instance;
};

struct workload {
    uint32_t body_length;
    uint32_t name_length;
    uint32_t per_write;
    uint32_t connections;
    uint32_t routes;
    uint32_t hops;
    uint32_t
        flows; /* if any, the load is packets through a listener for each hop, and no messages */
    struct ip_endpoint forwarder;
    struct ip_endpoint first_hop; /* the others have the ports that follow */
    uint8_t prefix_length;        /* of the subnet that holds both, as in struct ip_prefix */
    uint8_t noise[WORKLOAD_BODY_STARTS + FRAME_MAX_LENGTH];
};

/* The names that only the wildcard route matches begin so, and no others. */
#define WORKLOAD_WILDCARD_PREFIX "any."

/* Call it once the other fields are set. */
void workload_init(struct workload *workload);

/* Seeded, so that every run sends the same. */
static inline uint32_t workload_random_below(uint64_t *state, uint32_t limit)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U; /* Knuth's MMIX */
    return (uint32_t)((*state >> 32) * limit >> 32);
}

static inline uint32_t workload_named_routes(const struct workload *workload)
{
    return workload->routes - 1;
}

static inline uint32_t workload_target_count(const struct workload *workload)
{
    return workload_named_routes(workload) + WORKLOAD_WILDCARD_NAMES;
}

uint32_t workload_pick_target(const struct workload *workload, uint64_t *random);
struct target workload_target(const struct workload *workload, uint32_t target);
struct guid workload_instance(uint32_t target);
struct ip_endpoint workload_hop(const struct workload *workload, uint32_t hop);

/* Writes `name_length` bytes, without a terminator. */
void workload_write_name(const struct workload *workload, uint32_t target, char *name);

void workload_write_body(const struct workload *workload, const struct stamp *stamp, uint8_t *body);
bool workload_is_body(const struct workload *workload, const struct stamp *stamp,
                      const uint8_t *body);

/* The configuration of a shuntd that forwards this workload on `device`, which needs no escaping.
 */
void workload_print_config(const struct workload *workload, const char *device, FILE *out);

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
#include "tls/context.h"

enum {
    WORKLOAD_MIN_NAME = 12,
    WORKLOAD_MAX_NAME = 256,
    WORKLOAD_WILDCARD_NAMES = 16,
    WORKLOAD_BODY_STARTS = 4096,
    WORKLOAD_FIRST_CLIENT_PORT = 1024,
    WORKLOAD_FLOWS_PER_HOP = 65536 - WORKLOAD_FIRST_CLIENT_PORT,
    WORKLOAD_CONNECTIONS_PER_ADDRESS = 32000,
    WORKLOAD_MAX_CONNECTIONS = 1000000,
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
    uint32_t wildcard_percent;
    uint32_t hops;
    uint32_t flows;       /* if any, the load is their packets, through a listener for each hop */
    struct tls_files tls; /* all NULL for clear text */
    struct ip_endpoint forwarder;
    struct ip_endpoint first_hop; /* the others have the ports that follow */
    uint8_t prefix_length;        /* of the subnet that holds both, as in struct ip_prefix */
    /* To a routed service and to the wildcard's, without the digits; the sender's name follows. */
    char names[2][2 * WORKLOAD_MAX_NAME];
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

static inline uint32_t workload_to_open(const struct workload *workload)
{
    return workload->flows ?: workload->connections;
}

/* Both ends of a flow send. */
static inline uint32_t workload_senders(const struct workload *workload)
{
    return workload->flows ? 2 * workload->flows : workload->connections;
}

static inline const char *workload_units(const struct workload *workload)
{
    return workload->flows ? "packets" : "messages";
}

static inline uint32_t workload_pick_target(const struct workload *workload, uint64_t *random)
{
    uint32_t named = workload_named_routes(workload);
    if (named == 0 || workload_random_below(random, 100) < workload->wildcard_percent)
        return named + workload_random_below(random, WORKLOAD_WILDCARD_NAMES);
    return workload_random_below(random, named);
}

static inline struct target workload_target(const struct workload *workload, uint32_t target)
{
    /* Four exact matches, four by service only, and one that has its instance written in. */
    static const struct {
        bool route, message;
    } has_instance[] = {
        {true, true},  {true, true},   {true, true},   {true, true},  {false, true},
        {false, true}, {false, false}, {false, false}, {true, false},
    };
    uint32_t named = workload_named_routes(workload);
    uint32_t kind = target % (uint32_t)ARRAY_SIZE(has_instance);
    return (struct target){
        .hop = MIN(target, named) % workload->hops,
        .is_wildcard = target >= named,
        .route_has_instance = (target < named) & has_instance[kind].route,
        .message_has_instance = has_instance[kind].message,
    };
}

typedef uint64_t two_words __attribute__((vector_size(16), aligned(1), may_alias));

static inline two_words workload_instance_words(uint32_t target)
{
    return (two_words){(target + 1ULL) * 0x9e3779b97f4a7c15U, ~(uint64_t)target};
}

static inline struct guid workload_instance(uint32_t target)
{
    struct guid instance;
    *(two_words *)&instance = workload_instance_words(target);
    return instance;
}

static inline const char *workload_names(const struct workload *workload, uint32_t target)
{
    return workload->names[target >= workload_named_routes(workload)];
}

/* The last bytes of a name: its number in hexadecimal, lowest digit first, with `a` for 0. */
static inline uint64_t workload_name_digits(uint32_t target)
{
    uint64_t digits = (target | (uint64_t)target << 16) & 0x0000ffff0000ffffU;
    digits = (digits | digits << 8) & 0x00ff00ff00ff00ffU;
    return ((digits | digits << 4) & 0x0f0f0f0f0f0f0f0fU) + 'a' * 0x0101010101010101U;
}

/* Writes the first `length` bytes of the two names, which must take in all of the first. */
static inline void workload_write_names(const struct workload *workload, uint32_t target,
                                        char *names, uint32_t length)
{
    uint64_t digits = workload_name_digits(target);
    memcpy(names, workload_names(workload, target), length);
    memcpy(names + workload->name_length - sizeof digits, &digits, sizeof digits);
}

/* Writes `name_length` bytes, without a terminator. */
static inline void workload_write_name(const struct workload *workload, uint32_t target, char *name)
{
    workload_write_names(workload, target, name, workload->name_length);
}

static inline const uint8_t *workload_noise(const struct workload *workload,
                                            const struct stamp *stamp)
{
    uint64_t mixed = stamp->sequence * 61 + stamp->connection * 251ULL + stamp->target;
    return workload->noise + mixed % WORKLOAD_BODY_STARTS;
}

static inline void workload_write_body(const struct workload *workload, const struct stamp *stamp,
                                       uint8_t *body)
{
    *(two_words *)body =
        (two_words){stamp->connection | (uint64_t)stamp->target << 32, stamp->sequence};
    memcpy(body + sizeof *stamp, workload_noise(workload, stamp),
           workload->body_length - sizeof *stamp);
}

static inline bool workload_is_body(const struct workload *workload, const struct stamp *stamp,
                                    const uint8_t *body)
{
    return memcmp(body + sizeof *stamp, workload_noise(workload, stamp),
                  workload->body_length - sizeof *stamp) == 0;
}

struct ip_endpoint workload_hop(const struct workload *workload, uint32_t hop);

/* Connections come from the hops' address and, if they are many, from those that follow it. */
uint32_t workload_source_count(const struct workload *workload);
struct ip_address workload_source(const struct workload *workload, uint32_t index);

/* The configuration of a shuntd that forwards this workload on `device`, which needs no escaping.
 */
void workload_print_config(const struct workload *workload, const char *device, FILE *out);

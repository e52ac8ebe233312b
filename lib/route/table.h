/*
 * How a router lies in memory; private to lib/route. Any thread may read a finished one.
 *
 * Each service that a table names has a `route_service`, and each broker instance of that service a
 * `route_instance`. Both hold lists of routes, which rules.c reads, and shortcuts: answers that
 * rules.c gave at build time and that hold for every message, which decide.c hands out. A service
 * that a database has is always entered in msdb's table, and that is where Locate looks.
 */
#pragma once

#define XXH_INLINE_ALL
#include <assert.h>
#include <xxhash.h>

#include "base/compiler.h"
#include "base/region.h"
#include "route/index.h"
#include "route/router.h"

enum shortcut_kind {
    SHORTCUT_NONE,
    SHORTCUT_FORWARD,
    SHORTCUT_MIRRORED,
    SHORTCUT_DELIVER,
};

struct shortcut {
    const struct route *route;
    union {
        const struct route_address *address;
        const struct route_database *database; /* for SHORTCUT_DELIVER */
    };
};

/* Apart from `struct shortcut` only so that neither is padded. */
struct shortcut_label {
    uint8_t kind; /* enum shortcut_kind */
    uint8_t step;
};

/* What a message may name, as far as one service's shortcuts care. */
enum instance_case {
    NO_INSTANCE,
    FIRST_INSTANCE,
    OTHER_INSTANCE,
    INSTANCE_CASES,
};

struct route_instance {
    alignas(CACHE_LINE) struct guid guid;
    const struct route_service *service;
    struct route_instance *next;
    const struct route *routes;
    struct shortcut shortcut;
    uint32_t shortcut_expires;
    struct shortcut_label label;
    uint16_t host_id; /* the database of this instance, if it has the service; else 0 */
};

struct route_lists {
    const struct route *routes;       /* those without a broker instance */
    struct route_instance *instances; /* all but the first are in the router's index too */
};

/* With a name of up to 40 bytes, two cache lines. */
struct route_service {
    struct guid first_instance;
    struct shortcut shortcuts[INSTANCE_CASES];
    struct route_lists *lists;
    uint32_t shortcuts_expire;
    uint16_t length;
    uint16_t table_id;
    struct shortcut_label labels[INSTANCE_CASES];
    bool has_more_instances;
    bool is_hosted;
    char name[];
};

static_assert(sizeof(struct route_instance) == 64, "one cache line");
static_assert(sizeof(struct route_service) == 88, "see above");

struct route_table {
    struct route_database database;
    struct route_service *wildcard; /* has no name and is not in the index */
    const struct route_service *configuration_service;
};

struct router {
    struct index services;
    struct index instances;
    struct index_secret secret;
    int64_t shortcuts_start;
    bool has_hosted_services;
    bool is_forwarding;
    struct ip_prefix_list transport_allow;

    struct index addresses;
    struct index tables_by_name;
    struct index tables_by_instance;
    struct index route_names;
    const struct router *base; /* of an overlay */
    int64_t *expiries;         /* ascending */
    size_t expiry_count;
    struct route **routes;
    size_t route_count;
    const char **sources;
    size_t source_count;
    struct region lines; /* for what is aligned to cache lines, so that nothing pads it */
    struct region region;

    bool is_msdb_defined;
    uint16_t table_count;
    struct route_table *tables[ROUTE_MAX_DATABASES + 1]; /* by database id */
};

/* Most names are 16 to 48 bytes. Three overlapping pieces cover those without a branch. */
static inline bool table_is_usual_name(size_t length)
{
    return length - 16 <= 32;
}

static inline uint64_t table_hash_piece(const char *piece, uint64_t key, uint64_t other_key)
{
    uint64_t words[2];
    memcpy(words, piece, sizeof words);
    __uint128_t product = (__uint128_t)(words[0] ^ key) * (words[1] ^ other_key);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t table_hash_name(const char *service, size_t length,
                                       const struct index_secret *secret)
{
    if (UNLIKELY(!table_is_usual_name(length)))
        return XXH3_64bits_withSecret(service, length, secret, sizeof *secret);
    const uint64_t *keys = secret->words;
    size_t last = length - 16;
    return table_hash_piece(service, keys[0], keys[1]) +
           table_hash_piece(service + last / 2, keys[2], keys[3]) +
           table_hash_piece(service + last, keys[4] + length, keys[5]);
}

/* A name is hashed once, however many tables it is looked for in. */
static inline uint64_t table_hash_service(uint64_t name_hash, uint16_t table_id)
{
    return name_hash + table_id * 0x9e3779b97f4a7c15U;
}

static inline uint64_t table_hash_instance(const struct route_service *service,
                                           const struct guid *guid,
                                           const struct index_secret *secret)
{
    return XXH3_64bits_withSeed(guid, sizeof *guid, secret->words[0] ^ (uintptr_t)service);
}

/* A router that has indexes, but no table yet. NULL if memory runs out. */
struct router *table_create_router(void);

/* These return NULL if there is none. */
struct route_service *table_find_service(const struct router *router, uint16_t table_id,
                                         const char *name, size_t length, uint64_t name_hash);
struct route_instance *table_find_instance(const struct router *router,
                                           const struct route_service *service,
                                           const struct guid *guid);
struct route_address *table_find_address(const struct router *router,
                                         const struct route_address *like);

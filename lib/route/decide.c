/*
 * Hands out shortcuts (see table.h), and passes every message that has none to the rules. A batch
 * goes through in stages, each of which fetches what the next will read. Whether a message matches
 * exactly, by service or by wildcard is as good as random, so that is selected, never branched on.
 */
#include "route/decide.h"

#include "base/compiler.h"
#include "route/rules.h"
#include "route/table.h"

/* What is known of one query between stages. */
struct lookup {
    uint64_t name_hash;
    uint64_t hash;                       /* of the key that is being looked up */
    const struct route_service *service; /* the guess; before that, what stands in for no match */
    const struct route_instance *instance;
};

struct batch {
    const struct router *router;
    const struct route_context *context;
    const struct route_query *queries;
    struct route_decision *decisions;
    struct lookup *lookups;
    int64_t now; /* INT64_MAX if the clock has gone back to before the shortcuts hold */
};

typedef uint64_t bytes16 __attribute__((vector_size(16), aligned(1), may_alias));

/* Belongs to no table, and so stands in where only the rules can tell. */
static const struct route_service unsure;

/* The empty assembly keeps the compiler from turning the arithmetic back into a branch. */
static inline const void *select_pointer(bool condition, uintptr_t if_true, const void *if_false)
{
    uintptr_t mask = -(uintptr_t)condition;
    __asm__("" : "+r"(mask));
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (const void *)((if_true & mask) | ((uintptr_t)if_false & ~mask));
}

static inline bytes16 load16(const void *bytes, size_t offset)
{
    return *(const bytes16 *)((const char *)bytes + offset);
}

static inline bool is_zero(bytes16 bytes)
{
    return !(bytes[0] | bytes[1]);
}

static inline bool names_equal(const char *a, const char *b, size_t length)
{
    if (UNLIKELY(!table_is_usual_name(length)))
        return memcmp(a, b, length) == 0;
    size_t last = length - 16;
    return is_zero((load16(a, 0) ^ load16(b, 0)) | (load16(a, last / 2) ^ load16(b, last / 2)) |
                   (load16(a, last) ^ load16(b, last)));
}

static inline uint16_t table_id_of(const struct route_query *query)
{
    return UNLIKELY(query->origin) ? query->origin->id : ROUTE_MSDB_ID;
}

static inline void ask_rules(const struct batch *batch, size_t i)
{
    rules_decide(batch->router, batch->context, &batch->queries[i], batch->lookups[i].name_hash,
                 &batch->decisions[i]);
}

/* Shortcuts are for messages with time and hops left, that step 0 cannot concern. */
static inline bool is_ordinary(const struct router *router, const struct route_query *query)
{
    if (UNLIKELY(query->time_to_live_ms == 0) || UNLIKELY(query->hops_left == 0))
        return false;
    if (UNLIKELY(query->origin))
        return query->origin->id != ROUTE_MSDB_ID;
    return LIKELY(router->tables_by_instance.count == 0) || !query->from_target;
}

static inline const struct route_service *guess_service(const struct index *services,
                                                        const struct lookup *lookup)
{
    const union index_bucket *bucket = index_home(services, lookup->hash);
    uint64_t matches = index_matches(bucket, lookup->hash);
    const struct route_service *otherwise = lookup->service;
    if (UNLIKELY(otherwise == &unsure))
        return &unsure;
    if (UNLIKELY(bucket->spilled) && bucket->spilled & index_spill_bit(lookup->hash))
        otherwise = &unsure;
    uintptr_t first_match = bucket->words[(unsigned)__builtin_ctzll(matches | 1ULL << 63) / 8];
    return select_pointer(matches, first_match, otherwise);
}

/* The wildcard, which has no name, is right for whatever the index does not hold. */
static inline bool is_right_guess(const struct route_service *service,
                                  const struct route_query *query)
{
    size_t length = service->length;
    if (UNLIKELY(length * (length ^ query->service_length) != 0) ||
        UNLIKELY(service->table_id != table_id_of(query)))
        return false;
    const char *name = select_pointer(length, (uintptr_t)service->name, query->service);
    return names_equal(name, query->service, query->service_length);
}

static inline size_t case_of(const struct route_service *service, const struct guid *instance)
{
    uint64_t named[2];
    uint64_t first[2];
    memcpy(named, instance, sizeof named);
    memcpy(first, &service->first_instance, sizeof first);
    size_t is_named = (named[0] | named[1]) != 0;
    size_t is_other = ((named[0] ^ first[0]) | (named[1] ^ first[1])) != 0;
    static_assert(NO_INSTANCE == 0 && FIRST_INSTANCE == 1 && OTHER_INSTANCE == 2, "see below");
    return is_named + (is_named & is_other);
}

/* `sole_instance` is what step 3 picks. */
static inline bool take(const struct shortcut *shortcut, struct shortcut_label label,
                        const struct guid *sole_instance, struct route_decision *decision)
{
    decision->route = shortcut->route;
    decision->address = shortcut->address;
    decision->mirror_address = NULL;
    decision->database = NULL;
    decision->broker_instance = select_pointer(label.step == 3, (uintptr_t)sole_instance, NULL);
    decision->outcome = ROUTE_FORWARD;
    decision->reason = ROUTE_REASON_NONE;
    decision->step = label.step;
    decision->rerouted = false;
    decision->has_alternatives = false;
    if (LIKELY(label.kind == SHORTCUT_FORWARD))
        return true;

    if (label.kind == SHORTCUT_MIRRORED) {
        decision->mirror_address = shortcut->route->mirror_address;
    } else if (label.kind == SHORTCUT_DELIVER) {
        decision->outcome = ROUTE_DELIVER;
        decision->database = shortcut->database;
        decision->address = shortcut->database->address;
        decision->broker_instance = &shortcut->database->broker_instance;
    }
    return label.kind != SHORTCUT_NONE;
}

static inline bool take_from_service(const struct batch *batch, size_t i, size_t instance_case)
{
    const struct route_service *service = batch->lookups[i].service;
    return LIKELY(batch->now < service->shortcuts_expire) &&
           take(&service->shortcuts[instance_case], service->labels[instance_case],
                &service->first_instance, &batch->decisions[i]);
}

static inline bool take_from_instance(const struct batch *batch, size_t i)
{
    const struct route_instance *instance = batch->lookups[i].instance;
    if (!instance)
        return take_from_service(batch, i, OTHER_INSTANCE);
    return instance->service == batch->lookups[i].service &&
           guid_equal(&instance->guid, batch->queries[i].broker_instance) &&
           batch->now < instance->shortcut_expires &&
           take(&instance->shortcut, instance->label, NULL, &batch->decisions[i]);
}

/* For the listed messages, whose services have more instances than the one that they hold. */
static inline void decide_by_instance(const struct batch *batch, const uint16_t *list, size_t count)
{
    const struct index *index = &batch->router->instances;
    for (size_t n = 0; n < count; n++) {
        struct lookup *lookup = &batch->lookups[list[n]];
        lookup->hash = table_hash_instance(lookup->service, batch->queries[list[n]].broker_instance,
                                           &batch->router->secret);
        __builtin_prefetch(index_home(index, lookup->hash));
    }
    for (size_t n = 0; n < count; n++) {
        struct lookup *lookup = &batch->lookups[list[n]];
        struct index_cursor cursor = index_search(index, lookup->hash);
        lookup->instance = index_next(&cursor);
        __builtin_prefetch(lookup->instance);
    }
    for (size_t n = 0; n < count; n++)
        if (UNLIKELY(!take_from_instance(batch, list[n])))
            ask_rules(batch, list[n]);
}

static inline void decide_by_service(const struct batch *batch, size_t count)
{
    uint16_t further[ROUTE_MAX_BATCH];
    size_t further_count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct route_service *service = batch->lookups[i].service;
        if (LIKELY(is_right_guess(service, &batch->queries[i]))) {
            size_t instance_case = case_of(service, batch->queries[i].broker_instance);
            size_t must_look_further = service->has_more_instances & instance_case / OTHER_INSTANCE;
            further[further_count] = (uint16_t)i;
            further_count += must_look_further;
            if (LIKELY(take_from_service(batch, i, instance_case)) || must_look_further)
                continue;
        }
        ask_rules(batch, i);
    }
    decide_by_instance(batch, further, further_count);
}

static inline void find_services(const struct router *router, const struct route_query *queries,
                                 struct lookup *restrict lookups, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct route_query *query = &queries[i];
        uint64_t hash = table_hash_name(query->service, query->service_length, &router->secret);
        lookups[i].name_hash = hash;
        lookups[i].hash = table_hash_service(hash, table_id_of(query));
        __builtin_prefetch(index_home(&router->services, lookups[i].hash));
        lookups[i].service = LIKELY(is_ordinary(router, query))
                                 ? router->tables[table_id_of(query)]->wildcard
                                 : &unsure;
    }
    for (size_t i = 0; i < count; i++) {
        const struct route_service *service = guess_service(&router->services, &lookups[i]);
        lookups[i].service = service;
        __builtin_prefetch(service);
        __builtin_prefetch(&service->length);
        __builtin_prefetch(service->name + queries[i].service_length - 1);
    }
}

__attribute__((flatten)) void route_decide(const struct router *router,
                                           const struct route_context *context,
                                           const struct route_query *queries,
                                           struct route_decision *decisions, unsigned count)
{
    assert(count <= ROUTE_MAX_BATCH);
    struct lookup lookups[ROUTE_MAX_BATCH];
    int64_t now = context->now >= router->shortcuts_start ? context->now : INT64_MAX;
    find_services(router, queries, lookups, count);
    decide_by_service(&(struct batch){router, context, queries, decisions, lookups, now}, count);
}

const char *route_outcome_name(enum route_outcome outcome)
{
    static const char *const names[] = {
        [ROUTE_FORWARD] = "forward", [ROUTE_DELIVER] = "deliver", [ROUTE_ASK] = "ask",
        [ROUTE_DELAY] = "delay",     [ROUTE_DROP] = "drop",
    };
    return names[outcome];
}

const char *route_reason_name(enum route_reason reason)
{
    static const char *const names[] = {
        [ROUTE_NO_ROUTE] = "no_route",   [ROUTE_FORWARDING_DISABLED] = "forwarding_disabled",
        [ROUTE_LOOP] = "loop",           [ROUTE_WRONG_PROTOCOL] = "wrong_protocol",
        [ROUTE_HOP_LIMIT] = "hop_limit", [ROUTE_EXPIRED] = "expired",
    };
    return names[reason];
}

const struct route_address *route_decision_address(const struct route_decision *decision,
                                                   struct route_transport_address *room)
{
    if (decision->address || !decision->route)
        return decision->address;
    return route_transport_address(room, &decision->transport);
}

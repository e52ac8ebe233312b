/*
 * Hands out shortcuts (see table.h), and passes every message that has none to the rules. A batch
 * goes through in stages, each of which fetches what the next will read. Whether a message matches
 * exactly, by service or by wildcard is as good as random, so that is selected, never branched on.
 */
#include "route/decide.h"

#include "base/compiler.h"
#include "route/rules.h"
#include "route/table.h"

struct batch {
    const struct router *router;
    const struct route_context *context;
    const struct route_query *queries;
    struct route_decision *decisions;
    int64_t now; /* INT64_MAX if the clock has gone back to before the shortcuts hold */
    uint64_t name_hashes[ROUTE_MAX_BATCH];
    uint64_t hashes[ROUTE_MAX_BATCH]; /* of the key that is being looked up */
    const struct route_service *services[ROUTE_MAX_BATCH];
};

/* Has no shortcuts, and so stands in where only the rules can tell. */
static const struct route_service unsure;

/* The empty assembly keeps the compiler from turning the arithmetic back into a branch. */
static inline const void *select_pointer(bool condition, uintptr_t if_true, const void *if_false)
{
    uintptr_t mask = -(uintptr_t)condition;
    __asm__("" : "+r"(mask));
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (const void *)((if_true & mask) | ((uintptr_t)if_false & ~mask));
}

static inline uint64_t load_word(const void *bytes, size_t offset)
{
    uint64_t word;
    memcpy(&word, (const char *)bytes + offset, sizeof word);
    return word;
}

/* Zero if the 16 bytes at the offset are the same. */
static inline uint64_t differences(const void *a, const void *b, size_t offset)
{
    return (load_word(a, offset) ^ load_word(b, offset)) |
           (load_word(a, offset + 8) ^ load_word(b, offset + 8));
}

static inline bool names_equal(const char *a, const char *b, size_t length)
{
    if (length < 16)
        return memcmp(a, b, length) == 0;
    uint64_t different = differences(a, b, 0) | differences(a, b, length - 16);
    for (size_t offset = 16; offset < length - 16; offset += 16)
        different |= differences(a, b, offset);
    return !different;
}

static inline uint16_t table_id_of(const struct route_query *query)
{
    return query->origin ? query->origin->id : ROUTE_MSDB_ID;
}

static COLD void ask_rules(const struct batch *batch, unsigned i)
{
    rules_decide(batch->router, batch->context, &batch->queries[i], batch->name_hashes[i],
                 &batch->decisions[i]);
}

/* Shortcuts are for messages with time and hops left, that step 0 cannot concern. */
static inline bool is_ordinary(const struct router *router, const struct route_query *query)
{
    if (UNLIKELY(query->time_to_live_ms == 0 || query->hops_left == 0))
        return false;
    if (query->origin)
        return query->origin->id != ROUTE_MSDB_ID;
    return router->tables_by_instance.count == 0 || !query->from_target;
}

static inline const struct route_service *
guess_service(const struct router *router, const struct route_query *query, uint64_t hash)
{
    const union index_bucket *bucket = index_home(&router->services, hash);
    uint64_t matches = index_matches(bucket, hash);
    bool may_have_spilled = bucket->spilled & index_spill_bit(hash);
    if (UNLIKELY(!is_ordinary(router, query)) || (UNLIKELY(may_have_spilled) && !matches))
        return &unsure;
    uintptr_t first_match = bucket->words[__builtin_ctzll(matches | 1ULL << 63) / 8];
    return select_pointer(matches, first_match, router->tables[table_id_of(query)]->wildcard);
}

/* The wildcard, which has no name, is right for whatever the index does not hold. */
static inline bool is_right_guess(const struct route_service *service,
                                  const struct route_query *query)
{
    size_t length = service->length;
    if (UNLIKELY(length * (length ^ query->service_length) != 0 ||
                 service->table_id != table_id_of(query)))
        return false;
    const char *name = select_pointer(length, (uintptr_t)service->name, query->service);
    return names_equal(name, query->service, query->service_length);
}

static inline enum instance_case case_of(const struct route_service *service,
                                         const struct guid *instance)
{
    bool none = !(load_word(instance, 0) | load_word(instance, 8));
    bool first = !differences(instance, &service->first_instance, 0);
    return (enum instance_case)(none * NO_INSTANCE + (first & !none) * FIRST_INSTANCE);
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

static inline bool take_from_service(const struct batch *batch, unsigned i,
                                     enum instance_case which)
{
    const struct route_service *service = batch->services[i];
    return LIKELY(batch->now < service->shortcuts_expire) &&
           take(&service->shortcuts[which], service->labels[which], &service->first_instance,
                &batch->decisions[i]);
}

static inline bool take_from_instance(const struct batch *batch, unsigned i,
                                      const struct route_instance *instance)
{
    if (!instance)
        return take_from_service(batch, i, OTHER_INSTANCE);
    return instance->service == batch->services[i] &&
           guid_equal(&instance->guid, batch->queries[i].broker_instance) &&
           batch->now < instance->shortcut_expires &&
           take(&instance->shortcut, instance->label, NULL, &batch->decisions[i]);
}

/* For the listed messages, whose services have more instances than the one that they hold. */
static void decide_by_instance(struct batch *batch, const uint8_t *list, unsigned count)
{
    const struct index *index = &batch->router->instances;
    const struct route_instance *instances[ROUTE_MAX_BATCH];
    for (unsigned n = 0; n < count; n++) {
        batch->hashes[n] = table_hash_instance(
            batch->services[list[n]], batch->queries[list[n]].broker_instance, index->seed);
        __builtin_prefetch(index_home(index, batch->hashes[n]));
    }
    for (unsigned n = 0; n < count; n++) {
        struct index_cursor cursor = index_search(index, batch->hashes[n]);
        instances[n] = index_next(&cursor);
        __builtin_prefetch(instances[n]);
    }
    for (unsigned n = 0; n < count; n++)
        if (UNLIKELY(!take_from_instance(batch, list[n], instances[n])))
            ask_rules(batch, list[n]);
}

static inline void find_services(struct batch *batch, unsigned count)
{
    const struct router *router = batch->router;
    for (unsigned i = 0; i < count; i++) {
        const struct route_query *query = &batch->queries[i];
        batch->name_hashes[i] =
            table_hash_name(query->service, query->service_length, router->seed);
        batch->hashes[i] = table_hash_service(batch->name_hashes[i], table_id_of(query));
        __builtin_prefetch(index_home(&router->services, batch->hashes[i]));
    }
    for (unsigned i = 0; i < count; i++) {
        const struct route_query *query = &batch->queries[i];
        const struct route_service *service = guess_service(router, query, batch->hashes[i]);
        batch->services[i] = service;
        __builtin_prefetch(service);
        __builtin_prefetch(&service->length);
        __builtin_prefetch(service->name + query->service_length - 1);
    }
}

__attribute__((flatten)) void route_decide(const struct router *router,
                                           const struct route_context *context,
                                           const struct route_query *queries,
                                           struct route_decision *decisions, unsigned count)
{
    assert(count <= ROUTE_MAX_BATCH);
    struct batch batch;
    batch.router = router;
    batch.context = context;
    batch.queries = queries;
    batch.decisions = decisions;
    batch.now = context->now >= router->shortcuts_start ? context->now : INT64_MAX;
    find_services(&batch, count);

    uint8_t by_instance[ROUTE_MAX_BATCH];
    unsigned by_instance_count = 0;
    for (unsigned i = 0; i < count; i++) {
        const struct route_service *service = batch.services[i];
        if (UNLIKELY(!is_right_guess(service, &queries[i]))) {
            ask_rules(&batch, i);
            continue;
        }
        enum instance_case which = case_of(service, queries[i].broker_instance);
        bool must_look_further = service->has_more_instances & (which == OTHER_INSTANCE);
        by_instance[by_instance_count] = (uint8_t)i;
        by_instance_count += must_look_further;
        if (UNLIKELY(!(take_from_service(&batch, i, which) | must_look_further)))
            ask_rules(&batch, i);
    }
    if (by_instance_count)
        decide_by_instance(&batch, by_instance, by_instance_count);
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

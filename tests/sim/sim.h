/*
 * What all parts of the simulator share (docs/simulation.md): the seed's choices, the clock and
 * chance. One thread only.
 */
#pragma once

#include <inttypes.h>
#include <stdbool.h>

#include "base/compiler.h"
#include "sights.h"

enum {
    SIM_MAX_WORKERS = 3,
    SIM_NOISE_LENGTH = 1 << 20,
    SIM_LONGEST_STEP_MS = 8,
};

enum run_kind {
    RUN_CALM,
    RUN_SLOW_HOP,  /* calm, but the next hops read slowly */
    RUN_STUCK_HOP, /* calm, but hop A reads nothing */
    RUN_CHANGES,   /* calm, but with reloads and clean failovers */
    RUN_STORM,
};

enum run_subject {
    SUBJECT_ANY,
    SUBJECT_HOPS,
    SUBJECT_PARTNERS,
    SUBJECT_SERVERS,
    SUBJECT_COUNT,
};

struct sim {
    uint64_t seed;
    enum run_kind kind;
    unsigned worker_count;
    unsigned queue_count;
    bool has_tight_limits;
    bool is_scripted; /* by a case */
    bool wraps_sequences;
    uint8_t sequence_uses[4096]; /* by a hash of the addresses and ports */
    bool has_slow_workers;       /* so work that takes many rounds meets new packets */
    bool has_lacked_room;        /* for waiting messages, through a dry pool */
    /* Services and faults each gather on one subject in most runs, so that rare orders occur. */
    enum run_subject subject;
    uint64_t began_at; /* times are in milliseconds */
    uint64_t faults_end_at;
    uint64_t now;
    uint64_t digest; /* of every packet and log line, with its time */
};

extern struct sim sim;
extern int sim_verbosity;
/* Payloads are cut from this. */
extern uint8_t sim_noise[SIM_NOISE_LENGTH];

/* outside.c */
void sim_begin(uint64_t seed);
uint32_t sim_below(uint32_t bound);
void sim_fill(void *bytes, size_t length);
/* From 1 to `most`, with each order of magnitude about as likely. */
uint32_t sim_scale(uint32_t most);
int64_t sim_date(uint64_t at);
void sim_digest(const void *bytes, size_t length);
void sim_tell(const char *format, ...) PRINTF_LIKE(1, 2);
_Noreturn void sim_fail(const char *format, ...) PRINTF_LIKE(1, 2);

#define SIM_REQUIRE(condition, ...) (LIKELY(condition) ? (void)0 : sim_fail(__VA_ARGS__))
#define SIM_PICK(...) ((const uint32_t[]){__VA_ARGS__}[sim_below(SIM_COUNT(__VA_ARGS__))])
#define SIM_COUNT(...) (sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t))

static inline bool sim_has_changes(void)
{
    return sim.kind >= RUN_CHANGES;
}

static inline bool sim_one_in(uint32_t odds)
{
    return odds != 0 && sim_below(odds) == 0;
}

/* The next of about `count` moments, spread over the time of the faults. */
static inline uint64_t sim_next_of(uint32_t count)
{
    return sim.now + sim_below((uint32_t)(2 * (sim.faults_end_at - sim.began_at) / count) + 1);
}

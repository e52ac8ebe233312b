#include "run.h"

#include "daemon.h"
#include "faults.h"
#include "ledger.h"
#include "memory.h"
#include "programs.h"
#include "roles.h"

enum {
    MAX_ROUNDS_PER_MS = 100000,
    STEPS_PER_BALANCE = 32,
    /* A request to the configuration service may stay open for 30 s, and then rests for 10. */
    RECOVERY_LIMIT_MS = 45000,
    /* What vanished peers hold is freed by keepalive after 80 s. */
    KEEPALIVE_LIMIT_MS = 180000,
    SCRIPT_LIMIT_MS = 60000,
    GREETING_MS = 200,
};

static void choose_run(void)
{
    sim.kind = !sim.is_scripted && sim_one_in(3) ? sim_below(RUN_STORM) : RUN_STORM;
    sim.worker_count = 1 + sim_below(SIM_MAX_WORKERS);
    sim.queue_count = sim_one_in(2) ? sim.worker_count : 1 + sim_below(SIM_MAX_WORKERS);
    bool is_wild = sim.kind == RUN_STORM && !sim.is_scripted;
    sim.has_tight_limits = is_wild && sim_one_in(8);
    sim.has_slow_workers = is_wild && sim_one_in(3);
    sim.subject = sim_below(SUBJECT_COUNT);
    sim.wraps_sequences = sim_one_in(2);
    /* The long ones outlast TCP's and the relay's time limits. */
    uint32_t length = sim_one_in(16) ? 5000 + sim_scale(120000) : 500 + sim_below(4000);
    length = sim.is_scripted ? SCRIPT_LIMIT_MS : length;
    sim.began_at = sim_one_in(4) ? (1ULL << 32) - sim_below(length) : sim_scale(1U << 31);
    sim.now = sim.began_at;
    sim.faults_end_at = sim.began_at + length;
    sim_sights[SIGHT_CLOCK_WRAP] += sim.began_at >> 32 != sim.faults_end_at >> 32;
    static const char *const kinds[] = {"calm", "slow hops", "stuck hop", "changes", "storm"};
    sim_tell("%s: %u workers, %u queues%s", kinds[sim.kind], sim.worker_count, sim.queue_count,
             sim.has_tight_limits ? ", tight limits" : "");
}

static void exchange_packets(void)
{
    bool was_busy = true;
    for (int round = 0; was_busy; round++) {
        SIM_REQUIRE(round < MAX_ROUNDS_PER_MS, "packets go round without end");
        was_busy = wire_deliver();
        if (round == 0 || !sim.has_slow_workers || sim.now >= sim.faults_end_at)
            was_busy |= daemon_poll();
        was_busy |= wire_take_from_daemon();
        was_busy |= peers_poll();
    }
}

/* While no packet is due the clock leaps, so timers fire up to a step late. */
static void step(void)
{
    peers_advance();
    daemon_poll();
    faults_act();
    senders_act();
    tunnels_act();
    if (daemon_tick_is_due()) {
        roles_probe();
        daemon_tick();
        roles_note_tick();
        tunnels_note_tick();
    }
    exchange_packets();
    if (sim_one_in(STEPS_PER_BALANCE))
        ledger_check_balance();
    sim.now += wire_quiet_for(1 + sim_below(SIM_LONGEST_STEP_MS));
}

void run_for(uint32_t ms)
{
    for (uint64_t end = sim.now + ms; sim.now < end;)
        step();
}

/* `obstacle` gives NULL once the goal is reached. */
static void run_until(const char *goal, const char *(*obstacle)(void), uint32_t limit_ms)
{
    uint64_t deadline = sim.now + limit_ms;
    for (const char *cause; (cause = obstacle()); step())
        SIM_REQUIRE(sim.now < deadline, "%s: %s", goal, cause);
}

static const char *unproven_way(void)
{
    return senders_unproven() ?: tunnels_unproven();
}

static const char *unfinished_work(void)
{
    if (!senders_are_flushed())
        return "a sender has bytes unacknowledged";
    struct counters counters = forwarder_counters(shuntd.forwarder);
    if (counters.of[COUNT_MESSAGES_WAITING] > 0 || counters.of[COUNT_WAITING_BYTES] > 0)
        return "messages wait";
    return !sim_has_changes() && counters.of[COUNT_FLOWS_OPEN] > 0 ? "a flow is open" : NULL;
}

static const char *unfinished_drain(void)
{
    return forwarder_is_drained(shuntd.forwarder) ? NULL : "it does not drain";
}

static const char *pool_in_debt(void)
{
    for (unsigned worker = 0; worker < sim.worker_count; worker++)
        for (unsigned index = 0; index < DAEMON_POOLS; index++)
            if (pool_in_use(daemon_pool(worker, index).pool) != 0)
                return daemon_pool(worker, index).name;
    return NULL;
}

static void begin(uint64_t seed, bool is_scripted)
{
    sim_begin(seed);
    sim.is_scripted = is_scripted;
    choose_run();
    routes_begin();
    daemon_begin();
    wire_begin(shuntd.workers[0]->net.host);
    peers_begin();
    ledger_begin();
    senders_begin();
    receivers_begin();
    roles_begin();
    tunnels_begin();
    faults_begin();
}

uint64_t run_seed(uint64_t seed, void (*script)(void), struct counters *outcome)
{
    begin(seed, script);
    if (script) {
        run_for(GREETING_MS);
        script();
        sim.faults_end_at = sim.now;
    }
    run_for((uint32_t)(sim.faults_end_at - sim.now));
    uint32_t limit_ms = sim.has_tight_limits ? KEEPALIVE_LIMIT_MS : RECOVERY_LIMIT_MS;
    run_until("traffic did not resume", unproven_way, limit_ms);
    run_until("the daemon did not come to rest", unfinished_work, limit_ms);
    senders_retire();
    for (uint32_t steps = sim_below(4); steps > 0; steps--)
        step();
    forwarder_drain(shuntd.forwarder);
    run_until("the daemon did not stop", unfinished_drain, limit_ms);
    run_until("buffers are missing from a pool", pool_in_debt, KEEPALIVE_LIMIT_MS);

    struct counters counters = forwarder_counters(shuntd.forwarder);
    ledger_check_balance();
    ledger_audit(&counters);
    tunnels_audit(&counters);
    sim_digest(&counters, sizeof counters);
    *outcome = counters;
    peers_end();
    daemon_end();
    wire_end();
    memory_check_returned();
    return sim.digest;
}

#include "faults.h"

#include "daemon.h"
#include "memory.h"
#include "programs.h"
#include "roles.h"
#include "routes.h"

enum {
    MAX_LOANS = 64,
    MAX_PACKETS = 1 << 15,
    GENTLE_KINDS = 3, /* the first ones, which harm no packet */
};

/* Objects taken from a pool. Only its count falls, so that their memory stays untouched. */
struct loan {
    struct pool *pool;
    uint32_t count;
    uint64_t until;
    bool has_emptied;
};

static struct loan loans[MAX_LOANS];
static uint32_t loan_count;
static struct rte_mbuf *taken_packets[MAX_PACKETS];
static uint32_t taken_count;
static uint64_t packets_taken_until;
static uint64_t strike_at;
static uint32_t strike_count;
static uint32_t enabled; /* a bit for each kind; runs that lack some go deeper into the others */
static bool has_healed;

static uint32_t some_time(void)
{
    return 16 * sim_scale((uint32_t)(sim.faults_end_at - sim.began_at) / 16);
}

static uint64_t for_some_time(const char *what, unsigned number)
{
    uint32_t ms = some_time();
    sim_tell("fault: %s%u for %u ms", what, number, ms);
    return MIN(sim.now + ms, sim.faults_end_at);
}

static void change_weather(enum host_id host)
{
    struct weather weather;
    weather.loss = SIM_PICK(0, 0, 100, 20, 4);
    weather.duplication = SIM_PICK(0, 0, 50, 5);
    weather.corruption = SIM_PICK(0, 0, 50, 8);
    weather.reordering = SIM_PICK(0, 0, 30, 3);
    weather.longest_detour_ms = SIM_PICK(4, 64, WIRE_MAX_DELAY_MS);
    bool is_everywhere = sim_one_in(2);
    sim_tell("fault: one in %u lost, %u doubled, %u corrupt and %u late, at .%d%s", weather.loss,
             weather.duplication, weather.corruption, weather.reordering, WIRE_FIRST_HOST + host,
             is_everywhere ? " and all others" : "");
    for (unsigned each = 0; each < HOST_COUNT; each++)
        if (each == host || is_everywhere)
            wire_links[each].weather = weather;
}

static void partition(enum host_id host)
{
    uint64_t until = for_some_time("a partition cuts off .", WIRE_FIRST_HOST + host);
    uint32_t spared = sim_below(4);
    for (uint32_t direction = TO_DAEMON; direction <= TO_PEER; direction++)
        if (direction != spared)
            wire_links[host].cut_until[direction] = until;
}

static void stall(enum host_id host)
{
    peers[host].stalled_until = for_some_time("nothing is read by .", WIRE_FIRST_HOST + host);
}

static void slow_down(enum host_id host)
{
    peers[host].bytes_per_ms = sim_scale(1000);
    sim_tell("fault: .%d reads %u bytes a ms", WIRE_FIRST_HOST + host, peers[host].bytes_per_ms);
}

static void end_call(enum host_id host)
{
    struct call *call = peer_any_call(host);
    if (!call)
        return;
    bool is_reset = sim_one_in(2);
    sim_tell("fault: connection %u is %s", call->id, is_reset ? "reset" : "closed");
    sim_sights[is_reset ? SIGHT_RESET : SIGHT_CLOSE]++;
    (is_reset ? tcp_abort : tcp_shutdown)(&call->conn);
}

static void restart(enum host_id host)
{
    peer_restart(host,
                 (uint32_t)(for_some_time("a restart of .", WIRE_FIRST_HOST + host) - sim.now));
}

static void crash(enum host_id host)
{
    peer_crash(host, for_some_time("nothing listens at .", WIRE_FIRST_HOST + host));
}

static void reload(enum host_id host UNUSED)
{
    sim_tell("fault: a reload");
    routes_change(false);
    daemon_reload();
}

static void change_roles(enum host_id host UNUSED)
{
    enum pair pair = sim.subject == SUBJECT_PARTNERS  ? PAIR_PEERS
                     : sim.subject == SUBJECT_SERVERS ? PAIR_SERVERS
                                                      : SIM_PICK(PAIR_PEERS, PAIR_SERVERS);
    if (sim.kind == RUN_STORM && sim_one_in(3))
        (sim_one_in(2) ? partition : restart)(pair + sim_below(2));
    roles_change(pair, sim.kind != RUN_STORM);
    roles_change_database(sim_one_in(2));
}

static void dry_pool(enum host_id host UNUSED)
{
    unsigned worker = sim_below(sim.worker_count);
    /* The first, for waiting messages, has the most users. */
    struct daemon_pool pool =
        daemon_pool(worker, sim_one_in(3) ? 0 : sim_below(DAEMON_DRAINABLE_POOLS));
    uint32_t left = sim_scale(64) - 1;
    if (loan_count == MAX_LOANS || pool.pool->available <= left)
        return;
    sim_tell("fault: %u are left in the pool of %s", left, pool.name);
    loans[loan_count++] = (struct loan){pool.pool, pool.pool->available - left,
                                        .until = for_some_time("it is dry on worker ", worker)};
    pool.pool->available = left;
    sim.has_lacked_room |= pool.is_for_waiting;
}

static void dry_packets(enum host_id host UNUSED)
{
    uint32_t left = sim_scale(64) - 1;
    packets_taken_until = for_some_time("packet buffers are down to ", left);
    while ((taken_packets[taken_count] = rte_mbuf_raw_alloc(memory_daemon_packets)))
        taken_count++;
    for (; left > 0 && taken_count > 0; left--)
        rte_mbuf_raw_free(taken_packets[--taken_count]);
}

static void freeze(enum host_id host UNUSED)
{
    unsigned worker = sim_below(sim.worker_count);
    uint64_t *until[] = {&shuntd.worker_frozen_until[worker], &shuntd.control_frozen_until,
                         &wire_jammed_until, &shuntd.names_fail_until, &roles_probes_fail_until};
    static const char *const names[] = {"no CPU for worker ", "no CPU for control core ",
                                        "nothing leaves port ", "no answer from name server ",
                                        "no answer to TDS query "};
    uint32_t which = sim_below(ARRAY_SIZE(names));
    *until[which] = for_some_time(names[which], which == 0 ? worker : 0);
    sim_sights[SIGHT_FROZEN_WORKER] += until[which] == &shuntd.worker_frozen_until[worker];
    sim_sights[SIGHT_FROZEN_CONTROL] += until[which] == &shuntd.control_frozen_until;
    sim_sights[SIGHT_JAM] += until[which] == &wire_jammed_until;
}

static void (*const kinds[])(enum host_id host) = {
    reload,   change_roles, change_roles, change_weather, change_weather, partition,
    stall,    slow_down,    end_call,     end_call,       crash,          restart,
    dry_pool, dry_packets,  dry_pool,     freeze,         freeze,
};

static enum host_id some_host(void)
{
    static const enum host_id firsts[SUBJECT_COUNT] = {[SUBJECT_HOPS] = HOST_HOP_A,
                                                       [SUBJECT_PARTNERS] = HOST_PARTNER_1,
                                                       [SUBJECT_SERVERS] = HOST_SERVER_1};
    return sim.subject == SUBJECT_ANY || sim_one_in(3) ? sim_below(HOST_COUNT)
                                                       : firsts[sim.subject] + sim_below(2);
}

static void strike(void)
{
    uint32_t kind;
    do
        kind = sim_below(ARRAY_SIZE(kinds));
    while (!(enabled >> kind & 1));
    kinds[kind](some_host());
    /* Some come while the daemon still deals with the last. */
    strike_at = sim_one_in(4) ? sim.now + sim_scale(30) : sim_next_of(strike_count);
}

static void repay_loans(void)
{
    for (struct loan *loan = loans + loan_count; loan-- > loans;) {
        loan->has_emptied |= loan->pool->available == 0;
        if (sim.now < loan->until)
            continue;
        sim_sights[SIGHT_DRY_POOL] += loan->has_emptied;
        loan->pool->available += loan->count;
        *loan = loans[--loan_count];
    }
    while (taken_count > 0 && sim.now >= packets_taken_until)
        rte_mbuf_raw_free(taken_packets[--taken_count]);
}

/* The other faults end by themselves. */
static void heal(void)
{
    sim_tell("the faults end");
    has_healed = true;
    if (!sim_has_changes())
        return;
    for (int host = 0; host < HOST_COUNT; host++) {
        wire_links[host].weather = (struct weather){0};
        peers[host].bytes_per_ms = 0;
        peers[host].refuses_until = 0;
    }
    if (routes_version() > 0) {
        routes_change(true);
        daemon_reload();
    }
    roles_change(PAIR_PEERS, true);
    roles_change(PAIR_SERVERS, true);
    roles_change_database(true);
}

void faults_begin(void)
{
    has_healed = false;
    strike_count = SIM_PICK(4, 12, 30);
    strike_at = sim_has_changes() && !sim.is_scripted ? sim.now : UINT64_MAX;
    enabled = sim_one_in(2) ? UINT32_MAX : 1 + sim_below((1U << ARRAY_SIZE(kinds)) - 1);
    if (sim.kind == RUN_CHANGES)
        enabled = (1U << GENTLE_KINDS) - 1;
    for (int host = HOST_HOP_A; host <= HOST_HOP_B && sim.kind == RUN_SLOW_HOP; host++)
        peers[host].bytes_per_ms = 300 + sim_below(700);
    if (sim.kind == RUN_STUCK_HOP)
        peers[HOST_HOP_A].stalled_until = sim.faults_end_at;
}

void faults_act(void)
{
    repay_loans();
    if (sim.now >= sim.faults_end_at && !has_healed)
        heal();
    if (sim.now >= strike_at && !has_healed)
        strike();
}

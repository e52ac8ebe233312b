#include "roles.h"

#include "daemon.h"
#include "routes.h"

enum {
    PROBE_OVERDUE_MS = 60,
    PROBE_LIMIT_MS = 2000,
};

struct role {
    bool is_principal;
    uint64_t epoch;

    /* Since when the daemon knows that it has no claim; UINT64_MAX while one may stand. */
    uint64_t denied_since;
    struct call *denying; /* carries a denial that no claim has followed */
    uint64_t denial_end;
    bool has_denial_arrived;

    uint64_t probe_at;
    bool is_overdue;
};

uint64_t roles_probes_fail_until;

static struct role roles[HOST_COUNT];
static enum host_id last_destination[HOST_COUNT]; /* by pair; 0 at first */

static void note_claim(struct role *role)
{
    role->denying = NULL;
    role->has_denial_arrived = false;
    role->denied_since = UINT64_MAX;
}

/* A connection that has asked has the role as its owner. */
static void state_role(struct call *call)
{
    struct role *role = call->owner;
    if (!call_is_writable(call))
        return;
    enum service_id service = call->host == HOST_DATABASE ? SERVICE_LOCAL : SERVICE_MIRRORED;
    union frame_role_room room;
    struct frame_role *frame = routes_role_query(&room, service);
    frame->header.type = FRAME_ROLE;
    frame->header.flags = role->is_principal ? FRAME_ROLE_PRINCIPAL : 0;
    frame->epoch = role->epoch;
    call_write(call, frame, frame->header.length);
    if (role->is_principal) {
        note_claim(role);
    } else if (!role->denying) {
        role->denying = call;
        role->denial_end = call->written;
    }
}

void roles_take_query(struct call *call, const struct frame_role *query)
{
    bool is_partner = call->host == HOST_PARTNER_1 || call->host == HOST_PARTNER_2;
    struct guid instance =
        routes_instance(is_partner ? SERVICE_MIRRORED : SERVICE_LOCAL, call->host);
    SIM_REQUIRE((is_partner || call->host == HOST_DATABASE) &&
                    guid_equal(&query->broker_instance, &instance),
                ".%d was asked about a database that it lacks", WIRE_FIRST_HOST + call->host);
    call->owner = &roles[call->host];
    state_role(call);
}

void roles_take_acknowledgement(struct call *call)
{
    struct role *role = call->owner;
    if (role && role->denying == call && call->acknowledged >= role->denial_end)
        role->has_denial_arrived = true;
}

void roles_take_end(struct call *call)
{
    struct role *role = call->owner;
    if (role && role->denying == call)
        role->denying = NULL;
}

static void set_role(enum host_id host, bool is_principal, uint64_t epoch)
{
    roles[host].is_principal = is_principal;
    roles[host].epoch = epoch;
    sim_tell(".%d is %s, in epoch %" PRIu64, WIRE_FIRST_HOST + host,
             is_principal ? "principal" : "mirror", epoch);
    /* Otherwise only the next question shows it. */
    if (sim_one_in(4))
        return;
    LIST_EACH (link, &peers[host].calls)
        if (call_at(link)->owner == &roles[host])
            state_role(call_at(link));
}

void roles_change(enum pair pair, bool is_clean)
{
    enum host_id winner = pair + sim_below(2);
    enum host_id loser = 2 * pair + 1 - winner;
    uint64_t epoch = MAX(roles[winner].epoch, roles[loser].epoch) + (is_clean || !sim_one_in(4));
    if (is_clean || !sim_one_in(3))
        set_role(loser, false, epoch);
    set_role(winner, is_clean || !sim_one_in(4), epoch);

    unsigned claims = roles[winner].is_principal + roles[loser].is_principal;
    sim_sights[SIGHT_ROLE_CHANGE] += sim.now > sim.began_at;
    sim_sights[SIGHT_NO_PRINCIPAL] += claims == 0;
    sim_sights[roles[loser].epoch == epoch ? SIGHT_TIE : SIGHT_STALE_PRINCIPAL] += claims == 2;
}

/* It is principal in the odd epochs. */
void roles_change_database(bool is_principal)
{
    const struct role *role = &roles[HOST_DATABASE];
    set_role(HOST_DATABASE, is_principal, role->epoch + (role->is_principal != is_principal));
}

void roles_begin(void)
{
    memset(roles, 0, sizeof roles);
    memset(last_destination, 0, sizeof last_destination);
    roles_probes_fail_until = 0;
    roles_change(PAIR_PEERS, true);
    roles_change(PAIR_SERVERS, true);
    roles_change_database(true);
}

/* What a thread of lib/control/sql_probe.c would report. */
static void probe(enum host_id host)
{
    struct role *role = &roles[host];
    struct tds_role row = {routes_sql_instance, role->is_principal, role->epoch, "", ""};
    struct sql_report report = {.address_hash = daemon_sql_server(host)};
    bool is_cut_off = sim.now < wire_links[host].cut_until[TO_DAEMON];
    if (sim.now < roles_probes_fail_until ||
        (is_cut_off && sim.now >= role->probe_at + PROBE_LIMIT_MS)) {
        report.outcome = SQL_FAILED;
        report.failure = "no answer";
        sim_sights[SIGHT_FAILED_PROBE]++;
    } else if (!is_cut_off) {
        report.roles = (struct tds_roles){&row, 1};
        role->has_denial_arrived = !role->is_principal;
        if (role->is_principal)
            note_claim(role);
    } else if (!role->is_overdue && sim.now >= role->probe_at + PROBE_OVERDUE_MS) {
        report.outcome = SQL_OVERDUE;
    } else {
        return;
    }
    role->is_overdue = report.outcome == SQL_OVERDUE;
    if (!role->is_overdue)
        role->probe_at = sim.now + shuntd.config->probe_interval_ms + sim_below(20);
    sql_servers_take_report(&shuntd.duties->sql_servers, &report);
}

void roles_probe(void)
{
    for (enum host_id host = HOST_SERVER_1; host <= HOST_SERVER_2; host++)
        if (sim.now >= roles[host].probe_at)
            probe(host);
}

/* The control core has now read all that its worker had acknowledged, and told the workers. */
void roles_note_tick(void)
{
    for (struct role *role = roles; role < roles + HOST_COUNT; role++)
        if (role->has_denial_arrived)
            role->denied_since = MIN(role->denied_since, sim.now + 1);
}

bool roles_is_denied(enum host_id host)
{
    return roles[host].denied_since != UINT64_MAX;
}

void roles_check_destination(enum pair pair, enum host_id host, uint64_t since)
{
    enum host_id other = 2 * pair + 1 - host;
    SIM_REQUIRE(since < roles[host].denied_since,
                "traffic went to .%d, which had not claimed the principal role",
                WIRE_FIRST_HOST + host);
    sim_sights[SIGHT_ONE_CLAIMANT] += since >= roles[other].denied_since;
    sim_sights[pair == PAIR_PEERS ? SIGHT_FAILOVER : SIGHT_SQL_FAILOVER] +=
        last_destination[pair] == other;
    last_destination[pair] = host;
}

void roles_check_answer(const struct frame_role *role)
{
    SIM_REQUIRE(!(role->header.flags & FRAME_ROLE_PRINCIPAL) ||
                    (role->epoch % 2 == 1 && role->epoch <= roles[HOST_DATABASE].epoch),
                "the daemon claimed a role that its database had not");
    sim_sights[SIGHT_ROLE_ANSWER]++;
}

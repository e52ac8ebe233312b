#include "ledger.h"
#include "programs.h"
#include "roles.h"

enum {
    /* docs/flow-control.md */
    PAUSE_LIMIT_MS = 200,
    LONGEST_BODY = FRAME_MAX_LENGTH - 256,
    PROBE_INTERVAL_MS = 400,
    TRICKLE = 60, /* bursts in a run, and small ones */
};

struct sender {
    enum host_id host;
    struct call *call;
    uint64_t dial_at;
    uint64_t send_at;
    uint64_t probe_at[SERVICE_COUNT];
    const struct entry *probes[SERVICE_COUNT];
    bool asks_for_role;
    bool has_heard_claim; /* since the faults ended */
    uint64_t ask_at;
};

static struct sender senders[4];
static uint32_t burst_count;

static void opened(struct call *call)
{
    call_greet(call, call->host == HOST_DATABASE ? ROUTES_DATABASE : "");
}

static void take_frame(struct call *call, const struct frame_header *frame)
{
    struct sender *sender = call->owner;
    SIM_REQUIRE(frame->type == FRAME_ROLE && sender->asks_for_role,
                "connection %u got a frame of type %u that it had not asked for", call->id,
                frame->type);
    roles_check_answer((const struct frame_role *)frame);
    sender->has_heard_claim |= sim.now > sim.faults_end_at && frame->flags & FRAME_ROLE_PRINCIPAL;
}

static void leave(struct call *call)
{
    struct sender *sender = call->owner;
    if (sender->call != call)
        return;
    SIM_REQUIRE(sim_has_changes() || sender->dial_at == UINT64_MAX,
                "connection %u ended without a fault", call->id);
    sender->call = NULL;
    sender->dial_at = MAX(sender->dial_at, sim.now + sim_scale(500));
}

static const struct program program = {
    opened, call_cut_frames, take_frame, ledger_take_acknowledgement, leave, leave};

void senders_begin(void)
{
    static const enum host_id hosts[] = {HOST_SENDER, HOST_SENDER, HOST_BARRED_SENDER,
                                         HOST_DATABASE};
    burst_count = SIM_PICK(4, 8, 12, TRICKLE);
    for (struct sender *sender = senders; sender < senders + ARRAY_SIZE(senders); sender++)
        *sender =
            (struct sender){.host = hosts[sender - senders], .send_at = sim_next_of(burst_count)};
    senders[0].asks_for_role = sim_one_in(2);
}

static enum service_id some_service(void)
{
    if (sim.subject == SUBJECT_HOPS && sim_one_in(2))
        return SIM_PICK(SERVICE_SPARE, SERVICE_SPARE, SERVICE_MOVING, SERVICE_EXPIRING);
    if (sim.subject == SUBJECT_PARTNERS && sim_one_in(2))
        return SERVICE_MIRRORED;
    return sim_below(SERVICE_COUNT);
}

/* Most are a few messages, and some are enough to fill windows and queues. */
static void send_burst(struct sender *sender)
{
    bool is_flood = sim_one_in(sim_has_changes() || sim.kind == RUN_CALM ? 3 * burst_count / 2
                                                                         : burst_count / 2);
    /* Slow hops are promised no loss only while a message takes them well under a second. */
    uint32_t longest = SIM_PICK(64, 2000, 8000, sim.kind == RUN_SLOW_HOP ? 8000 : LONGEST_BODY);
    uint32_t count = is_flood ? 200 : sim_scale(burst_count == TRICKLE ? 4 : 16);
    uint64_t limit = sender->call->written + (is_flood ? 64000 + sim_below(200000) : 16000);
    uint32_t focus = is_flood || sim_one_in(2) ? some_service() : SERVICE_COUNT;
    if (is_flood && !sim_has_changes())
        focus = SIM_PICK(SERVICE_FIXED, SERVICE_FIXED, SERVICE_NAMED, SERVICE_BALANCED);
    for (; count > 0 && sender->call->written < limit; count--) {
        uint32_t service = focus < SERVICE_COUNT && !sim_one_in(8) ? focus : some_service();
        ledger_send(sender->call, service, is_flood ? sim_below(longest) : sim_scale(longest) - 1,
                    false);
    }
    sender->send_at = sim_next_of(burst_count);
}

void senders_send(enum service_id service, uint32_t count, uint32_t body_length)
{
    SIM_REQUIRE(call_is_writable(senders[0].call), "the sender has no connection");
    for (; count > 0; count--)
        ledger_send(senders[0].call, service, body_length, true);
}

static bool is_proven(const struct sender *sender, enum service_id service)
{
    return service == SERVICE_UNKNOWN ||
           (sender->probes[service] && sender->probes[service]->arrivals > 0);
}

static void send_probes(struct sender *sender)
{
    for (int service = 0; service < SERVICE_COUNT; service++) {
        if (is_proven(sender, service) || sim.now < sender->probe_at[service] || sim_one_in(2))
            continue;
        sender->probes[service] = ledger_send(sender->call, service, sim_scale(2000), true);
        sender->probe_at[service] = sim.now + PROBE_INTERVAL_MS + sim_below(PROBE_INTERVAL_MS);
    }
}

/* As a forwarder would that has this daemon as a mirror partner. */
static void ask_for_role(struct sender *sender)
{
    union frame_role_room room;
    const struct frame_role *query = routes_role_query(&room, SERVICE_LOCAL);
    call_write(sender->call, query, query->header.length);
    sender->ask_at = sim.now + PROBE_INTERVAL_MS;
}

static void check_pause(const struct call *call)
{
    uint64_t slack = 4ULL * wire_links[call->host].delay_ms + SIM_LONGEST_STEP_MS;
    SIM_REQUIRE(call->acknowledged == call->written ||
                    sim.now <= call->progress_at + PAUSE_LIMIT_MS + slack,
                "connection %u has been paused for %" PRIu64 " ms", call->id,
                sim.now - call->progress_at);
}

void senders_act(void)
{
    for (struct sender *sender = senders; sender < senders + ARRAY_SIZE(senders); sender++) {
        if (sender->call && sender->call->conn.fin_wanted)
            leave(sender->call);
        if (!sender->call && sim.now >= sender->dial_at)
            sender->call = call_dial(sender->host, ROUTES_ENDPOINT, &program, sender);
        if (!call_is_writable(sender->call))
            continue;
        if (sim.kind != RUN_STORM)
            check_pause(sender->call);
        if (sender->asks_for_role && !sender->has_heard_claim && sim.now >= sender->ask_at)
            ask_for_role(sender);
        if (sim.now >= sim.faults_end_at)
            send_probes(sender);
        else if (sim.now >= sender->send_at && !sim.is_scripted)
            send_burst(sender);
    }
}

const char *senders_unproven(void)
{
    for (struct sender *sender = senders; sender < senders + ARRAY_SIZE(senders); sender++)
        for (int service = 0; service < SERVICE_COUNT; service++)
            if (!is_proven(sender, service))
                return services[service].name;
    return senders[0].asks_for_role && !senders[0].has_heard_claim ? "the database's role" : NULL;
}

/* Connections that a sender has closed and left may still be sending too. */
bool senders_are_flushed(void)
{
    for (struct sender *sender = senders; sender < senders + ARRAY_SIZE(senders); sender++)
        LIST_EACH (link, &peers[sender->host].calls)
            if (call_at(link)->program == &program &&
                call_at(link)->acknowledged < call_at(link)->written)
                return false;
    return true;
}

void senders_retire(void)
{
    for (struct sender *sender = senders; sender < senders + ARRAY_SIZE(senders); sender++) {
        sender->dial_at = UINT64_MAX;
        if (call_is_writable(sender->call) && sim_one_in(4))
            send_burst(sender);
    }
}

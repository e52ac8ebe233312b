#include "ledger.h"

#include "daemon.h"
#include "roles.h"

enum {
    MAX_ENTRIES = 1 << 16,
    MAX_STREAMS = 1 << 12,
    CONVERSATIONS = 4,
    LONG_LIFE_MS = 3600000,
    SETTLED = SERVICE_COUNT, /* stands for all such services together */
};

/* The messages that share both an incoming and an outgoing connection. */
struct stream {
    uint32_t incoming;
    uint32_t outgoing;
    uint32_t next[SERVICE_COUNT + 1][CONVERSATIONS]; /* the lowest number that is in order */
};

static struct entry entries[MAX_ENTRIES];
static uint32_t entry_count;
static uint64_t bytes_sent;
static struct stream streams[MAX_STREAMS];
static struct stream *streams_end;
static uint32_t picks[CONVERSATIONS]; /* of SERVICE_BALANCED */

void ledger_begin(void)
{
    entry_count = 0;
    bytes_sent = 0;
    streams_end = streams;
    memset(picks, 0, sizeof picks);
}

/* The sequence number is the entry's, and the other fields follow from the entry. */
static struct frame_message *compose(const struct entry *entry, uint32_t body_length)
{
    static union frame_message_room room;
    uint32_t number = (uint32_t)(entry - entries);
    const char *names[] = {services[entry->service].name, "From", number % 2 ? "Contract" : "", ""};
    struct frame_message *frame = frame_make_message(&room, entry->header.type, names,
                                                     sim_noise + number * 7ULL, body_length);
    frame->header.flags = entry->header.flags;
    frame->header.hops_left = entry->header.hops_left;
    frame->time_to_live_ms = entry->time_to_live_ms;
    frame->fragment = ~number;
    frame->sequence = number;
    frame->conversation = (struct guid){{1, entry->conversation}};
    if (services[entry->service].names_instance)
        frame->to_broker_instance = routes_instance(entry->service, HOST_COUNT);
    if (entry->is_from_database)
        frame->from_broker_instance = routes_instance(SERVICE_LOCAL, HOST_DATABASE);
    return frame;
}

const struct entry *ledger_send(struct call *call, enum service_id service, uint32_t body_length,
                                bool is_probe)
{
    SIM_REQUIRE(entry_count < MAX_ENTRIES, "the ledger is full");
    struct entry *entry = &entries[entry_count++];
    *entry = (struct entry){.service = service,
                            .is_from_database = call->host == HOST_DATABASE,
                            .version = routes_version(),
                            .incoming = call->id,
                            .sent_at = sim.now,
                            .requeued_before = daemon_count(COUNT_MESSAGES_REQUEUED)};
    entry->conversation = (uint8_t)sim_below(CONVERSATIONS);
    entry->header.type = (uint8_t)(sim_one_in(4) ? FRAME_ACK + sim_below(3) : FRAME_DATA);
    entry->header.flags = (uint8_t)(sim_below(256) & ~(uint32_t)FRAME_FROM_TARGET);
    entry->header.hops_left = !is_probe && sim_one_in(50) ? sim_one_in(2) : FRAME_INITIAL_HOPS;
    /* A database's message waits for a route for as long as it lives. */
    entry->is_short_lived = !is_probe && (sim_one_in(20) || service == SERVICE_UNKNOWN);
    entry->time_to_live_ms = entry->is_short_lived ? sim_scale(2000) - 1 : LONG_LIFE_MS;

    const struct frame_message *frame = compose(entry, body_length);
    entry->header.length = frame->header.length;
    call_write(call, frame, frame->header.length);
    entry->end = call->written;
    bytes_sent += frame->header.length;
    sim_tell("message %" PRIu64 " for %s, of %u bytes, is sent on connection %u", frame->sequence,
             services[service].name, frame->header.length, call->id);
    return entry;
}

void ledger_take_acknowledgement(struct call *call)
{
    for (struct entry *entry = entries + entry_count; entry-- > entries;) {
        if (entry->incoming != call->id)
            continue;
        if (entry->was_acknowledged)
            break;
        entry->was_acknowledged = entry->end <= call->acknowledged;
    }
}

static void check_bytes(const struct entry *entry, const struct frame_message *frame,
                        enum host_id host)
{
    uint32_t charged = entry->time_to_live_ms - frame->time_to_live_ms;
    SIM_REQUIRE(frame->time_to_live_ms > 0 && frame->time_to_live_ms <= entry->time_to_live_ms &&
                    charged <= sim.now - entry->sent_at,
                "message %" PRIu64 " left with %u ms to live, and arrived with %u", frame->sequence,
                entry->time_to_live_ms, frame->time_to_live_ms);
    bool is_forwarded = entry->service != SERVICE_LOCAL;
    SIM_REQUIRE(entry->header.hops_left >= is_forwarded, "message %" PRIu64 " had no hops left",
                frame->sequence);

    struct frame_message *expected =
        compose(entry, entry->header.length - compose(entry, 0)->header.length);
    expected->header.hops_left -= is_forwarded;
    expected->time_to_live_ms = frame->time_to_live_ms;
    expected->to_broker_instance = routes_instance(entry->service, host);
    SIM_REQUIRE(frame->header.length == entry->header.length &&
                    memcmp(frame, expected, frame->header.length) == 0,
                "message %" PRIu64 " was altered", frame->sequence);
}

static void check_destination(const struct entry *entry, enum host_id host)
{
    bool is_right = routes_lead(entry->service, host, entry->version, entry->sent_at);
    if (entry->service == SERVICE_BALANCED) {
        picks[entry->conversation] = picks[entry->conversation] ?: host;
        is_right &= picks[entry->conversation] == host;
    }
    SIM_REQUIRE(is_right, "message %td for %s was misrouted to .%d", entry - entries,
                services[entry->service].name, WIRE_FIRST_HOST + host);
    if (entry->service == SERVICE_MIRRORED)
        roles_check_destination(PAIR_PEERS, host, entry->sent_at);
}

static struct stream *stream_between(uint32_t incoming, uint32_t outgoing)
{
    for (struct stream *stream = streams_end; stream-- > streams;)
        if (stream->incoming == incoming && stream->outgoing == outgoing)
            return stream;
    SIM_REQUIRE(streams_end < streams + MAX_STREAMS, "too many connections");
    *streams_end = (struct stream){.incoming = incoming, .outgoing = outgoing};
    return streams_end++;
}

static void check_order(const struct entry *entry, const struct call *call)
{
    struct stream *stream = stream_between(entry->incoming, call->id);
    bool is_settled = services[entry->service].is_settled;
    uint32_t number = (uint32_t)(entry - entries);
    uint32_t *next =
        is_settled ? stream->next[SETTLED] : &stream->next[entry->service][entry->conversation];
    /* What another hop left unacknowledged comes after what was moved here before. */
    bool may_be_repeat = !is_settled && *next > 0 &&
                         daemon_count(COUNT_MESSAGES_REQUEUED) > entries[*next - 1].requeued_before;
    SIM_REQUIRE(number >= *next || may_be_repeat, "message %u for %s arrived after message %u",
                number, services[entry->service].name, *next - 1);
    sim_sights[number >= *next ? SIGHT_SUCCESSION : SIGHT_EXCUSED_ORDER] += *next > 0;
    *next = MAX(*next, number + 1);
}

void ledger_receive(const struct call *call, const struct frame_header *frame)
{
    const struct frame_message *message = (const struct frame_message *)frame;
    SIM_REQUIRE(frame_is_message(frame) && frame->length >= sizeof *message &&
                    message->sequence < entry_count,
                "a frame arrived that nobody sent");
    struct entry *entry = &entries[message->sequence];
    sim_tell("message %" PRIu64 " arrives at .%d on connection %u", message->sequence,
             WIRE_FIRST_HOST + call->host, call->id);
    check_destination(entry, call->host);
    check_bytes(entry, message, call->host);
    check_order(entry, call);
    sim_sights[SIGHT_REPEAT] += entry->arrivals++ > 0;
    sim_sights[SIGHT_LEARNED] += entry->service == SERVICE_LEARNED;
    sim_sights[SIGHT_ARRIVAL]++;
}

struct tally {
    uint64_t acknowledged;
    uint64_t arrived;
    uint64_t repeats;
    uint64_t lost;     /* acknowledged, and never seen again */
    uint64_t innocent; /* lost, though fit to be forwarded */
    /* How many could be dropped for each reason. */
    uint64_t droppable[COUNTER_COUNT];
};

static bool may_find_queue_full(const struct entry *entry)
{
    uint64_t room =
        ((uint64_t)shuntd.config->endpoint.message_forward_size_mb << 20) / sim.worker_count;
    if (bytes_sent < room / 4 * 3)
        return sim.has_lacked_room;
    /* Messages that wait for a route or a principal have the room of a stalled hop. */
    return sim_has_changes() || entry->service == SERVICE_LEARNED ||
           entry->service == SERVICE_MIRRORED ||
           (sim.kind == RUN_STUCK_HOP &&
            routes_lead(entry->service, HOST_HOP_A, entry->version, entry->sent_at));
}

static void add_up(struct tally *tally, const struct entry *entry)
{
    bool may_lack_route = services[entry->service].may_lack_route && !entry->is_from_database &&
                          (sim_has_changes() || entry->service == SERVICE_UNKNOWN);
    bool is_lost = entry->was_acknowledged && entry->arrivals == 0;
    bool is_unfit = may_lack_route || entry->is_short_lived || entry->header.hops_left == 0;
    tally->acknowledged += entry->was_acknowledged;
    tally->arrived += entry->arrivals > 0;
    tally->repeats += MAX(entry->arrivals, 1) - 1;
    tally->lost += is_lost;
    tally->innocent += is_lost && !is_unfit;
    tally->droppable[COUNT_DROP_NO_ROUTE] += may_lack_route;
    tally->droppable[COUNT_DROP_EXPIRED] += entry->is_short_lived;
    tally->droppable[COUNT_DROP_HOP_LIMIT] += entry->header.hops_left == 0;
    tally->droppable[COUNT_DROP_QUEUE_FULL] += may_find_queue_full(entry);
    tally->droppable[COUNT_DROP_TOO_MANY_HOPS] += sim.has_tight_limits;
    bool must_arrive = entry->was_acknowledged && !is_unfit && !may_find_queue_full(entry) &&
                       !sim.has_tight_limits;
    sim_sights[SIGHT_MUST_ARRIVE] += must_arrive;
    SIM_REQUIRE(entry->arrivals > 0 || !must_arrive, "message %td for %s was lost without cause",
                entry - entries, services[entry->service].name);
}

static void require_at_most(uint64_t count, const char *what, uint64_t bound, const char *limit)
{
    SIM_REQUIRE(count <= bound, "%s: %" PRIu64 "; but %s: %" PRIu64, what, count, limit, bound);
}

static bool is_drop(enum counter counter)
{
    static const char prefix[] = "messages.dropped.";
    return strncmp(counter_descriptions[counter].name, prefix, strlen(prefix)) == 0;
}

static uint64_t count_drops(const struct counters *counters)
{
    uint64_t count = 0;
    for (enum counter i = 0; i < COUNTER_COUNT; i++)
        count += counters->of[i] > 0 && is_drop(i) ? counters->of[i] : 0;
    return count;
}

void ledger_check_balance(void)
{
    struct counters counters = forwarder_counters(shuntd.forwarder);
    const uint64_t *of = counters.of;
    uint64_t known = of[COUNT_MESSAGES_FORWARDED] + of[COUNT_MESSAGES_DELIVERED] +
                     of[COUNT_MESSAGES_WAITING] + count_drops(&counters);
    SIM_REQUIRE(of[COUNT_MESSAGES_RECEIVED] == known,
                "%" PRIu64 " messages were received, and %" PRIu64 " are accounted for",
                of[COUNT_MESSAGES_RECEIVED], known);
}

void ledger_audit(const struct counters *counters)
{
    const uint64_t *of = counters->of;
    struct tally tally = {0};
    for (const struct entry *entry = entries; entry < entries + entry_count; entry++)
        add_up(&tally, entry);

    for (enum counter i = 0; i < COUNTER_COUNT; i++)
        if (is_drop(i))
            require_at_most(of[i], counter_descriptions[i].name, tally.droppable[i], "with cause");
    uint64_t received = of[COUNT_MESSAGES_RECEIVED];
    uint64_t passed = of[COUNT_MESSAGES_FORWARDED] + of[COUNT_MESSAGES_DELIVERED];
    uint64_t dropped = count_drops(counters);
    require_at_most(of[COUNT_MESSAGES_WAITING], "counted as waiting", 0, "in the pools");
    require_at_most(received, "counted as received", entry_count, "sent");
    require_at_most(tally.acknowledged, "acknowledged", received, "counted as received");
    require_at_most(passed, "counted as passed on", tally.arrived, "arrived");
    require_at_most(tally.lost, "lost", dropped, "counted as dropped");
    require_at_most(tally.innocent, "lost through no fault of their own",
                    of[COUNT_DROP_QUEUE_FULL] + of[COUNT_DROP_TOO_MANY_HOPS], "found no room");
    require_at_most(tally.repeats, "repeated", of[COUNT_MESSAGES_REQUEUED], "counted as requeued");
    if (sim.kind != RUN_STORM) {
        require_at_most(tally.repeats, "repeated", 0, "connections broken");
        require_at_most(of[COUNT_HOP_FAILURES], "failures of next hops", 0, "connections broken");
    }
}

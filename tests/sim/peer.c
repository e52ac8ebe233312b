#include "peer.h"

#include "memory.h"

enum {
    CHUNKS = 8192,
    MAX_CALLS = 1024, /* sizes a hash table only */
};

struct peer peers[HOST_COUNT];

static struct arena arena;
static struct timer_wheel timers;
static struct pool chunks;
static struct counters counters;
static uint32_t last_id;

static struct call *call_of(struct tcp_conn *conn)
{
    return CONTAINER_OF(conn, struct call, conn);
}

static void tell_program(void (*callback)(struct call *call), struct call *call)
{
    if (callback)
        callback(call);
}

static void established(struct tcp_conn *conn)
{
    tell_program(call_of(conn)->program->opened, call_of(conn));
}

/* The program sees bytes at once, so that whatever was acknowledged has arrived. */
static uint32_t receive(struct tcp_conn *conn, uint8_t *bytes, uint32_t length, bool lasting UNUSED)
{
    struct call *call = call_of(conn);
    const struct peer *peer = &peers[call->host];
    if (peer->bytes_per_ms != 0 || sim.now < peer->stalled_until)
        tcp_withhold(conn, call->unread += length);
    call->program->receive(call, bytes, length);
    call->received += length;
    return length;
}

static void progress(struct tcp_conn *conn)
{
    struct call *call = call_of(conn);
    uint32_t length = tcp_acknowledged(conn);
    if (length == 0)
        return;
    tcp_release(conn, length);
    call->acknowledged += length;
    call->progress_at = sim.now;
    tell_program(call->program->acknowledged, call);
}

static void peer_finished(struct tcp_conn *conn)
{
    tell_program(call_of(conn)->program->finished, call_of(conn));
    if (!call_of(conn)->has_more_to_write)
        tcp_shutdown(conn);
}

static void ended(struct tcp_conn *conn, enum tcp_end end)
{
    struct call *call = call_of(conn);
    sim_tell("connection %u of .%d: %s", call->id, WIRE_FIRST_HOST + call->host, tcp_end_text(end));
    tell_program(call->program->ended, call);
    byte_queue_clear(&conn->send_queue, &chunks);
    list_remove(&call->link);
    free(call);
}

static const struct tcp_handler handler = {established, receive, progress, peer_finished, ended};

static struct call *add_call(struct peer *peer, const struct program *program)
{
    struct call *call = malloc(sizeof *call + FRAME_MAX_LENGTH);
    SIM_REQUIRE(call, "out of memory");
    *call = (struct call){.host = peer - peers, .id = ++last_id, .program = program};
    list_append(&peer->calls, &call->link);
    return call;
}

/* Before its SYN has left. */
static void forgo_options(const struct peer *peer, struct tcp_conn *conn)
{
    if (!peer->is_old_fashioned)
        return;
    conn->has_sack &= sim_one_in(2);
    conn->has_timestamps &= sim_one_in(2);
    conn->has_scaling &= sim_one_in(2);
    if (!conn->has_scaling)
        conn->snd_scale = conn->rcv_scale = 0;
}

static bool admit(struct tcp_stack *stack, const struct flow_key *key)
{
    const struct peer *peer = CONTAINER_OF(stack, struct peer, tcp);
    return peer->server && sim.now >= peer->refuses_until && key->local_port == htons(WIRE_PORT);
}

static struct tcp_conn *allocate(struct tcp_stack *stack)
{
    struct peer *peer = CONTAINER_OF(stack, struct peer, tcp);
    return &add_call(peer, peer->server)->conn;
}

static void take_segment(void *owner, struct flow_entry *flow, const struct segment *segment)
{
    struct peer *peer = owner;
    uint32_t id_before = last_id;
    tcp_input(&peer->tcp, flow, segment);
    if (last_id != id_before)
        forgo_options(peer, &call_at(peer->calls.previous)->conn);
}

static void take_error(void *owner UNUSED, struct flow_entry *flow,
                       const struct segment_error *error)
{
    tcp_input_error(flow, error);
}

static void end_burst(void *owner UNUSED)
{
}

static void begin_peer(struct peer *peer, enum host_id id)
{
    static const struct tcp_listener listener = {admit, allocate, &handler};
    static struct rte_ring *no_handover;
    no_handover = no_handover ?: rte_ring_create("no_handover", 2, SOCKET_ID_ANY, 0);
    *peer = (struct peer){
        .host = {.port_count = 1, .worker_count = 1, .handover[0] = no_handover},
        .is_old_fashioned = sim_one_in(3),
    };
    peer->host.ports[0] = (struct port){.id = wire_device(id),
                                        .mtu = (uint16_t)SIM_PICK(1500, 1500, 1280, 576),
                                        .queue_count = 1,
                                        .mac = {{2, 0, 0, 0, 0, (uint8_t)id}},
                                        .ip.subnets = {{wire_address(WIRE_FIRST_HOST + id), 120}},
                                        .packets = memory_peer_packets};
    struct net_settings net = {
        .host = &peer->host,
        .max_flows = MAX_CALLS,
        .timers = &timers,
        .counters = &counters,
        .handler = {.segment = take_segment, take_error, end_burst, peer},
    };
    struct tcp_settings tcp = {.net = &peer->net,
                               .flows = &peer->net.flows,
                               .timers = &timers,
                               .counters = &counters,
                               .send_chunks = &chunks,
                               .reassembly_chunks = &chunks,
                               .listener = &listener,
                               .max_half_open = UINT32_MAX};
    sim_fill(&net.secret, sizeof net.secret);
    sim_fill(&tcp.secret, sizeof tcp.secret);
    net_init(&peer->net, &arena, &net);
    tcp_stack_init(&peer->tcp, &tcp);
    peer->tcp.receive_window =
        SIM_PICK(8192, 32768, 65536, sim.kind == RUN_STORM ? 1 << 20 : 16384);
    list_init(&peer->calls);
}

void peers_begin(void)
{
    arena = arena_on_heap();
    last_id = 0;
    timer_wheel_init(&timers, sim.now);
    pool_init(&chunks, &arena, CHUNK_SIZE, CHUNKS);
    for (int id = 0; id < HOST_COUNT; id++)
        begin_peer(&peers[id], id);
}

static void abort_calls(struct peer *peer)
{
    LIST_EACH (link, &peer->calls)
        tcp_abort(&call_at(link)->conn);
    tcp_flush(&peer->tcp);
}

void peers_end(void)
{
    for (struct peer *peer = peers; peer < peers + HOST_COUNT; peer++) {
        abort_calls(peer);
        net_finish(&peer->net);
    }
    SIM_REQUIRE(pool_in_use(&chunks) == 0, "the peers' TCP kept %u chunks", pool_in_use(&chunks));
    arena_release(&arena);
}

static void read_some(const struct peer *peer, uint64_t ms)
{
    LIST_EACH (link, &peer->calls) {
        struct call *call = call_at(link);
        if (call->unread == 0)
            continue;
        call->unread -= (uint32_t)MIN(call->unread, ms * peer->bytes_per_ms ?: UINT32_MAX);
        tcp_withhold(&call->conn, call->unread);
    }
}

void peers_advance(void)
{
    for (const struct peer *peer = peers; peer < peers + HOST_COUNT; peer++)
        if (sim.now >= peer->stalled_until && sim.now > timers.now)
            read_some(peer, sim.now - timers.now);
    timer_wheel_advance(&timers, sim.now);
}

static bool poll_peer(struct peer *peer)
{
    enum host_id id = peer - peers;
    bool has_mail = wire_has_mail(id);
    if (has_mail)
        net_receive(&peer->net);
    if (!list_is_empty(&peer->tcp.owing))
        tcp_flush(&peer->tcp);
    if (peer->net.ports[0].unsent_count > 0)
        net_transmit(&peer->net);
    return wire_take_from_peer(id) || has_mail;
}

bool peers_poll(void)
{
    bool was_busy = false;
    for (struct peer *peer = peers; peer < peers + HOST_COUNT; peer++)
        was_busy |= poll_peer(peer);
    return was_busy;
}

void peer_crash(enum host_id host, uint64_t until)
{
    peers[host].refuses_until = until;
    abort_calls(&peers[host]);
    sim_sights[SIGHT_CRASH]++;
}

void peer_restart(enum host_id host, uint32_t down_ms)
{
    struct peer *peer = &peers[host];
    uint64_t *cut_until = wire_links[host].cut_until;
    cut_until[TO_DAEMON] = cut_until[TO_PEER] = sim.now + down_ms;
    peer->refuses_until = sim.now + down_ms + sim_scale(1000);
    abort_calls(peer);
    neighbour_forget_all(&peer->net);
    poll_peer(peer);
    bool has_new_mac = sim_one_in(3);
    peer->host.ports[0].mac.addr_bytes[4] += has_new_mac;
    sim_sights[SIGHT_NEW_MAC] += has_new_mac;
    sim_sights[SIGHT_RESTART]++;
}

struct call *peer_any_call(enum host_id host)
{
    struct call *chosen = NULL;
    uint32_t count = 0;
    LIST_EACH (link, &peers[host].calls)
        if (sim_one_in(++count))
            chosen = call_at(link);
    return chosen;
}

struct call *call_dial(enum host_id host, unsigned last_byte, const struct program *program,
                       void *owner)
{
    struct call *call = add_call(&peers[host], program);
    struct ip_endpoint remote = {wire_address(last_byte), WIRE_PORT};
    call->owner = owner;
    SIM_REQUIRE(tcp_connect(&peers[host].tcp, &call->conn, &handler, &remote), "cannot dial");
    forgo_options(&peers[host], &call->conn);
    return call;
}

void call_write(struct call *call, const void *bytes, size_t length)
{
    if (call->written == call->acknowledged)
        call->progress_at = sim.now;
    call->written += length;
    SIM_REQUIRE(tcp_write(&call->conn, bytes, (uint32_t)length), "the peers are out of chunks");
}

void call_greet(struct call *call, const char *database)
{
    struct frame_hello hello = frame_make_hello(0, (uint16_t)strlen(database));
    call_write(call, &hello, sizeof hello);
    if (*database)
        call_write(call, database, strlen(database));
}

/* Not by lib/relay's framer, whose faults would then show on neither side. */
void call_cut_frames(struct call *call, const uint8_t *bytes, uint32_t length)
{
    const struct frame_header *header = (const struct frame_header *)call->frame;
    for (const uint8_t *end = bytes + length; bytes < end;) {
        uint32_t wanted = call->held < sizeof *header ? sizeof *header : header->length;
        uint32_t piece = MIN(wanted - call->held, (uint32_t)(end - bytes));
        memcpy(call->frame + call->held, bytes, piece);
        call->held += piece;
        bytes += piece;
        if (call->held < sizeof *header)
            break;
        SIM_REQUIRE(frame_check_header(header) == FRAME_OK &&
                        call->was_greeted == (header->type != FRAME_HELLO),
                    "connection %u carried a malformed frame", call->id);
        if (call->held < header->length)
            continue;
        if (call->was_greeted)
            call->program->frame(call, header);
        call->was_greeted = true;
        call->held = 0;
    }
}

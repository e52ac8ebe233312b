/*
 * A client sends its tunnel's number and then a known stream, piece by piece. The server sends
 * another stream at the same time. Each checks every byte.
 */
#include "daemon.h"
#include "programs.h"
#include "roles.h"
#include "routes.h"

enum {
    MAX_TUNNELS = 1 << 12,
    PROBE_INTERVAL_MS = 1500,
    TUNNELS_PER_RUN = 6,
    PIECES_PER_RUN = 12,
};

enum end {
    CLIENT,
    SERVER,
};

struct tunnel {
    enum listener_id listener;
    uint32_t version; /* of the routes */
    enum host_id hosts[2];
    struct call *client; /* NULL once it has ended */
    uint64_t dialled_at;
    uint64_t served_at; /* 0 until a server has read its number */
    uint64_t write_at;
    uint32_t lengths[2];
    uint32_t written[2];
    bool is_complete[2];
    bool is_deposed; /* one of its ends has lost the principal role */
    uint32_t fence;  /* the client's bytes from here on were written after that */
};

static struct tunnel tunnels[MAX_TUNNELS];
static uint32_t tunnel_count;
static uint32_t first_probe;
static uint64_t dial_at;
static bool is_proven[LISTENER_COUNT];

static const uint8_t *stream_of(const struct tunnel *tunnel, enum end writer)
{
    return sim_noise + (tunnel - tunnels) * 64 + writer;
}

static void write_stream(struct call *call, enum end writer, uint32_t length)
{
    struct tunnel *tunnel = call->owner;
    call_write(call, stream_of(tunnel, writer) + tunnel->written[writer], length);
    tunnel->written[writer] += length;
    call->has_more_to_write = tunnel->written[writer] < tunnel->lengths[writer];
    bool has_read_all = writer == CLIENT && call->received == tunnel->lengths[SERVER];
    if (!call->has_more_to_write && (has_read_all || sim_one_in(2)))
        tcp_shutdown(&call->conn);
}

static void check_stream(const struct tunnel *tunnel, enum end writer, uint64_t offset,
                         const uint8_t *bytes, uint32_t length)
{
    SIM_REQUIRE(offset + length <= tunnel->written[writer] &&
                    memcmp(bytes, stream_of(tunnel, writer) + offset, length) == 0,
                "the bytes of tunnel %td were altered", tunnel - tunnels);
    SIM_REQUIRE(writer == SERVER || offset + length <= tunnel->fence,
                "tunnel %td outlived the principal role", tunnel - tunnels);
}

static void finish(struct tunnel *tunnel, enum end writer, uint64_t length)
{
    SIM_REQUIRE(length == tunnel->written[writer], "tunnel %td was closed before its end",
                tunnel - tunnels);
    tunnel->is_complete[writer] = length == tunnel->lengths[writer];
    bool is_complete = tunnel->is_complete[CLIENT] && tunnel->is_complete[SERVER];
    sim_sights[SIGHT_TUNNEL_COMPLETE] += is_complete;
    is_proven[tunnel->listener] |= is_complete && tunnel >= tunnels + first_probe;
}

static void client_opened(struct call *call)
{
    uint32_t number = (uint32_t)((struct tunnel *)call->owner - tunnels);
    call_write(call, &number, sizeof number);
    call->has_more_to_write = true;
}

static void client_receive(struct call *call, const uint8_t *bytes, uint32_t length)
{
    struct tunnel *tunnel = call->owner;
    check_stream(tunnel, SERVER, call->received, bytes, length);
    if (call->received + length == tunnel->lengths[SERVER] && !call->has_more_to_write)
        tcp_shutdown(&call->conn);
}

static void client_finished(struct call *call)
{
    finish(call->owner, SERVER, call->received);
}

static void client_ended(struct call *call)
{
    ((struct tunnel *)call->owner)->client = NULL;
}

static void serve(struct call *call, uint32_t number)
{
    SIM_REQUIRE(number < tunnel_count && tunnels[number].served_at == 0,
                "a server got a connection that no client made");
    struct tunnel *tunnel = call->owner = &tunnels[number];
    tunnel->served_at = sim.now;
    tunnel->hosts[SERVER] = call->host;
    SIM_REQUIRE(routes_join(tunnel->listener, call->host, tunnel->version),
                "tunnel %u was misrouted to .%d", number, WIRE_FIRST_HOST + call->host);
    if (tunnel->listener == LISTENER_MIRRORED)
        roles_check_destination(PAIR_SERVERS, call->host, tunnel->dialled_at);
    if (call_is_writable(call))
        write_stream(call, SERVER, tunnel->lengths[SERVER]);
}

static void server_receive(struct call *call, const uint8_t *bytes, uint32_t length)
{
    uint32_t number;
    uint32_t piece = MIN(length, (uint32_t)sizeof number - call->held);
    memcpy(call->frame + call->held, bytes, piece);
    call->held += piece;
    if (call->held < sizeof number)
        return;
    memcpy(&number, call->frame, sizeof number);
    if (!call->owner)
        serve(call, number);
    check_stream(call->owner, CLIENT, call->received + piece - sizeof number, bytes + piece,
                 length - piece);
}

/* One without bytes is the daemon's own, to see whether the broker port works. */
static void server_finished(struct call *call)
{
    SIM_REQUIRE(call->owner || call->received == 0, "a tunnel was closed within its number");
    if (call->owner)
        finish(call->owner, CLIENT, call->received - sizeof(uint32_t));
}

void tunnels_begin(void)
{
    static const struct program server = {.receive = server_receive, .finished = server_finished};
    peers[HOST_SERVER_1].server = peers[HOST_SERVER_2].server = &server;
    tunnel_count = 0;
    first_probe = MAX_TUNNELS;
    dial_at = sim_next_of(TUNNELS_PER_RUN);
    memset(is_proven, 0, sizeof is_proven);
}

static void dial(enum host_id host, enum listener_id listener, uint32_t longest)
{
    static const struct program client = {client_opened, client_receive,
                                          .finished = client_finished, .ended = client_ended};
    SIM_REQUIRE(tunnel_count < MAX_TUNNELS, "too many tunnels");
    struct tunnel *tunnel = &tunnels[tunnel_count++];
    *tunnel = (struct tunnel){.listener = listener,
                              .version = routes_version(),
                              .hosts[CLIENT] = host,
                              .dialled_at = sim.now,
                              .fence = UINT32_MAX};
    for (int end = CLIENT; end <= SERVER; end++)
        tunnel->lengths[end] = sim_scale(longest);
    tunnel->client = call_dial(host, ROUTES_FIRST_LISTENER + listener, &client, tunnel);
    sim_tell("tunnel %td is connection %u", tunnel - tunnels, tunnel->client->id);
}

void tunnels_dial(enum listener_id listener)
{
    dial(HOST_CLIENT, listener, 20000);
}

/* A tunnel to the server shows that it had the role, and so lost it after the older ones began. */
void tunnels_note_tick(void)
{
    for (struct tunnel *to = tunnels; to < tunnels + tunnel_count; to++) {
        enum host_id server = to->hosts[SERVER];
        if (to->listener != LISTENER_MIRRORED || to->served_at == 0 || to->is_deposed ||
            !roles_is_denied(server))
            continue;
        to->is_deposed = true;
        for (struct tunnel *from = tunnels; from < tunnels + tunnel_count; from++)
            from->is_deposed |= from->hosts[CLIENT] == server && from->hosts[SERVER] != server &&
                                from->served_at != 0 && from->served_at < to->dialled_at;
    }
}

static void write_piece(struct tunnel *tunnel)
{
    uint32_t left = tunnel->lengths[CLIENT] - tunnel->written[CLIENT];
    if (tunnel->is_deposed && tunnel->fence == UINT32_MAX && !daemon_has_frozen_worker()) {
        tunnel->fence = tunnel->written[CLIENT];
        sim_sights[tunnel->listener == LISTENER_MIRRORED ? SIGHT_FENCE_TO : SIGHT_FENCE_FROM] +=
            left > 0;
    }
    if (left == 0 || sim.now < MIN(tunnel->write_at, sim.faults_end_at) ||
        !call_is_writable(tunnel->client))
        return;
    write_stream(tunnel->client, CLIENT, sim.now < sim.faults_end_at ? sim_scale(left) : left);
    tunnel->write_at = sim_next_of(PIECES_PER_RUN);
}

void tunnels_act(void)
{
    for (struct tunnel *tunnel = tunnels; tunnel < tunnels + tunnel_count; tunnel++)
        write_piece(tunnel);
    if (sim.now < dial_at)
        return;
    if (sim.now < sim.faults_end_at) {
        enum listener_id listener = sim_below(LISTENER_COUNT);
        bool is_from_server = listener != LISTENER_MIRRORED && sim_one_in(2);
        dial(is_from_server ? HOST_SERVER_1 + sim_below(2) : HOST_CLIENT, listener, 200000);
        dial_at =
            sim_next_of(sim.subject == SUBJECT_SERVERS ? 3 * TUNNELS_PER_RUN : TUNNELS_PER_RUN);
        dial_at = MIN(dial_at, sim.faults_end_at);
        return;
    }
    first_probe = MIN(first_probe, tunnel_count);
    for (enum listener_id listener = 0; listener < LISTENER_COUNT; listener++)
        if (!is_proven[listener])
            dial(HOST_CLIENT, listener, 4000);
    dial_at = sim.now + PROBE_INTERVAL_MS;
}

const char *tunnels_unproven(void)
{
    for (int listener = 0; listener < LISTENER_COUNT; listener++)
        if (!is_proven[listener])
            return "a passthrough listener";
    return NULL;
}

void tunnels_audit(const struct counters *counters)
{
    const uint64_t *of = counters->of;
    uint64_t served = 0;
    for (struct tunnel *tunnel = tunnels; tunnel < tunnels + tunnel_count; tunnel++) {
        served += tunnel->served_at != 0;
        SIM_REQUIRE(sim_has_changes() ||
                        (tunnel->is_complete[CLIENT] && tunnel->is_complete[SERVER]),
                    "tunnel %td broke without a fault", tunnel - tunnels);
    }
    SIM_REQUIRE(of[COUNT_FLOWS_OPEN] == 0 && of[COUNT_FLOWS_CONNECTING] == 0,
                "passthrough flows are still counted as open");
    SIM_REQUIRE(served <= of[COUNT_FLOWS_OPENED], "a tunnel was never counted");
    SIM_REQUIRE(sim_has_changes() || of[COUNT_FLOW_END_CLOSED] == tunnel_count,
                "%" PRIu64 " of %u tunnels are counted as closed", of[COUNT_FLOW_END_CLOSED],
                tunnel_count);
}

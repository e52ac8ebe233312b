#include "flows.h"

#include <inttypes.h>
#include <stdlib.h>

#include "device.h"
#include "net/net.h"
#include "turns.h"

enum {
    CLIENT,
    SERVER,
};

/* Makes the frame 64 bytes with its check sequence, the least that Ethernet carries. */
struct WIRE_LAYOUT payload {
    uint32_t flow;
    uint16_t sequence; /* the low bits */
};

/* Both ends of a flow begin at a sequence number that is the flow's own number. */
struct ends {
    uint32_t sent[2];
    uint32_t received[2]; /* by each end */
    uint16_t source_port; /* that the forwarder chose, in network byte order */
    bool is_open;
};

struct flows {
    const struct workload *workload;
    const struct run_settings *settings;
    struct turns *turns;
    clockid_t forwarder_clock;
    struct ends *ends;
    uint32_t dialled;
    uint32_t opened;
    uint64_t sent;
    uint64_t verified;
    uint64_t random;
    double now;
    double progress_at;
    struct error *error;
    bool has_failed;
    struct net_path path;
    struct arena arena;
    struct counters counters;
    struct timer_wheel timers;
    struct host host;
    struct net net;
};

/* Flows are dealt to the listeners in turn, and each listener has a next hop of its own. */
static struct flow_key key_of(const struct flows *flows, uint32_t flow, int end)
{
    const struct workload *workload = flows->workload;
    uint32_t hop = flow % workload->hops;
    struct flow_key key = {workload->forwarder.address, workload->first_hop.address,
                           htons((uint16_t)(workload->forwarder.port + hop)),
                           htons((uint16_t)(WORKLOAD_FIRST_CLIENT_PORT + flow / workload->hops))};
    if (end == SERVER) {
        key.remote_port = flows->ends[flow].source_port;
        key.local_port = htons((uint16_t)(workload->first_hop.port + hop));
    }
    return key;
}

static bool send_from(struct flows *flows, uint32_t flow, int end, uint8_t flags, bool has_payload)
{
    struct ends *ends = &flows->ends[flow];
    struct flow_key key = key_of(flows, flow, end);
    struct tcp_header *header = net_begin_segment(&flows->net, &flows->path);
    if (!header)
        return false;
    uint32_t length = has_payload ? sizeof(struct payload) : 0;
    *header = (struct tcp_header){.sequence = htonl(ends->sent[end]),
                                  .acknowledgement = htonl(ends->received[end]),
                                  .data_offset = sizeof *header / 4 << 4,
                                  .flags = flags,
                                  .window = htons(UINT16_MAX)};
    *(struct payload *)(header + 1) = (struct payload){flow, (uint16_t)ends->sent[end]};
    ends->sent[end] += length + !!(flags & TCP_SYN);
    net_send_segment(&flows->net, &flows->path, &key, (uint32_t)sizeof *header + length);
    return true;
}

static void fail(struct flows *flows, uint32_t flow, const char *cause)
{
    if (!flows->has_failed)
        error_set(flows->error, "flow %u: %s", flow, cause);
    flows->has_failed = true;
}

static bool has_key(const struct flows *flows, uint32_t flow, int end, const struct flow_key *key)
{
    struct flow_key wanted = key_of(flows, flow, end);
    return memcmp(key, &wanted, sizeof wanted) == 0;
}

static void take_handshake(struct flows *flows, uint32_t flow, const struct segment *segment)
{
    struct ends *ends = &flows->ends[flow];
    uint8_t flags = segment->header->flags;
    int end = flags == (TCP_SYN | TCP_ACK) ? CLIENT : SERVER;
    if (flags == TCP_SYN)
        ends->source_port = segment->key.remote_port;
    if (!has_key(flows, flow, end, &segment->key)) {
        fail(flows, flow, "a packet of its handshake was misrouted");
    } else if (flags & TCP_SYN) {
        /* A forwarder may repeat a SYN, and is given the same answer. */
        ends->received[end] = flow + 1;
        ends->sent[end] = flow + (end == CLIENT);
        send_from(flows, flow, end, end == SERVER ? TCP_SYN | TCP_ACK : TCP_ACK, false);
    } else if (!ends->is_open) {
        ends->is_open = true;
        flows->opened++;
    }
}

static void take_data(struct flows *flows, const struct segment *segment)
{
    const struct payload *payload = (const void *)(segment->header + 1);
    uint32_t flow = payload->flow;
    uint32_t sequence = ntohl(segment->header->sequence);
    if (flow >= flows->dialled || payload->sequence != (uint16_t)sequence) {
        fail(flows, flow, "a packet was changed");
        return;
    }
    struct ends *ends = &flows->ends[flow];
    int end = has_key(flows, flow, SERVER, &segment->key) ? SERVER : CLIENT;
    if (end == CLIENT && !has_key(flows, flow, CLIENT, &segment->key))
        fail(flows, flow, "a packet was misrouted");
    else if (sequence != ends->received[end])
        fail(flows, flow, "a packet was lost, repeated or reordered");
    ends->received[end] += sizeof *payload;
    flows->verified++;
}

/* The network has checked both checksums. */
static void on_segment(void *owner, struct flow_entry *entry UNUSED, const struct segment *segment)
{
    struct flows *flows = owner;
    const struct tcp_header *header = segment->header;
    uint32_t flow = ntohl(header->sequence) - !(header->flags & TCP_SYN);
    if (segment->length == sizeof *header + sizeof(struct payload) && header->flags & TCP_PSH) {
        take_data(flows, segment);
    } else if (header->flags & TCP_RST || flow >= flows->dialled) {
        flows->has_failed = !error_set(flows->error, "the forwarder refused or reset a flow");
    } else {
        take_handshake(flows, flow, segment);
    }
}

static void on_end_burst(void *owner UNUSED)
{
}

/* False once the run has failed, or nothing has arrived for too long. */
static bool poll_once(struct flows *flows)
{
    uint64_t before = flows->verified + flows->opened;
    net_transmit(&flows->net);
    if (flows->turns)
        turns_run_worker(flows->turns);
    timer_wheel_advance(&flows->timers, device_now_ms());
    for (int bursts = 0; bursts < 64 && net_receive(&flows->net) > 0; bursts++)
        net_transmit(&flows->net);
    flows->now = transport_now();
    if (flows->verified + flows->opened > before)
        flows->progress_at = flows->now;
    if (flows->has_failed)
        return false;
    return flows->now - flows->progress_at < flows->settings->transport.patience ||
           error_set(flows->error, "%u handshakes and %" PRIu64 " packets were lost or damaged",
                     flows->dialled - flows->opened, flows->sent - flows->verified);
}

/* The first goes alone, while both sides learn the other's MAC address. */
static bool open_all(struct flows *flows)
{
    uint32_t count = flows->workload->flows;
    while (flows->opened < count) {
        uint32_t end = flows->opened + (flows->opened ? flows->settings->turn_packets : 1);
        for (uint32_t flow = flows->dialled; flow < MIN(end, count); flow = ++flows->dialled) {
            flows->ends[flow].sent[CLIENT] = flow;
            if (!send_from(flows, flow, CLIENT, TCP_SYN, false))
                break;
        }
        if (!poll_once(flows))
            return false;
    }
    return true;
}

/* At most four turns are under way, which queues can hold. PSH keeps GRO from joining packets. */
static bool load_for(struct flows *flows, double seconds)
{
    uint32_t turn = flows->settings->turn_packets;
    for (double end = flows->now + seconds; flows->now < end;) {
        for (uint32_t i = 0; i < turn && flows->sent - flows->verified < 4ULL * turn; i++) {
            uint32_t pick = workload_random_below(&flows->random, 2 * flows->workload->flows);
            flows->sent += send_from(flows, pick / 2, pick % 2, TCP_ACK | TCP_PSH, true);
        }
        if (!poll_once(flows))
            return false;
    }
    return true;
}

static double busy_seconds(const struct flows *flows)
{
    if (flows->turns)
        return turns_busy_seconds(flows->turns);
    return flows->settings->transport.cpu_of ? transport_seconds(flows->forwarder_clock) : 0;
}

static bool measure(struct flows *flows, struct run_result *result)
{
    flows->now = flows->progress_at = transport_now();
    if (!open_all(flows) || !load_for(flows, flows->settings->warm_up))
        return false;
    struct run_result before = {flows->verified, flows->now, busy_seconds(flows), 0};
    if (!load_for(flows, flows->settings->seconds))
        return false;
    *result = (struct run_result){flows->verified - before.messages, flows->now - before.seconds,
                                  busy_seconds(flows) - before.busy_seconds, flows->sent};
    while (flows->verified < flows->sent)
        if (!poll_once(flows))
            return false;
    return true;
}

static bool set_up(struct flows *flows, bool in_turns)
{
    struct transport_settings transport = flows->settings->transport;
    if (transport.cpu_of && clock_getcpuclockid((pid_t)transport.cpu_of, &flows->forwarder_clock))
        return error_set(flows->error, "--cpu-of: there is no process %u", transport.cpu_of);
    if (in_turns) {
        transport.device = TURNS_GENERATOR_DEVICE;
        if (!(flows->turns = turns_open(flows->workload, flows->error)))
            return false;
    }
    if (!device_open(&flows->host, flows->workload, &transport, flows->error))
        return false;
    flows->ends = arena_reserve(&flows->arena, flows->workload->flows * sizeof *flows->ends);
    timer_wheel_init(&flows->timers, device_now_ms());
    /* Its flow table stays empty, so no ICMP error is ever handed up. */
    net_init(&flows->net, &flows->arena,
             &(struct net_settings){
                 .host = &flows->host,
                 .timers = &flows->timers,
                 .counters = &flows->counters,
                 .handler = {.segment = on_segment, .end_burst = on_end_burst, .owner = flows}});
    if (flows->arena.exhausted)
        return error_set(flows->error, "out of memory");
    return net_find_path(&flows->net, &flows->workload->forwarder.address, 0, &flows->path) ||
           error_set(flows->error, "the forwarder is off the subnet of --local");
}

bool flows_run(const struct workload *workload, const struct run_settings *settings, bool in_turns,
               struct run_result *result, struct error *error)
{
    struct flows *flows = calloc(1, sizeof *flows);
    if (!flows)
        return error_set(error, "out of memory");
    flows->workload = workload;
    flows->settings = settings;
    flows->error = error;
    flows->random = 1;
    flows->arena = arena_on_heap();
    bool is_verified = set_up(flows, in_turns) && measure(flows, result);
    if (flows->net.host)
        net_finish(&flows->net);
    host_close(&flows->host);
    turns_close(flows->turns, !is_verified);
    arena_release(&flows->arena);
    free(flows);
    return is_verified;
}

/*
 * Load for passthrough listeners: opens flows by real handshakes, and then plays both ends of each
 * with packets of the smallest size. Nothing is sent twice, so any loss fails the run.
 */
#include <stdlib.h>

#include "device.h"
#include "net/net.h"

enum {
    CLIENT,
    SERVER,
    MAX_BURSTS = 64, /* in one poll */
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
    struct transport transport;
    struct traffic *traffic;
    const struct workload *workload;
    struct ends *ends;
    uint32_t dialled;
    uint32_t dial_at_once;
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
    traffic_fail(flows->traffic, "flow %u: %s", flow, cause);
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
        flows->traffic->opened++;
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
    else if (sequence != ends->received[end] || sequence == ends->sent[!end])
        fail(flows, flow, "a packet was lost, repeated or reordered");
    ends->received[end] += sizeof *payload;
    traffic_count_verified(flows->traffic, 2 * flow + !end);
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
        traffic_fail(flows->traffic, "the forwarder refused or reset a flow");
    } else {
        take_handshake(flows, flow, segment);
    }
}

static void on_end_burst(void *owner UNUSED)
{
}

static struct flows *flows_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct flows, transport);
}

/* PSH keeps GRO from joining packets. */
static bool write_to(struct transport *transport, uint32_t sender)
{
    struct flows *flows = flows_of(transport);
    if (!send_from(flows, sender / 2, (int)(sender % 2), TCP_ACK | TCP_PSH, true))
        return false;
    traffic_count_sent(flows->traffic, sender);
    return true;
}

static void dial_more(struct flows *flows)
{
    for (uint32_t end = transport_may_dial(flows->traffic, flows->dial_at_once);
         flows->dialled < end; flows->dialled++) {
        flows->ends[flows->dialled].sent[CLIENT] = flows->dialled;
        if (!send_from(flows, flows->dialled, CLIENT, TCP_SYN, false))
            return;
    }
}

static void poll_flows(struct transport *transport, bool may_sleep UNUSED)
{
    struct flows *flows = flows_of(transport);
    timer_wheel_advance(&flows->timers, device_now_ms());
    dial_more(flows);
    net_transmit(&flows->net);
    for (int bursts = 0; bursts < MAX_BURSTS && net_receive(&flows->net) > 0; bursts++)
        net_transmit(&flows->net);
}

static void close_flows(struct transport *transport)
{
    struct flows *flows = flows_of(transport);
    if (flows->net.host)
        net_finish(&flows->net);
    host_close(&flows->host);
    arena_release(&flows->arena);
    free(flows);
}

static bool set_up(struct flows *flows, const struct transport_settings *settings,
                   struct error *error)
{
    if (!device_open(&flows->host, flows->workload, settings, error))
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
        return error_set(error, "out of memory");
    return net_find_path(&flows->net, &flows->workload->forwarder.address, 0, &flows->path) ||
           error_set(error, "the forwarder is off the subnet of --local");
}

struct transport *flows_open(struct traffic *traffic, const struct transport_settings *settings)
{
    struct flows *flows = calloc(1, sizeof *flows);
    if (!flows) {
        traffic_fail(traffic, "out of memory");
        return NULL;
    }
    flows->transport =
        (struct transport){.write = write_to, .poll = poll_flows, .close = close_flows};
    flows->traffic = traffic;
    flows->workload = traffic->workload;
    flows->dial_at_once = settings->turn_packets;
    flows->arena = arena_on_heap();
    struct error error;
    if (set_up(flows, settings, &error))
        return &flows->transport;
    traffic_fail(traffic, "%s", error.text);
    close_flows(&flows->transport);
    return NULL;
}

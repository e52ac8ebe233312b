/* The traffic on a DPDK device, through the same network and TCP code that the daemon uses. */
#include <stdlib.h>

#include "device.h"
#include "net/net.h"
#include "tcp/tcp.h"
#include "transport.h"

enum {
    SPARE_HOP_CONNECTIONS = 64, /* for each hop: a forwarder may dial it from every worker */
    REASSEMBLY_CHUNKS = 2048,
    MAX_BURSTS = 64,                      /* in one poll */
    MAX_DIALLING = NEIGHBOUR_MAX_WAITING, /* more SYNs would be dropped while ARP asks */
};

struct connection {
    struct tcp_conn tcp;
    struct inbox *inbox; /* NULL for a sender */
};

struct stack {
    struct transport transport;
    struct traffic *traffic;
    struct tcp_stack tcp;
    struct connection *connections; /* the senders, then those that hops accepted */
    uint32_t connection_count;
    uint32_t max_connections;
    uint32_t dialled_senders;
    uint32_t connected_senders;
    struct arena arena;
    struct pool send_chunks;
    struct pool reassembly_chunks;
    struct counters counters;
    struct timer_wheel timers;
    struct host host;
    struct net net;
};

static struct stack *stack_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct stack, transport);
}

static struct stack *owner_of(const struct tcp_conn *conn)
{
    return CONTAINER_OF(conn->stack, struct stack, tcp);
}

static struct inbox *inbox_of(struct tcp_conn *conn)
{
    return CONTAINER_OF(conn, struct connection, tcp)->inbox;
}

static uint32_t hop_at(const struct stack *stack, const struct flow_key *key)
{
    return (uint32_t)(flow_local(key).port - stack->traffic->workload->first_hop.port);
}

/* The bytes leave in segments of their own. */
static void push(struct tcp_conn *conn, const void *bytes, uint32_t length)
{
    if (tcp_write(conn, bytes, length))
        tcp_send_now(conn, true);
    else
        traffic_fail(owner_of(conn)->traffic, "the forwarder leaves too much unacknowledged");
}

static void on_established(struct tcp_conn *conn)
{
    struct stack *stack = owner_of(conn);
    struct inbox *inbox = inbox_of(conn);
    if (inbox)
        inbox->hop = hop_at(stack, &conn->flow.key);
    else
        stack->connected_senders++;
    size_t length;
    char *greeting =
        traffic_greeting(stack->traffic, inbox ? inbox->hop : PROTOCOL_SENDER, &length);
    if (greeting)
        push(conn, greeting, (uint32_t)length);
    free(greeting);
}

static uint32_t on_receive(struct tcp_conn *conn, uint8_t *bytes, uint32_t length,
                           bool lasting UNUSED)
{
    if (inbox_of(conn))
        traffic_receive(owner_of(conn)->traffic, inbox_of(conn), bytes, length);
    return length;
}

static void on_progress(struct tcp_conn *conn)
{
    tcp_release(conn, tcp_acknowledged(conn));
}

static void on_peer_finished(struct tcp_conn *conn)
{
    traffic_fail(owner_of(conn)->traffic, "the forwarder closed a connection");
}

static void on_ended(struct tcp_conn *conn, enum tcp_end end)
{
    struct ip_endpoint remote = flow_remote(&conn->flow.key);
    if (end != TCP_END_ABORTED)
        traffic_fail(owner_of(conn)->traffic, "connection with %s: %s",
                     ip_endpoint_format(&remote).text, tcp_end_text(end));
}

static const struct tcp_handler handler = {
    on_established, on_receive, on_progress, on_peer_finished, on_ended,
};

static bool admit(struct tcp_stack *tcp, const struct flow_key *key)
{
    const struct stack *stack = CONTAINER_OF(tcp, struct stack, tcp);
    return hop_at(stack, key) < stack->traffic->workload->hops;
}

static struct tcp_conn *allocate(struct tcp_stack *tcp)
{
    struct stack *stack = CONTAINER_OF(tcp, struct stack, tcp);
    if (stack->connection_count == stack->max_connections)
        return NULL;
    struct connection *connection = &stack->connections[stack->connection_count];
    if (!(connection->inbox = calloc(1, sizeof *connection->inbox)))
        return NULL;
    stack->connection_count++;
    return &connection->tcp;
}

static const struct tcp_listener listener = {admit, allocate, &handler};

static void on_segment(void *tcp, struct flow_entry *flow, const struct segment *segment)
{
    tcp_input(tcp, flow, segment);
}

static void on_segment_error(void *tcp UNUSED, struct flow_entry *flow,
                             const struct segment_error *error)
{
    tcp_input_error(flow, error);
}

static void on_end_burst(void *tcp UNUSED)
{
}

static bool is_connected(struct transport *transport)
{
    const struct stack *stack = stack_of(transport);
    return stack->connected_senders == stack->traffic->workload->connections;
}

static bool has_room(struct transport *transport, uint32_t connection)
{
    const struct tcp_conn *conn = &stack_of(transport)->connections[connection].tcp;
    return conn->snd_nxt == conn->queue_end && tcp_has_room(conn);
}

static void write_to(struct transport *transport, uint32_t connection, const uint8_t *bytes)
{
    struct stack *stack = stack_of(transport);
    push(&stack->connections[connection].tcp, bytes, stack->traffic->write_length);
}

static void dial_more(struct stack *stack)
{
    const struct workload *workload = stack->traffic->workload;
    uint32_t end = MIN(workload->connections, stack->connected_senders + MAX_DIALLING);
    while (stack->dialled_senders < end)
        if (!tcp_connect(&stack->tcp, &stack->connections[stack->dialled_senders++].tcp, &handler,
                         &workload->forwarder))
            traffic_fail(stack->traffic, "%s is off the subnet, or no source port is left",
                         ip_endpoint_format(&workload->forwarder).text);
}

/* Acknowledges after each burst, as a receiver with GRO would, and not once for the whole turn. */
static void poll_stack(struct transport *transport, bool may_sleep UNUSED)
{
    struct stack *stack = stack_of(transport);
    timer_wheel_advance(&stack->timers, device_now_ms());
    dial_more(stack);
    net_transmit(&stack->net);
    for (unsigned received = 1, bursts = 0; received > 0 && bursts < MAX_BURSTS; bursts++) {
        received = net_receive(&stack->net);
        tcp_flush(&stack->tcp);
        net_transmit(&stack->net);
    }
}

static void close_stack(struct transport *transport)
{
    struct stack *stack = stack_of(transport);
    if (stack->tcp.with.net) {
        for (uint32_t i = 0; i < stack->connection_count; i++)
            if (stack->connections[i].tcp.state != TCP_STATE_CLOSED)
                tcp_abort(&stack->connections[i].tcp);
        tcp_flush(&stack->tcp);
        net_transmit(&stack->net);
        net_finish(&stack->net);
    }
    for (uint32_t i = 0; i < stack->connection_count; i++)
        free(stack->connections[i].inbox);
    host_close(&stack->host);
    arena_release(&stack->arena);
    free(stack);
}

/* Enough for the window twice over, as acknowledgements may lag, and each sender's part chunks. */
static uint32_t send_chunks_for(const struct stack *stack, uint32_t window_kb)
{
    return 2 * (byte_queue_chunks_for(window_kb * 1024) +
                byte_queue_chunks_for(stack->traffic->write_length) + stack->max_connections);
}

static bool start_tcp(struct stack *stack, uint32_t window_kb)
{
    const struct workload *workload = stack->traffic->workload;
    struct arena *arena = &stack->arena;
    stack->max_connections = workload->connections + workload->hops * SPARE_HOP_CONNECTIONS;
    stack->connections = arena_reserve(arena, stack->max_connections * sizeof(struct connection));
    pool_init(&stack->send_chunks, arena, sizeof(struct chunk), send_chunks_for(stack, window_kb));
    pool_init(&stack->reassembly_chunks, arena, sizeof(struct chunk), REASSEMBLY_CHUNKS);
    timer_wheel_init(&stack->timers, device_now_ms());

    struct net_settings net = {
        .host = &stack->host,
        .max_flows = stack->max_connections,
        .timers = &stack->timers,
        .counters = &stack->counters,
        .handler = {on_segment, on_segment_error, on_end_burst, &stack->tcp},
    };
    arc4random_buf(&net.secret, sizeof net.secret);
    net_init(&stack->net, arena, &net);
    if (arena->exhausted)
        return traffic_fail(stack->traffic, "out of memory");
    stack->connection_count = workload->connections;

    struct tcp_settings tcp = {
        .net = &stack->net,
        .flows = &stack->net.flows,
        .timers = &stack->timers,
        .counters = &stack->counters,
        .send_chunks = &stack->send_chunks,
        .reassembly_chunks = &stack->reassembly_chunks,
        .listener = &listener,
        .max_half_open = stack->max_connections,
    };
    arc4random_buf(&tcp.secret, sizeof tcp.secret);
    tcp_stack_init(&stack->tcp, &tcp);
    net_set_listeners(&stack->net, NULL, 0);
    return true;
}

struct transport *stack_open(struct traffic *traffic, const struct transport_settings *settings)
{
    struct stack *stack = calloc(1, sizeof *stack);
    if (!stack) {
        traffic_fail(traffic, "out of memory");
        return NULL;
    }
    stack->transport =
        (struct transport){is_connected, has_room, write_to, poll_stack, NULL, close_stack};
    stack->traffic = traffic;
    stack->arena = arena_on_heap();
    struct error error;
    if (!device_open(&stack->host, traffic->workload, settings, &error))
        traffic_fail(traffic, "%s", error.text);
    else if (start_tcp(stack, settings->window_kb))
        return &stack->transport;
    close_stack(&stack->transport);
    return NULL;
}

/* The traffic on a DPDK device, through the same network, TCP and TLS as the daemon's. */
#include <stdlib.h>

#include "device.h"
#include "net/net.h"
#include "stream/stream.h"
#include "transport.h"

enum {
    SPARE_HOP_CONNECTIONS = 64, /* for each hop: a forwarder may dial it from every worker */
    REASSEMBLY_CHUNKS = 2048,
    MAX_BURSTS = 64, /* in one poll */
    MAX_DIALLING = 256,
    FIRST_SOURCE_PORT = 16384,
    MAX_SOURCES = howmany(WORKLOAD_MAX_CONNECTIONS, WORKLOAD_CONNECTIONS_PER_ADDRESS),
};

struct connection {
    struct tcp_conn tcp;
    struct inbox *inbox; /* NULL for a sender */
    bool is_answered;
};

struct stack {
    struct transport transport;
    struct traffic *traffic;
    struct tcp_stack tcp;
    struct connection *connections; /* the senders, then those that hops accepted */
    uint32_t connection_count;
    uint32_t max_connections;
    uint32_t dialled_senders;
    struct net_path path; /* to the forwarder */
    struct ip_text forwarder;
    struct ip_address sources[MAX_SOURCES];
    struct tls_layer tls;
    struct handshake_job *jobs[STREAM_MAX_JOBS];
    uint32_t job_count;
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

/* The bytes leave in records and segments of their own. */
static void push(struct tcp_conn *conn, const void *bytes, uint32_t length)
{
    if (!stream_write(conn, bytes, length))
        traffic_fail(owner_of(conn)->traffic, "the forwarder leaves too much unacknowledged");
    if (conn->session)
        tls_layer_flush(&owner_of(conn)->tls);
    tcp_send_now(conn, true);
}

static const struct stream_handler handler;

static void on_established(struct tcp_conn *conn)
{
    struct stack *stack = owner_of(conn);
    struct inbox *inbox = inbox_of(conn);
    if (stream_secure(&stack->tls, conn, &handler, inbox ? NULL : stack->forwarder.text))
        return;
    if (inbox)
        inbox->hop = hop_at(stack, &conn->flow.key);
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
    struct connection *connection = CONTAINER_OF(conn, struct connection, tcp);
    struct traffic *traffic = owner_of(conn)->traffic;
    if (connection->inbox)
        traffic_receive(traffic, connection->inbox, bytes, length);
    else
        traffic->opened += !connection->is_answered;
    connection->is_answered = true;
    return length;
}

static void on_progress(struct tcp_conn *conn)
{
    stream_release(conn, stream_acknowledged(conn));
}

static void on_peer_finished(struct tcp_conn *conn)
{
    traffic_fail(owner_of(conn)->traffic, "the forwarder closed a connection");
}

static void on_failed(struct tcp_conn *conn, const char *cause)
{
    struct ip_endpoint remote = flow_remote(&conn->flow.key);
    traffic_fail(owner_of(conn)->traffic, "connection with %s: %s",
                 ip_endpoint_format(&remote).text, cause);
}

static void on_ended(struct tcp_conn *conn, enum tcp_end end)
{
    if (end != TCP_END_ABORTED)
        on_failed(conn, tcp_end_text(end));
}

static const struct stream_handler handler = {
    .tcp = {on_established, on_receive, on_progress, on_peer_finished, on_ended},
    .failed = on_failed,
};

static void queue_handshake(void *owner, struct handshake_job *job)
{
    struct stack *stack = owner;
    stack->jobs[stack->job_count++] = job;
}

static void run_handshakes(struct stack *stack)
{
    while (stack->job_count > 0) {
        struct handshake_job *job = stack->jobs[--stack->job_count];
        handshake_run(job);
        tls_layer_take_job(&stack->tls, job);
    }
}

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

static const struct tcp_listener listener = {admit, allocate, &handler.tcp};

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

static bool write_to(struct transport *transport, uint32_t sender)
{
    struct stack *stack = stack_of(transport);
    struct tcp_conn *conn = &stack->connections[sender].tcp;
    if (conn->snd_nxt != conn->queue_end || !tcp_has_room(conn))
        return false;
    push(conn, traffic_next_write(stack->traffic, sender), stack->traffic->write_length);
    return true;
}

static void dial_more(struct stack *stack)
{
    const struct ip_endpoint *forwarder = &stack->traffic->workload->forwarder;
    while (stack->dialled_senders < transport_may_dial(stack->traffic, MAX_DIALLING)) {
        uint32_t sender = stack->dialled_senders++;
        uint32_t port = FIRST_SOURCE_PORT + sender % WORKLOAD_CONNECTIONS_PER_ADDRESS;
        struct flow_key key = {forwarder->address,
                               stack->sources[sender / WORKLOAD_CONNECTIONS_PER_ADDRESS],
                               htons(forwarder->port), htons((uint16_t)port)};
        tcp_connect_as(&stack->tcp, &stack->connections[sender].tcp, &handler.tcp, &key,
                       &stack->path);
    }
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
        run_handshakes(stack);
        tls_layer_flush(&stack->tls);
        tcp_flush(&stack->tcp);
        net_transmit(&stack->net);
    }
}

static void close_stack(struct transport *transport)
{
    struct stack *stack = stack_of(transport);
    if (stack->tcp.with.net) {
        for (uint32_t i = 0; i < stack->connection_count; i++) {
            if (stack->connections[i].tcp.state != TCP_STATE_CLOSED)
                tcp_abort(&stack->connections[i].tcp);
            tcp_flush(&stack->tcp);
            net_transmit(&stack->net);
        }
        run_handshakes(stack);
        net_finish(&stack->net);
    }
    for (uint32_t i = 0; i < stack->connection_count; i++)
        free(stack->connections[i].inbox);
    host_close(&stack->host);
    arena_release(&stack->arena);
    free(stack);
}

/*
 * Enough for the window twice over, as acknowledgements may lag, and each sender's part chunks.
 * TLS keeps both the plain text and the records.
 */
static uint32_t send_chunks_for(const struct stack *stack, uint32_t window_kb)
{
    return 4 * (byte_queue_chunks_for(window_kb * 1024) +
                byte_queue_chunks_for(stack->traffic->write_length) + stack->max_connections);
}

static bool start_tcp(struct stack *stack, const struct transport_settings *settings)
{
    const struct workload *workload = stack->traffic->workload;
    struct arena *arena = &stack->arena;
    stack->max_connections = workload->connections + workload->hops * SPARE_HOP_CONNECTIONS;
    stack->connections = arena_reserve(arena, stack->max_connections * sizeof(struct connection));
    pool_init(&stack->send_chunks, arena, sizeof(struct chunk),
              send_chunks_for(stack, settings->window_kb));
    pool_init(&stack->reassembly_chunks, arena, sizeof(struct chunk), REASSEMBLY_CHUNKS);
    timer_wheel_init(&stack->timers, device_now_ms());
    tls_layer_init(&stack->tls, arena, settings->tls, stack->max_connections, &stack->timers,
                   queue_handshake, stack);
    stack->tls.max_heap_bytes = INT64_MAX; /* `max_connections` bounds it */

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

    for (uint32_t i = 0; i < workload_source_count(workload); i++)
        stack->sources[i] = workload_source(workload, i);
    net_set_listeners(&stack->net, stack->sources, workload_source_count(workload));
    stack->forwarder = ip_format(&workload->forwarder.address);
    return net_find_path(&stack->net, &workload->forwarder.address, 0, &stack->path) ||
           traffic_fail(stack->traffic, "the forwarder is off the subnet of --local");
}

struct transport *stack_open(struct traffic *traffic, const struct transport_settings *settings)
{
    struct stack *stack = calloc(1, sizeof *stack);
    if (!stack) {
        traffic_fail(traffic, "out of memory");
        return NULL;
    }
    stack->transport =
        (struct transport){.write = write_to, .poll = poll_stack, .close = close_stack};
    stack->traffic = traffic;
    stack->arena = arena_on_heap();
    struct error error;
    if (!device_open(&stack->host, traffic->workload, settings, &error))
        traffic_fail(traffic, "%s", error.text);
    else if (start_tcp(stack, settings))
        return &stack->transport;
    close_stack(&stack->transport);
    return NULL;
}

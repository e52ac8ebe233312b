#include "tcp_rig.h"

#include <stdlib.h>

#include "unit.h"

bool net_find_path(struct net *net UNUSED, const struct ip_address *remote UNUSED,
                   uint16_t preferred_port UNUSED, struct net_path *path)
{
    *path = (struct net_path){.max_segment = RIG_MTU - 20};
    return true;
}

bool net_choose_source(struct net *net, const struct net_path *path UNUSED,
                       const struct flow_table *flows UNUSED, struct flow_key *key)
{
    key->local = net->address;
    key->local_port = htons(4022);
    return true;
}

void net_doubt_path(struct net *net, const struct net_path *path UNUSED)
{
    net->doubts++;
}

struct tcp_header *net_begin_segment(struct net *net, const struct net_path *path UNUSED)
{
    assert_true(net->sent - net->taken < RIG_WIRE);
    return net->is_backed_up ? NULL : (struct tcp_header *)net->wire[net->sent % RIG_WIRE].bytes;
}

void net_send_segment(struct net *net, struct net_path *path, const struct flow_key *key,
                      uint32_t length)
{
    struct wire_segment *segment = &net->wire[net->sent++ % RIG_WIRE];
    assert_in_range(length, sizeof(struct tcp_header), path->max_segment);
    segment->key = (struct flow_key){key->local, key->remote, key->local_port, key->remote_port};
    segment->length = (uint16_t)length;
}

uint32_t net_send_queued(struct net *net, struct net_path *path, const struct flow_key *key,
                         struct queued_segments segments)
{
    uint8_t *bytes = net->wire[net->sent % RIG_WIRE].bytes;
    uint32_t header_length = tcp_header_length((const struct tcp_header *)bytes);
    byte_queue_read(segments.queue, segments.offset, bytes + header_length, segments.length);
    net_send_segment(net, path, key, header_length + segments.length);
    return 1;
}

static struct rig *rig_of(struct tcp_stack *stack)
{
    return CONTAINER_OF(stack, struct rig, stack);
}

static void established(struct tcp_conn *conn)
{
    rig_of(conn->stack)->is_established = true;
}

static uint32_t receive(struct tcp_conn *conn, uint8_t *bytes, uint32_t length, bool lasting UNUSED)
{
    struct rig *rig = rig_of(conn->stack);
    length = MIN(length, rig->appetite);
    assert_true(rig->received + length <= RIG_STREAM);
    memcpy(rig->stream + rig->received, bytes, length);
    rig->received += length;
    return length;
}

static void progress(struct tcp_conn *conn)
{
    tcp_release(conn, tcp_acknowledged(conn));
}

static void peer_finished(struct tcp_conn *conn)
{
    rig_of(conn->stack)->peer_finished = true;
}

static void ended(struct tcp_conn *conn, enum tcp_end end)
{
    struct rig *rig = rig_of(conn->stack);
    byte_queue_clear(&conn->send_queue, &rig->chunks);
    rig->is_allocated = false;
    rig->has_ended = true;
    rig->end = end;
}

const struct tcp_handler rig_handler = {established, receive, progress, peer_finished, ended};

static bool admit(struct tcp_stack *stack, const struct flow_key *key UNUSED)
{
    return !rig_of(stack)->refuses_peers;
}

static struct tcp_conn *allocate(struct tcp_stack *stack)
{
    struct rig *rig = rig_of(stack);
    if (rig->is_allocated)
        return NULL;
    rig->is_allocated = true;
    return &rig->conn;
}

struct rig *rig_create(const char *address, uint64_t now, uint32_t max_half_open)
{
    static const struct tcp_listener listener = {admit, allocate, &rig_handler};
    struct rig *rig = calloc(1, sizeof *rig);
    if (!rig || !ip_parse(address, &rig->net.address))
        abort();
    rig->arena = arena_on_heap();
    rig->appetite = UINT32_MAX;
    flow_table_init(&rig->flows, &rig->arena, 4, &(struct flow_secret){{0}});
    timer_wheel_init(&rig->timers, now);
    pool_init(&rig->chunks, &rig->arena, CHUNK_SIZE, 512);
    tcp_stack_init(&rig->stack, &(struct tcp_settings){.net = &rig->net,
                                                       .flows = &rig->flows,
                                                       .timers = &rig->timers,
                                                       .counters = &rig->counters,
                                                       .send_chunks = &rig->chunks,
                                                       .reassembly_chunks = &rig->chunks,
                                                       .listener = &listener,
                                                       .max_half_open = max_half_open});
    return rig;
}

void rig_free(struct rig *rig)
{
    tcp_abort(&rig->conn);
    tcp_flush(&rig->stack);
    assert_int_equal(pool_in_use(&rig->chunks), 0);
    assert_int_equal(rig->stack.half_open, 0);
    arena_release(&rig->arena);
    free(rig);
}

struct wire_segment *rig_take(struct rig *rig)
{
    struct net *net = &rig->net;
    return net->taken == net->sent ? NULL : &net->wire[net->taken++ % RIG_WIRE];
}

void rig_deliver(struct rig *rig, struct wire_segment *segment)
{
    tcp_input(&rig->stack, flow_find(&rig->flows, &segment->key),
              &(struct segment){.key = segment->key,
                                .length = segment->length,
                                .header = (struct tcp_header *)segment->bytes});
}

void rig_wait(struct rig *rig, uint32_t ms)
{
    while (ms-- > 0) {
        timer_wheel_advance(&rig->timers, rig->timers.now + 1);
        tcp_flush(&rig->stack);
    }
}

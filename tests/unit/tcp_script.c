#include "tcp_script.h"

struct rig *rig;
uint32_t base;
bool is_mid_round;
uint8_t payload[64 * MSS];

void send_with_options(struct tcp_fields in, const uint8_t *raw, uint32_t raw_length)
{
    struct wire_segment segment = {
        .key = {.local = rig->net.address, .remote_port = htons(999), .local_port = htons(4022)}};
    assert_true(ip_parse("192.0.2.2", &segment.key.remote));
    for (unsigned i = 0; i < in.options.sack_count; i++) {
        in.options.sacks[i].start += base;
        in.options.sacks[i].end += base;
    }
    uint32_t length = 20 + tcp_options_write(segment.bytes + 20, &in.options);
    if (raw)
        memcpy(segment.bytes + length, raw, raw_length);
    length += raw_length;
    *(struct tcp_header *)segment.bytes = (struct tcp_header){
        .sequence = htonl(in.seq + PEER_ISS + 1),
        .acknowledgement = htonl(in.ack + base),
        .data_offset = (uint8_t)(length / 4 << 4),
        .flags = in.flags,
        .window = htons(in.window),
    };
    if (in.length > 0)
        memcpy(segment.bytes + length, payload + in.seq % sizeof payload, in.length);
    segment.length = (uint16_t)(length + in.length);
    rig_deliver(rig, &segment);
    if (!is_mid_round)
        tcp_flush(&rig->stack);
}

struct tcp_fields take_sent(void)
{
    const struct wire_segment *segment = rig_take(rig);
    if (!segment) {
        fail_msg("%s", "nothing was sent");
        return (struct tcp_fields){0};
    }
    const struct tcp_header *header = (const void *)segment->bytes;
    if (header->flags & TCP_SYN)
        base = ntohl(header->sequence) + 1;
    struct tcp_fields out = {.seq = ntohl(header->sequence) - base,
                             .ack = ntohl(header->acknowledgement) - PEER_ISS - 1,
                             .length = segment->length - tcp_header_length(header),
                             .window = ntohs(header->window),
                             .flags = header->flags & (uint8_t)~TCP_PSH};
    tcp_options_parse(header, &out.options);
    return out;
}

struct tcp_fields expect(uint8_t flags, uint32_t seq, uint32_t length)
{
    struct tcp_fields out = take_sent();
    assert_int_equal(out.flags, flags);
    assert_int_equal(out.seq, seq);
    assert_int_equal(out.length, length);
    return out;
}

void expect_ack(uint32_t ack)
{
    struct tcp_fields out = take_sent();
    assert_int_equal(out.flags, TCP_ACK);
    assert_int_equal(out.ack, ack);
}

void expect_silence(void)
{
    assert_null(rig_take(rig));
}

void expect_end(enum tcp_end end)
{
    assert_true(rig->has_ended);
    assert_int_equal(rig->end, end);
}

unsigned skip_sent(void)
{
    unsigned count = 0;
    while (rig_take(rig))
        count++;
    return count;
}

void accept_with(struct tcp_options options)
{
    PEER(.flags = TCP_SYN, .seq = -1U, .options = options);
    expect(TCP_SYN | TCP_ACK, -1U, 0);
    PEER_ACK(.options = {.has_timestamps = options.has_timestamps, .ts_value = options.ts_value});
    assert_true(rig->is_established);
}

void accept_with_sack(void)
{
    accept_with((struct tcp_options){.mss = MSS, .permits_sack = true});
}

void write_segments(uint32_t count)
{
    assert_true(tcp_write(&rig->conn, payload, count * MSS));
    tcp_flush(&rig->stack);
}

void dial(void)
{
    struct ip_endpoint peer = {.port = 999};
    assert_true(ip_parse("192.0.2.2", &peer.address));
    assert_true(tcp_connect(&rig->stack, &rig->conn, &rig_handler, &peer));
    tcp_flush(&rig->stack);
    expect(TCP_SYN, -1U, 0);
}

int set_up(void **state UNUSED)
{
    for (size_t i = 0; i < sizeof payload; i++)
        payload[i] = (uint8_t)(i % 251);
    is_mid_round = false;
    rig = rig_create("192.0.2.1", 1000, 1);
    return 0;
}

int tear_down(void **state UNUSED)
{
    rig_free(rig);
    return 0;
}

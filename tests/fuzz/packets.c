/*
 * Packets through a fresh worker: Ethernet, VLANs, ARP, neighbour discovery, IP, ICMP, TCP, the
 * relay and passthrough. The input is a list of steps. A step can send any bytes, or a segment
 * whose numbers are relative to its conversation, since a fuzzer would never guess those. What
 * leaves must be well formed, and in the end every message must be accounted for and every packet
 * back in its pool.
 */
#include <netinet/ip_icmp.h>

#include "wire.h"

/* A step's first byte. The bits above these pick a conversation. */
enum step {
    STEP_SEGMENT,
    STEP_FRAME, /* then a length, and the bytes of a whole frame */
    STEP_ICMP_ERROR,
    STEP_WAIT,
    STEP_KIND = 3,
    STEP_JOINS_NEXT = 4, /* in one burst */
    STEP_VARIANT = 8,
    STEP_CONVERSATION_SHIFT = 4,
};

enum {
    CONVERSATIONS = 16,
    MAX_QUOTED = 128,
    MAX_STEPS = 200,
};

/* The key is as Shunt sees it. */
struct conversation {
    struct flow_key key;
    uint32_t next_to_send;
    uint32_t next_to_receive;
    uint8_t last_received[MAX_QUOTED];
};

static struct world {
    struct worker *worker;
    void (*own_end_burst)(void *owner);
    struct conversation conversations[CONVERSATIONS];
    size_t conversation_count;
    bool ignores_neighbours;
    bool has_sent_any_bytes; /* passthrough leaves a bad checksum bad */
} world;

static const struct host *host;

int LLVMFuzzerInitialize(int *argc UNUSED, char ***argv UNUSED)
{
    station_open();
    host = forwarder_worker(station.forwarder, 0)->net.host;
    wire_open(&host->ports[0]);
    return 0;
}

static uint8_t *put(uint8_t *out, struct input piece)
{
    return mempcpy(out, piece.bytes, piece.size);
}

static uint32_t sequence_length(const struct tcp_header *tcp, uint32_t length)
{
    return length - tcp_header_length(tcp) + !!(tcp->flags & TCP_SYN) + !!(tcp->flags & TCP_FIN);
}

/* SACK blocks count from what was received, like the acknowledgement. */
static void shift_sack_blocks(uint8_t *option, const uint8_t *end, uint32_t base)
{
    for (uint8_t *edge = option + 4; edge + 4 <= end; edge += 4) {
        int32_t offset;
        memcpy(&offset, edge, sizeof offset);
        memcpy(edge, &(uint32_t){htonl(base + (uint32_t)(int16_t)offset)}, sizeof offset);
    }
}

/* Flags, two offsets, the window, words of options, the options, a length and the payload. */
static void send_segment(struct conversation *talk, struct input *input, bool has_sack_blocks)
{
    uint8_t payload[WIRE_MAX_PAYLOAD] = {0};
    struct tcp_header *tcp = (struct tcp_header *)payload;
    *tcp = (struct tcp_header){.source_port = talk->key.remote_port,
                               .destination_port = talk->key.local_port};
    tcp->flags = (uint8_t)input_number(input, 1);
    int16_t offset = (int16_t)input_number(input, 2);
    tcp->sequence = htonl(talk->next_to_send + (uint32_t)offset);
    tcp->acknowledgement = htonl(talk->next_to_receive + (uint32_t)(int16_t)input_number(input, 2));
    tcp->window = htons((uint16_t)input_number(input, 2));
    size_t options_length = (size_t)(input_number(input, 1) % 11) * 4;
    tcp->data_offset = (uint8_t)((sizeof *tcp + options_length) << 2);

    uint8_t *options = (uint8_t *)(tcp + 1);
    put(options, input_take(input, options_length));
    if (has_sack_blocks)
        shift_sack_blocks(options, options + options_length, talk->next_to_receive);
    size_t room = sizeof payload - tcp_header_length(tcp);
    uint8_t *end = put(options + options_length, input_take(input, input_number(input, 2) % room));
    uint32_t length = (uint32_t)(end - payload);
    if (offset == 0)
        talk->next_to_send += sequence_length(tcp, length);
    wire_send(&(struct wire_packet){talk->key, IPPROTO_TCP, NULL, payload, length});
}

/* Eight bytes of header, how much of the last packet to quote, and a place and bits to flip. */
static void send_icmp_error(const struct conversation *talk, struct input *input)
{
    uint8_t payload[ICMP_MINLEN + MAX_QUOTED] = {0};
    put(payload, input_take(input, ICMP_MINLEN));
    memcpy(payload + ICMP_MINLEN, talk->last_received, MAX_QUOTED);
    uint32_t length = ICMP_MINLEN + input_number(input, 1) % MAX_QUOTED;
    uint32_t place = ICMP_MINLEN + input_number(input, 1) % MAX_QUOTED;
    payload[place] ^= (uint8_t)input_number(input, 1);
    uint8_t protocol = ip_is_v4(&talk->key.local) ? IPPROTO_ICMP : IPPROTO_ICMPV6;
    wire_send(&(struct wire_packet){talk->key, protocol, NULL, payload, length});
}

static struct conversation *enter_conversation(const struct flow_key *key)
{
    for (size_t i = 0; i < MIN(world.conversation_count, CONVERSATIONS); i++)
        if (flow_key_equal(&world.conversations[i].key, key))
            return &world.conversations[i];
    struct conversation *talk = &world.conversations[world.conversation_count++ % CONVERSATIONS];
    *talk = (struct conversation){.key = *key, .next_to_send = UINT32_MAX - 50};
    return talk;
}

static void take_packet(const struct wire_packet *packet)
{
    bool is_tcp = packet->protocol == IPPROTO_TCP;
    REQUIRE(wire_has_good_checksum(packet) || (is_tcp && world.has_sent_any_bytes));
    if (!is_tcp)
        return;
    const struct tcp_header *tcp = (const struct tcp_header *)packet->payload;
    REQUIRE(packet->length >= sizeof *tcp && tcp_header_length(tcp) <= packet->length);
    struct conversation *talk = enter_conversation(&(struct flow_key){
        packet->key.remote, packet->key.local, tcp->destination_port, tcp->source_port});
    talk->next_to_receive = ntohl(tcp->sequence) + sequence_length(tcp, packet->length);
    size_t size = (size_t)(packet->payload - packet->header) + packet->length;
    memcpy(talk->last_received, packet->header, MIN(size, MAX_QUOTED));
}

static void answer_for(uint16_t port, const struct ip_address *address)
{
    if (!world.ignores_neighbours)
        neighbour_learn(&world.worker->net, port, address, &(struct rte_ether_addr){{2}}, false);
}

static void receive_all(void)
{
    wire_receive_all(take_packet, answer_for);
}

static void end_burst(void *owner)
{
    world.own_end_burst(owner);
    wire_end_burst();
}

static void settle(void)
{
    while (worker_poll(world.worker))
        receive_all();
    receive_all();
}

static void take_step(struct input *input)
{
    uint32_t step = input_number(input, 1);
    struct conversation *talk =
        &world.conversations[(step >> STEP_CONVERSATION_SHIFT) % world.conversation_count];
    if ((step & STEP_KIND) == STEP_SEGMENT) {
        send_segment(talk, input, step & STEP_VARIANT);
    } else if ((step & STEP_KIND) == STEP_FRAME) {
        world.has_sent_any_bytes = true;
        size_t size = input_number(input, 2) % (WIRE_MAX_FRAME + 1);
        wire_send_frame(input_take(input, size), step & STEP_VARIANT);
    } else if ((step & STEP_KIND) == STEP_ICMP_ERROR) {
        send_icmp_error(talk, input);
    } else {
        station.now_ms += 1U << (step >> STEP_CONVERSATION_SHIFT);
        world.ignores_neighbours = step & STEP_VARIANT;
    }
    if (!(step & STEP_JOINS_NEXT))
        settle();
}

static void begin_conversations(void)
{
    static const char *const pairs[][2] = {
        {"10.1.0.20", "10.1.0.1"}, {"10.1.0.20", "10.1.0.2"}, {"10.1.0.21", "10.1.0.1"},
        {"10.1.0.20", "10.1.0.1"}, {"fd00::20", "fd00::2"},   {"10.1.0.21", "10.1.0.1"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        struct flow_key key = {.remote_port = htons((uint16_t)(50000 + i)),
                               .local_port = htons(ROUTE_DEFAULT_PORT)};
        REQUIRE(ip_parse(pairs[i][0], &key.remote) && ip_parse(pairs[i][1], &key.local));
        enter_conversation(&key);
    }
}

static void check_accounts(struct worker *worker)
{
    const uint64_t *counts = worker->counters.of;
    uint64_t accounted = 0;
    relay_measure(&worker->relay);
    for (int i = 0; i < COUNTER_COUNT; i++)
        if (strncmp(counter_descriptions[i].name, "messages.", strlen("messages.")) == 0)
            accounted += i == COUNT_MESSAGES_RECEIVED ? 0 : counts[i];
    REQUIRE(accounted == counts[COUNT_MESSAGES_RECEIVED]);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct arena arena = arena_on_heap();
    station.now_ms = 1000000;
    fuzz_restart_random();
    world = (struct world){
        .worker = worker_create(&arena, host, 0, forwarder_routing(station.forwarder))};
    world.own_end_burst = world.worker->net.handler.end_burst;
    world.worker->net.handler.end_burst = end_burst;
    begin_conversations();
    struct input input = {bytes, size};
    for (int steps = 0; input.size > 0 && steps < MAX_STEPS; steps++)
        take_step(&input);
    settle();
    check_accounts(world.worker);

    relay_abort(&world.worker->relay);
    passthrough_abort(&world.worker->passthrough);
    net_transmit(&world.worker->net);
    receive_all();
    net_finish(&world.worker->net);
    arena_release(&arena);
    REQUIRE(wire_is_whole());
    return 0;
}

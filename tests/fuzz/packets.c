/*
 * Packets through a fresh worker: Ethernet, ARP, IP, ICMP, TCP, the relay and passthrough. The
 * input is a list of steps. A step can send any bytes, or a segment whose numbers are relative to
 * its conversation, since a fuzzer would never guess those. What leaves must be well formed, and in
 * the end every message must be accounted for and every packet back in its pool.
 */
#include <netinet/ip_icmp.h>
#include <rte_arp.h>
#include <sanitizer/asan_interface.h>

#include "net/checksum.h"
#include "net/packet.h"
#include "station.h"

/* A step's first byte. The bits above these pick a conversation. */
enum step {
    STEP_SEGMENT,
    STEP_FRAME,
    STEP_ICMP_ERROR,
    STEP_WAIT,
    STEP_KIND = 3,
    STEP_JOINS_NEXT = 4, /* in one burst */
    STEP_VARIANT = 8,
    STEP_CONVERSATION_SHIFT = 4,
};

enum {
    CONVERSATIONS = 16,
    MAX_FRAME = 1514,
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
    struct conversation conversations[CONVERSATIONS];
    size_t conversation_count;
    bool ignores_arp;
    bool has_sent_any_bytes; /* passthrough leaves a bad checksum bad */
} world;

static const struct host *host;
static struct rte_mempool *inputs; /* apart from the port's, so that their slack can be poisoned */

int LLVMFuzzerInitialize(int *argc UNUSED, char ***argv UNUSED)
{
    station_open();
    host = forwarder_worker(station.forwarder, 0)->net.host;
    inputs = rte_pktmbuf_pool_create("inputs", 1023, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, 0);
    return 0;
}

static void send_frame(struct ipv4_packet *frame, size_t length)
{
    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(inputs);
    char *bytes = rte_pktmbuf_append(mbuf, (uint16_t)length);
    frame->ethernet.dst_addr = host->ports[0].mac;
    /* The fast path loads the IP header's place before it looks at the length. */
    size_t readable = MAX(length, sizeof *frame);
    ASAN_POISON_MEMORY_REGION(bytes, RTE_MBUF_DEFAULT_DATAROOM);
    ASAN_UNPOISON_MEMORY_REGION(bytes, readable);
    memcpy(bytes, frame, readable);
    REQUIRE(rte_ring_enqueue(station.incoming, mbuf) == 0);
}

static void send_ip(struct ipv4_packet *frame, const struct flow_key *key, uint8_t protocol,
                    size_t length)
{
    frame->ethernet = (struct rte_ether_hdr){.ether_type = htons(RTE_ETHER_TYPE_IPV4)};
    frame->ip = (struct rte_ipv4_hdr){.version_ihl = RTE_IPV4_VHL_DEF,
                                      .total_length = htons((uint16_t)(sizeof frame->ip + length)),
                                      .time_to_live = 64,
                                      .next_proto_id = protocol,
                                      .src_addr = ip_to_v4(&key->remote),
                                      .dst_addr = ip_to_v4(&key->local)};
    frame->ip.hdr_checksum = checksum_finish(checksum_sum(&frame->ip, sizeof frame->ip));
    send_frame(frame, sizeof *frame + length);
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
static void send_segment(struct ipv4_packet *frame, struct conversation *talk, struct input *input,
                         bool has_sack_blocks)
{
    struct tcp_header *tcp = (struct tcp_header *)frame->payload;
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
    size_t room = MAX_FRAME - sizeof *frame - tcp_header_length(tcp);
    uint8_t *end = put(options + options_length, input_take(input, input_number(input, 2) % room));
    uint32_t length = (uint32_t)(end - frame->payload);
    tcp->checksum =
        checksum_finish(checksum_tcp_pseudo_header(&talk->key, length) + checksum_sum(tcp, length));
    if (offset == 0)
        talk->next_to_send += sequence_length(tcp, length);
    send_ip(frame, &talk->key, IPPROTO_TCP, length);
}

static void mend_checksums(struct ipv4_packet *frame, size_t length)
{
    struct rte_ipv4_hdr *ip = &frame->ip;
    uint32_t header_length = rte_ipv4_hdr_len(ip);
    uint32_t rest = ntohs(ip->total_length) - header_length;
    if (header_length < sizeof *ip || rest > length || header_length + rest > length)
        return;
    uint8_t *payload = (uint8_t *)ip + header_length;
    struct flow_key key = {.remote = ip_from_v4(ip->src_addr), .local = ip_from_v4(ip->dst_addr)};
    bool is_tcp = ip->next_proto_id == IPPROTO_TCP;
    uint8_t *field = payload + (is_tcp ? offsetof(struct tcp_header, checksum) : 2);
    memset(field, 0, 2);
    uint64_t sum = checksum_sum(payload, rest) + is_tcp * checksum_tcp_pseudo_header(&key, rest);
    memcpy(field, &(uint16_t){checksum_finish(sum)}, 2);
    ip->hdr_checksum = 0;
    ip->hdr_checksum = checksum_finish(checksum_sum(ip, header_length));
}

/* A length, and the bytes of a whole frame. */
static void send_any_bytes(struct ipv4_packet *frame, struct input *input, bool must_mend)
{
    struct input bytes = input_take(input, input_number(input, 2) % (MAX_FRAME + 1));
    put((uint8_t *)frame, bytes);
    if (must_mend)
        mend_checksums(frame, bytes.size);
    world.has_sent_any_bytes = true;
    send_frame(frame, bytes.size);
}

/* Eight bytes of header, how much of the last packet to quote, and a place and bits to flip. */
static void send_icmp_error(struct ipv4_packet *frame, const struct conversation *talk,
                            struct input *input)
{
    uint8_t *quoted = frame->payload + ICMP_MINLEN;
    put(frame->payload, input_take(input, ICMP_MINLEN));
    uint32_t length = ICMP_MINLEN + input_number(input, 1) % MAX_QUOTED;
    memcpy(quoted, talk->last_received, MAX_QUOTED);
    uint32_t place = input_number(input, 1) % MAX_QUOTED;
    quoted[place] ^= (uint8_t)input_number(input, 1);
    memset(frame->payload + 2, 0, 2);
    memcpy(frame->payload + 2, &(uint16_t){checksum_finish(checksum_sum(frame->payload, length))},
           2);
    send_ip(frame, &talk->key, IPPROTO_ICMP, length);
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

static void receive_ip(const struct rte_ipv4_hdr *ip, size_t size)
{
    uint32_t header_length = rte_ipv4_hdr_len(ip);
    uint32_t length = ntohs(ip->total_length) - header_length;
    REQUIRE(ntohs(ip->total_length) <= size && ip->time_to_live > 0);
    REQUIRE(checksum_finish(checksum_sum(ip, header_length)) == 0);
    const struct tcp_header *tcp = (const void *)((const char *)ip + header_length);
    if (ip->next_proto_id == IPPROTO_ICMP) {
        REQUIRE(checksum_finish(checksum_sum(tcp, length)) == 0);
        return;
    }
    REQUIRE(length >= sizeof *tcp && tcp_header_length(tcp) <= length);
    struct flow_key key = {ip_from_v4(ip->dst_addr), ip_from_v4(ip->src_addr),
                           tcp->destination_port, tcp->source_port};
    uint64_t sum = checksum_tcp_pseudo_header(&key, length) + checksum_sum(tcp, length);
    REQUIRE(world.has_sent_any_bytes || checksum_finish(sum) == 0);
    struct conversation *talk = enter_conversation(&key);
    talk->next_to_receive = ntohl(tcp->sequence) + sequence_length(tcp, length);
    memcpy(talk->last_received, ip, MIN(size, MAX_QUOTED));
}

static void receive_arp(const struct rte_arp_hdr *arp)
{
    struct ip_address asked = ip_from_v4(arp->arp_data.arp_tip);
    if (!world.ignores_arp && arp->arp_opcode == htons(RTE_ARP_OP_REQUEST))
        neighbour_learn(&world.worker->net, 0, &asked, &(struct rte_ether_addr){{2}}, false);
}

static void receive_all(void)
{
    for (struct rte_mbuf *mbuf; rte_ring_dequeue(station.outgoing, (void **)&mbuf) == 0;) {
        const struct ipv4_packet *frame = rte_pktmbuf_mtod(mbuf, struct ipv4_packet *);
        REQUIRE(mbuf->data_len >= sizeof *frame && mbuf->data_len <= MAX_FRAME);
        if (frame->ethernet.ether_type == htons(RTE_ETHER_TYPE_ARP))
            receive_arp((const struct rte_arp_hdr *)&frame->ip);
        else
            receive_ip(&frame->ip, mbuf->data_len - sizeof frame->ethernet);
        rte_pktmbuf_free(mbuf);
    }
}

static void settle(void)
{
    while (worker_poll(world.worker))
        receive_all();
    receive_all();
}

static void take_step(struct input *input)
{
    _Alignas(CACHE_LINE) uint8_t room[2 * MAX_FRAME] = {0};
    struct ipv4_packet *frame = (struct ipv4_packet *)room;
    uint32_t step = input_number(input, 1);
    struct conversation *talk =
        &world.conversations[(step >> STEP_CONVERSATION_SHIFT) % world.conversation_count];
    if ((step & STEP_KIND) == STEP_SEGMENT) {
        send_segment(frame, talk, input, step & STEP_VARIANT);
    } else if ((step & STEP_KIND) == STEP_FRAME) {
        send_any_bytes(frame, input, step & STEP_VARIANT);
    } else if ((step & STEP_KIND) == STEP_ICMP_ERROR) {
        send_icmp_error(frame, talk, input);
    } else {
        station.now_ms += 1U << (step >> STEP_CONVERSATION_SHIFT);
        world.ignores_arp = step & STEP_VARIANT;
    }
    if (!(step & STEP_JOINS_NEXT))
        settle();
}

static void begin_conversations(void)
{
    static const enum station_host pairs[][2] = {{STATION_CLIENT, STATION_ENDPOINT},
                                                 {STATION_CLIENT, STATION_LISTENER},
                                                 {STATION_APPLICATION, STATION_ENDPOINT}};
    for (size_t i = 0; i < 2 * ARRAY_SIZE(pairs); i++)
        enter_conversation(&(struct flow_key){
            ip_from_v4(htonl(RTE_IPV4(10, 1, 0, pairs[i % ARRAY_SIZE(pairs)][0]))),
            ip_from_v4(htonl(RTE_IPV4(10, 1, 0, pairs[i % ARRAY_SIZE(pairs)][1]))),
            htons((uint16_t)(50000 + i)), htons(STATION_PORT)});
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
    REQUIRE(rte_mempool_full(inputs) && rte_mempool_full(host->ports[0].packets));
    return 0;
}

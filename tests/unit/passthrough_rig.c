#include "passthrough_rig.h"

#include <netinet/ip_icmp.h>
#include <rte_arp.h>
#include <rte_eal.h>
#include <rte_eth_ring.h>
#include <sched.h>

#include "net/translate.h"
#include "route_fixture.h"

enum {
    PORTS = 2,
    RING_SIZE = 8192,
    FIRST_SERVER_SEQUENCE = 5000,
};

struct rig rig;

static struct rte_ring *incoming[PORTS];
static struct rte_ring *outgoing[PORTS];
static struct rte_ring *seen;
static struct host host;
static struct net net;
static struct timer_wheel timers;
static struct arena arena;

static struct ip_endpoint endpoint_of(const char *text)
{
    struct ip_endpoint endpoint;
    assert_null(config_read_listener_address(text, &endpoint));
    return endpoint;
}

int rig_set_up_group(void **state UNUSED)
{
    char cores[32];
    snprintf(cores, sizeof cores, "--lcores=0@%d", sched_getcpu());
    char *words[] = {"test",  cores,         "--no-pci",       "--no-huge",
                     "-m256", "--no-shconf", "--no-telemetry", "--log-level=*:error"};
    assert_true(rte_eal_init(ARRAY_SIZE(words), words) >= 0);
    struct port_settings ports[PORTS] = {{"net_ring_a", "", .mtu = 1500},
                                         {"net_ring_b", "", .mtu = 1400}};
    seen = rte_ring_create("seen", RING_SIZE, SOCKET_ID_ANY, 0);
    for (int i = 0; i < PORTS; i++) {
        incoming[i] = rte_ring_create(i ? "in1" : "in0", RING_SIZE, SOCKET_ID_ANY, 0);
        outgoing[i] = rte_ring_create(i ? "out1" : "out0", RING_SIZE, SOCKET_ID_ANY, 0);
        rte_eth_from_rings(i ? "b" : "a", &incoming[i], 1, &outgoing[i], 1, rte_socket_id());
        ip_prefix_parse(i ? "10.2.0.1/16" : "10.1.0.1/16", &ports[i].ip.subnets[IP_V4]);
    }
    struct error error;
    return !(host_find(&host, ports, PORTS, 1, &error) && host_reserve(&host) &&
             host_start(&host, ports, &error));
}

int rig_tear_down_group(void **state UNUSED)
{
    host_close(&host);
    return rte_eal_cleanup();
}

static const struct route_address *principal(void *owner UNUSED,
                                             const struct route_decision *decision UNUSED)
{
    return rig.principal;
}

static void ask(void *owner UNUSED, const struct relay_request *request UNUSED)
{
    rig.names_asked++;
}

static bool can_post(void *owner UNUSED)
{
    return !rig.is_log_full;
}

static void take_line(struct log_sink *sink UNUSED, const struct log_line *line)
{
    rig.line_count += strncmp(line->text, "flow ", strlen("flow ")) == 0;
    rig.last_line = *line;
}

static void on_segment(void *owner, struct flow_entry *flow UNUSED, const struct segment *segment)
{
    if (!passthrough_accept(owner, segment))
        net_answer_with_reset(&net, segment);
}

static void on_error(void *owner, struct flow_entry *flow, const struct segment_error *error)
{
    passthrough_translate_error(owner, flow, error);
}

static void on_end_burst(void *owner UNUSED)
{
}

static struct config *load_inside(const char *inside)
{
    char xml[4096];
    snprintf(xml, sizeof xml,
             "<shunt version='1'><port device='a' address='10.1.0.1/16'/>"
             "<port device='b' address='10.2.0.1/16'/>%s</shunt>",
             inside);
    struct error error;
    struct config *config = load_text(xml, &error);
    if (!config) {
        fail_msg("%s", error.text);
        abort(); /* cmocka does not declare that the above never returns */
    }
    return config;
}

void rig_start(const char *inside)
{
    static struct log_sink sink = {take_line};
    log_redirect(&sink);
    rig = (struct rig){.config = load_inside(inside)};
    const struct config_passthrough *limits = &rig.config->passthrough;
    struct net_settings settings = {.host = &host,
                                    .max_flows = 2 * limits->max_flows,
                                    .timers = &timers,
                                    .counters = &rig.counters,
                                    .handler = {on_segment, on_error, on_end_burst, &rig.pass,
                                                passthrough_translate, &rig.pass}};
    arc4random_buf(&settings.secret, sizeof settings.secret);
    arena = arena_on_heap();
    timer_wheel_init(&timers, 1000000);
    net_init(&net, &arena, &settings);
    passthrough_init(&rig.pass, &arena,
                     &(struct passthrough_settings){&net, limits->max_flows, limits->max_hops,
                                                    principal, ask, can_post, NULL});
    static _Atomic uint64_t route_counts[1024]; /* more than any test has routes */
    rig.pass.route_counts = route_counts;
    passthrough_set_date(&rig.pass, time(NULL));
    passthrough_configure(&rig.pass, rig.config);
}

/* The old configuration is unmapped, so a pointer into it would fault. */
void rig_reload(const char *inside)
{
    struct config *old = rig.config;
    rig.config = load_inside(inside);
    rig.principal = NULL;
    passthrough_configure(&rig.pass, rig.config);
    config_free(old);
}

int rig_tear_down(void **state UNUSED)
{
    rig_settle();
    rig_discard();
    net_finish(&net);
    arena_release(&arena);
    config_free(rig.config);
    return 0;
}

const struct route_address *rig_hop(size_t index)
{
    return router_route(rig.config->router, index)->address;
}

/* Every host answers ARP at once. */
static void collect(uint16_t port)
{
    for (struct rte_mbuf *mbuf; rte_ring_dequeue(outgoing[port], (void **)&mbuf) == 0;) {
        const struct rte_ether_hdr *ethernet = rte_pktmbuf_mtod(mbuf, struct rte_ether_hdr *);
        if (ethernet->ether_type != htons(RTE_ETHER_TYPE_ARP)) {
            assert_int_equal(rte_ring_enqueue(seen, mbuf), 0);
            continue;
        }
        struct ip_address asked =
            ip_from_v4(((const struct rte_arp_hdr *)(ethernet + 1))->arp_data.arp_tip);
        neighbour_learn(&net, port, &asked, &(struct rte_ether_addr){{2}}, false);
        rte_pktmbuf_free(mbuf);
    }
}

bool rig_round(void)
{
    bool was_busy = net_receive(&net) > 0;
    was_busy |= passthrough_end_round(&rig.pass);
    while (net_transmit(&net))
        for (uint16_t port = 0; port < (uint16_t)PORTS; port++)
            collect(port);
    for (uint16_t port = 0; port < (uint16_t)PORTS; port++)
        collect(port);
    return was_busy;
}

void rig_settle(void)
{
    while (rig_round())
        continue;
}

void rig_wait(uint64_t ms)
{
    for (uint64_t end = timers.now + ms; timers.now < end; rig_settle())
        timer_wheel_advance(&timers, MIN(end, timers.now + 50));
}

static void write_ip(struct rte_ipv4_hdr *ip, const struct flow_key *key, uint8_t protocol,
                     size_t length, uint8_t time_to_live)
{
    *ip = (struct rte_ipv4_hdr){.version_ihl = RTE_IPV4_VHL_DEF,
                                .total_length = htons((uint16_t)(sizeof *ip + length)),
                                .time_to_live = time_to_live ?: 64,
                                .next_proto_id = protocol,
                                .src_addr = ip_to_v4(&key->remote),
                                .dst_addr = ip_to_v4(&key->local)};
    ip->hdr_checksum = checksum_finish(checksum_sum(ip, sizeof *ip));
}

static void write_segment(struct rte_ipv4_hdr *ip, const struct flow_key *key,
                          const struct packet *packet)
{
    struct tcp_header *tcp = (struct tcp_header *)(ip + 1);
    uint32_t header_length = sizeof *tcp + (packet->mss ? 4 : 0);
    uint32_t length = header_length + packet->length;
    memset(tcp, 0xa5, length);
    *tcp = (struct tcp_header){key->remote_port,
                               key->local_port,
                               htonl(packet->sequence),
                               htonl(packet->acknowledgement),
                               (uint8_t)(header_length << 2),
                               packet->flags,
                               .window = UINT16_MAX};
    if (packet->mss)
        memcpy(tcp + 1, &(uint32_t){htonl(0x02040000U | packet->mss)}, 4);
    tcp->checksum = checksum_finish(checksum_tcp_pseudo_header(key, length) +
                                    checksum_sum(tcp, length) + packet->is_damaged);
    write_ip(ip, key, IPPROTO_TCP, length, packet->time_to_live);
}

void rig_send(struct packet packet)
{
    struct ip_endpoint from = endpoint_of(packet.from.text);
    struct ip_endpoint to = endpoint_of(packet.to.text);
    struct flow_key key = {from.address, to.address, htons(from.port), htons(to.port)};
    int port = interface_subnet_holds(&host.ports[1].ip, &from.address);
    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(host.ports[port].packets);
    struct ipv4_packet *frame = rte_pktmbuf_mtod(mbuf, struct ipv4_packet *);
    frame->ethernet =
        (struct rte_ether_hdr){host.ports[port].mac, .ether_type = htons(RTE_ETHER_TYPE_IPV4)};
    if (packet.icmp_type) {
        uint16_t header[4] = {htons((uint16_t)(packet.icmp_type << 8 | (packet.mtu ? 4 : 1))), 0, 0,
                              htons(packet.mtu)};
        struct rte_ipv4_hdr *quoted = (struct rte_ipv4_hdr *)(frame->payload + sizeof header);
        write_segment(quoted, &key, &packet);
        uint32_t length = ntohs(quoted->total_length);
        header[1] = checksum_finish(checksum_sum(header, 8) + checksum_sum(quoted, length));
        memcpy(frame->payload, header, sizeof header);
        write_ip(&frame->ip, &(struct flow_key){.remote = to.address, .local = from.address},
                 IPPROTO_ICMP, sizeof header + length, 0);
    } else {
        write_segment(&frame->ip, &key, &packet);
    }
    mbuf->pkt_len = mbuf->data_len = (uint16_t)(RTE_ETHER_HDR_LEN + ntohs(frame->ip.total_length));
    rte_ring_enqueue(incoming[port], mbuf);
    rig_round();
}

static void read_segment(const struct rte_ipv4_hdr *ip, bool is_whole, struct packet *packet)
{
    const struct tcp_header *tcp = (const struct tcp_header *)(ip + 1);
    struct flow_key key = {ip_from_v4(ip->src_addr), ip_from_v4(ip->dst_addr), tcp->source_port,
                           tcp->destination_port};
    struct ip_endpoint from = flow_remote(&key);
    struct ip_endpoint to = flow_local(&key);
    uint32_t length = ntohs(ip->total_length) - (uint32_t)sizeof *ip;
    const uint8_t *option = (const uint8_t *)(tcp + 1);
    assert_int_equal(checksum_finish(checksum_sum(ip, sizeof *ip)), 0);
    packet->from = ip_endpoint_format(&from);
    packet->to = ip_endpoint_format(&to);
    packet->flags = tcp->flags;
    packet->sequence = ntohl(tcp->sequence);
    packet->acknowledgement = ntohl(tcp->acknowledgement);
    packet->length = (uint16_t)(length - tcp_header_length(tcp));
    packet->mss = (uint16_t)(tcp_header_length(tcp) > sizeof *tcp ? option[2] << 8 | option[3] : 0);
    packet->time_to_live = ip->time_to_live;
    packet->is_damaged = is_whole && checksum_finish(checksum_tcp_pseudo_header(&key, length) +
                                                     checksum_sum(tcp, length)) != 0;
}

struct packet rig_take(void)
{
    struct rte_mbuf *mbuf = NULL;
    assert_int_equal(rte_ring_dequeue(seen, (void **)&mbuf), 0);
    const struct ipv4_packet *frame = rte_pktmbuf_mtod(mbuf, struct ipv4_packet *);
    struct packet packet = {0};
    if (frame->ip.next_proto_id == IPPROTO_ICMP) {
        uint32_t length = ntohs(frame->ip.total_length) - (uint32_t)sizeof frame->ip;
        const struct rte_ipv4_hdr *quoted = (const void *)(frame->payload + ICMP_MINLEN);
        assert_int_equal(checksum_finish(checksum_sum(frame->payload, length)), 0);
        assert_int_equal(frame->ip.dst_addr, quoted->src_addr);
        packet.icmp_type = frame->payload[0];
        packet.mtu = (uint16_t)(frame->payload[6] << 8 | frame->payload[7]);
        read_segment(quoted, ntohs(quoted->total_length) + 8U <= length, &packet);
    } else {
        read_segment(&frame->ip, true, &packet);
    }
    rte_pktmbuf_free(mbuf);
    return packet;
}

unsigned rig_discard(void)
{
    unsigned count = 0;
    for (void *mbuf; rte_ring_dequeue(seen, &mbuf) == 0; count++)
        rte_pktmbuf_free(mbuf);
    return count;
}

struct packet rig_syn(const char *host_text, unsigned n, const char *listener)
{
    struct packet syn = {.flags = TCP_SYN, .sequence = UINT32_MAX - 100, .mss = 1460};
    snprintf(syn.from.text, sizeof syn.from.text, "%s:%u", host_text, n + 1);
    snprintf(syn.to.text, sizeof syn.to.text, "%s", listener);
    return syn;
}

struct ends rig_answer(struct packet syn)
{
    struct packet passed = rig_take();
    assert_int_equal(passed.flags, TCP_SYN);
    uint32_t next = syn.sequence + 1;
    rig_send((struct packet){passed.to, passed.from, TCP_SYN | TCP_ACK, FIRST_SERVER_SEQUENCE - 1,
                             next, .mss = 1460});
    struct packet answer = rig_take();
    assert_string_equal(answer.from.text, syn.to.text);
    assert_string_equal(answer.to.text, syn.from.text);
    assert_true(passed.mss == 1360 && answer.mss == 1360);
    assert_false(passed.is_damaged || answer.is_damaged);
    struct ends ends = {
        {syn.from, syn.to, TCP_ACK, next, .acknowledgement = FIRST_SERVER_SEQUENCE},
        {passed.to, passed.from, TCP_ACK, FIRST_SERVER_SEQUENCE, .acknowledgement = next}};
    assert_true(rig_is_open(&ends));
    return ends;
}

struct ends rig_open(const char *host_text, unsigned n, const char *listener)
{
    struct packet syn = rig_syn(host_text, n, listener);
    rig_send(syn);
    return rig_answer(syn);
}

bool rig_is_open(const struct ends *ends)
{
    rig_send(ends->client);
    struct packet out = rig_take();
    return out.flags == TCP_ACK && !out.is_damaged &&
           !strcmp(out.to.text, ends->server.from.text) &&
           !strcmp(out.from.text, ends->server.to.text);
}

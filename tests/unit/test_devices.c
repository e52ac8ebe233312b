/* What physical NICs do and veth pairs don't, played by a ring device. */
#include <netinet/icmp6.h>
#include <rte_eal.h>
#include <rte_eth_ring.h>
#include <sched.h>

#include "net/checksum.h"
#include "net/packet.h"
#include "unit.h"

enum {
    WIRE_ROOM = 15, /* packets that the device takes before it is full */
    PAYLOAD = 3,
    VLAN = 7,
};

static struct rte_ring *incoming;
static struct rte_ring *outgoing;
static struct host host;
static struct net net;
static struct timer_wheel timers;
static struct arena arena;
static struct counters counters;
static struct segment last;
static unsigned segment_count;

static struct ip_address ip(const char *text)
{
    struct ip_address address;
    assert_true(ip_parse(text, &address));
    return address;
}

static int set_up_group(void **state UNUSED)
{
    char cores[32];
    snprintf(cores, sizeof cores, "--lcores=0@%d", sched_getcpu());
    char *words[] = {"test",  cores,         "--no-pci",       "--no-huge",
                     "-m128", "--no-shconf", "--no-telemetry", "--log-level=*:error"};
    assert_true(rte_eal_init(ARRAY_SIZE(words), words) >= 0);
    incoming = rte_ring_create("in", 64, SOCKET_ID_ANY, 0);
    outgoing = rte_ring_create("out", WIRE_ROOM + 1, SOCKET_ID_ANY, 0);
    rte_eth_from_rings("a", &incoming, 1, &outgoing, 1, rte_socket_id());
    struct port_settings ports[] = {{"net_ring_a", "", .mtu = 1500},
                                    {"net_ring_a", "", .mtu = 1500, .vlan = VLAN}};
    ip_prefix_parse("10.1.0.1/16", &ports[0].ip.subnets[IP_V4]);
    ip_prefix_parse("2001:db8::1/64", &ports[0].ip.subnets[IP_V6]);
    ip_prefix_parse("10.2.0.1/16", &ports[1].ip.subnets[IP_V4]);
    struct error error;
    return !(host_find(&host, ports, ARRAY_SIZE(ports), 1, &error) && host_reserve(&host) &&
             host_start(&host, ports, &error));
}

static int tear_down_group(void **state UNUSED)
{
    host_close(&host);
    return rte_eal_cleanup();
}

static void on_segment(void *owner UNUSED, struct flow_entry *flow UNUSED,
                       const struct segment *segment)
{
    last = *segment;
    segment_count++;
}

static void on_end_burst(void *owner UNUSED)
{
}

static int set_up(void **state UNUSED)
{
    arena = arena_on_heap();
    counters = (struct counters){0};
    segment_count = 0;
    timer_wheel_init(&timers, 1000000);
    net_init(&net, &arena,
             &(struct net_settings){.host = &host,
                                    .timers = &timers,
                                    .counters = &counters,
                                    .handler = {.segment = on_segment, .end_burst = on_end_burst}});
    return 0;
}

static unsigned empty_the_wire(void)
{
    unsigned count = 0;
    for (void *mbuf; rte_ring_dequeue(outgoing, &mbuf) == 0; count++)
        rte_pktmbuf_free(mbuf);
    return count;
}

static int tear_down(void **state UNUSED)
{
    empty_the_wire();
    net_finish(&net);
    arena_release(&arena);
    return !rte_mempool_full(host.ports[0].packets);
}

static void receive(struct rte_mbuf *mbuf)
{
    rte_ring_enqueue(incoming, mbuf);
    net_receive(&net);
    net_transmit(&net);
}

static struct rte_mbuf *make_frame(uint16_t type, size_t length)
{
    struct rte_mbuf *mbuf = rte_pktmbuf_alloc(host.ports[0].packets);
    struct rte_ether_hdr *ethernet = (void *)rte_pktmbuf_append(mbuf, (uint16_t)length);
    memset(ethernet, 0xa5, length);
    *ethernet = (struct rte_ether_hdr){host.ports[0].mac, {{2, 0, 0, 0, 0, 9}}, htons(type)};
    return mbuf;
}

/* Padded with what is not zero to the shortest frame. Its checksums come from DPDK. */
static struct rte_mbuf *make_segment(bool has_good_checksum)
{
    struct rte_mbuf *mbuf = make_frame(RTE_ETHER_TYPE_IPV4, RTE_ETHER_MIN_LEN - RTE_ETHER_CRC_LEN);
    struct ipv4_packet *packet = rte_pktmbuf_mtod(mbuf, struct ipv4_packet *);
    struct tcp_header *tcp = (struct tcp_header *)packet->payload;
    packet->ip = (struct rte_ipv4_hdr){.version_ihl = RTE_IPV4_VHL_DEF,
                                       .total_length = htons(40 + PAYLOAD),
                                       .next_proto_id = IPPROTO_TCP,
                                       .src_addr = ip("10.1.0.2").words[3],
                                       .dst_addr = ip("10.1.0.1").words[3]};
    packet->ip.hdr_checksum = rte_ipv4_cksum(&packet->ip);
    *tcp = (struct tcp_header){.data_offset = 5 << 4};
    tcp->checksum = rte_ipv4_udptcp_cksum(&packet->ip, tcp) ^ !has_good_checksum;
    return mbuf;
}

static void padding_is_not_payload(void **state UNUSED)
{
    receive(make_segment(true));
    assert_int_equal(segment_count, 1);
    assert_int_equal(last.length, sizeof(struct tcp_header) + PAYLOAD);
}

static void each_verdict_on_a_checksum_is_taken_as_meant(void **state UNUSED)
{
    static const struct {
        uint64_t verdict;
        bool is_good;
        bool is_taken;
    } cases[] = {
        {RTE_MBUF_F_RX_L4_CKSUM_UNKNOWN, false, false}, {RTE_MBUF_F_RX_L4_CKSUM_BAD, false, false},
        {RTE_MBUF_F_RX_L4_CKSUM_BAD, true, true},       {RTE_MBUF_F_RX_L4_CKSUM_GOOD, false, true},
        {RTE_MBUF_F_RX_L4_CKSUM_NONE, false, true},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct rte_mbuf *mbuf = make_segment(cases[i].is_good);
        mbuf->ol_flags = cases[i].verdict;
        segment_count = 0;
        receive(mbuf);
        assert_int_equal(segment_count, cases[i].is_taken);
    }
    /* Passthrough would send the last on, so its sum must have been finished. */
    assert_int_equal(checksum_finish(checksum_tcp_pseudo_header(&last.key, last.length) +
                                     checksum_sum(last.header, last.length)),
                     0);
}

static void a_chain_of_buffers_is_dropped_whole(void **state UNUSED)
{
    struct rte_mbuf *mbuf = make_segment(true);
    rte_pktmbuf_chain(mbuf, make_segment(true));
    receive(mbuf);
    assert_int_equal(segment_count, 0);
    assert_int_equal(counters.of[COUNT_PACKET_TOO_LARGE], 1);
}

static void a_tag_counts_whether_or_not_the_device_took_it_off(void **state UNUSED)
{
    static const uint16_t tags[] = {0xe000, 0xe000 | VLAN, VLAN + 1};
    for (unsigned i = 0; i < 2 * ARRAY_SIZE(tags); i++) {
        struct rte_mbuf *mbuf = make_segment(true);
        mbuf->vlan_tci = tags[i / 2];
        mbuf->ol_flags = RTE_MBUF_F_RX_VLAN | RTE_MBUF_F_RX_VLAN_STRIPPED;
        if (i % 2)
            assert_int_equal(rte_vlan_insert(&mbuf), 0);
        receive(mbuf);
        assert_int_equal(last.port, i >= 2);
    }
    assert_int_equal(segment_count, 4);
    assert_int_equal(counters.of[COUNT_PACKET_OTHER_VLAN], 2);
}

static void send_resets(uint32_t count)
{
    struct flow_key key = {.remote = ip("10.2.0.2"), .local = ip("10.2.0.1")};
    neighbour_learn(&net, 1, &key.remote, &(struct rte_ether_addr){{2}}, true);
    for (uint32_t i = 0; i < count; i++)
        net_send_reset(&net, NET_ANY_PORT, &key, i, 0, 0);
    net_transmit(&net);
}

static void what_the_device_leaves_goes_later_in_order_and_tagged_once(void **state UNUSED)
{
    send_resets(100);
    for (uint32_t i = 0; i < 100; i++, net_transmit(&net)) {
        struct rte_mbuf *mbuf = NULL;
        assert_int_equal(rte_ring_dequeue(outgoing, (void **)&mbuf), 0);
        assert_int_equal(rte_vlan_strip(mbuf), 0);
        assert_int_equal(mbuf->vlan_tci, VLAN);
        const struct ipv4_packet *packet = rte_pktmbuf_mtod(mbuf, struct ipv4_packet *);
        assert_int_equal(ntohl(((const struct tcp_header *)packet->payload)->sequence), i);
        rte_pktmbuf_free(mbuf);
    }
}

static void a_device_that_takes_nothing_does_not_stay_backed_up(void **state UNUSED)
{
    send_resets(400);
    timer_wheel_advance(&timers, timers.now + 999);
    net_transmit(&net);
    assert_true(net_is_backed_up(&net));
    timer_wheel_advance(&timers, timers.now + 1);
    net_transmit(&net);
    assert_false(net_is_backed_up(&net));
    assert_int_equal(counters.of[COUNT_PACKET_LINK_DOWN], 400 - WIRE_ROOM);

    net_set_links(&net, (bool[HOST_MAX_PORTS]){true, true});
    send_resets(1);
    assert_int_equal(counters.of[COUNT_PACKET_LINK_DOWN], 401 - WIRE_ROOM);
}

/* The key, tuples and hashes are those with which Microsoft's RSS specification tests a NIC. */
static void the_owner_is_the_one_that_a_nic_picks(void **state UNUSED)
{
    static struct host many = {.worker_count = 64,
                               .rss_slots = 128,
                               .rss_key = {0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2,
                                           0x41, 0x67, 0x25, 0x3d, 0x43, 0xa3, 0x8f, 0xb0,
                                           0xd0, 0xca, 0x2b, 0xcb, 0xae, 0x7b, 0x30, 0xb4,
                                           0x77, 0xcb, 0x2d, 0xa3, 0x80, 0x30, 0xf2, 0x0c,
                                           0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa}};
    struct flow_key v4 = {ip("66.9.149.187"), ip("161.142.100.80"), htons(2794), htons(1766)};
    struct flow_key v6 = {ip("3ffe:2501:200:1fff::7"), ip("3ffe:2501:200:3::1"), htons(2794),
                          htons(1766)};
    assert_int_equal(host_flow_owner(&many, &v4), 0x51ccc178 % 64);
    assert_int_equal(host_flow_owner(&many, &v6), 0x40207d3d % 64);
}

/* `message` goes to a group, as from fe80::9. */
static void receive_icmpv6(const void *message, uint16_t length, uint8_t hop_limit)
{
    struct rte_mbuf *mbuf = make_frame(RTE_ETHER_TYPE_IPV6, sizeof(struct ipv6_packet) + length);
    struct ipv6_packet *packet = rte_pktmbuf_mtod(mbuf, struct ipv6_packet *);
    struct flow_key key = {.remote = ip("fe80::9"), .local = ip("ff02::1")};
    packet->ethernet.dst_addr = (struct rte_ether_addr){{0x33, 0x33, 0, 0, 0, 1}};
    packet->ip = (struct rte_ipv6_hdr){htonl(6 << 28), htons(length), IPPROTO_ICMPV6,
                                       .hop_limits = hop_limit};
    memcpy(&packet->ip.src_addr, &key.remote, sizeof key.remote);
    memcpy(&packet->ip.dst_addr, &key.local, sizeof key.local);
    memcpy(packet->payload, message, length);
    uint16_t checksum = rte_ipv6_udptcp_cksum(&packet->ip, packet->payload);
    memcpy(packet->payload + 2, &checksum, sizeof checksum);
    receive(mbuf);
}

static void only_a_sound_solicitation_is_answered(void **state UNUSED)
{
    uint8_t message[32] = {ND_NEIGHBOR_SOLICIT, [24] = ND_OPT_SOURCE_LINKADDR, 1, 2};
    memcpy(message + 8, &host.ports[0].ip.subnets[IP_V6].address, sizeof(struct ip_address));
    receive_icmpv6(message, 32, 254);
    receive_icmpv6(message, 23, 255);
    receive_icmpv6(message, 31, 255);
    for (uint8_t units = 0; units <= 2; units += 2) {
        message[25] = units;
        receive_icmpv6(message, 32, 255);
    }
    assert_int_equal(counters.of[COUNT_PACKET_MALFORMED], 5);
    assert_int_equal(empty_the_wire(), 0);
    message[25] = 1;
    receive_icmpv6(message, 32, 255);
    receive_icmpv6(message, 24, 255);
    assert_int_equal(empty_the_wire(), 2);
}

static void many_multicast_queries_draw_one_report(void **state UNUSED)
{
    for (int i = 0; i < 10; i++)
        receive_icmpv6((uint8_t[24]){MLD_LISTENER_QUERY}, 24, 1);
    timer_wheel_advance(&timers, timers.now + 1000);
    net_transmit(&net);
    assert_int_equal(empty_the_wire(), 1);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(padding_is_not_payload),
        TEST(each_verdict_on_a_checksum_is_taken_as_meant),
        TEST(a_chain_of_buffers_is_dropped_whole),
        TEST(a_tag_counts_whether_or_not_the_device_took_it_off),
        TEST(what_the_device_leaves_goes_later_in_order_and_tagged_once),
        TEST(a_device_that_takes_nothing_does_not_stay_backed_up),
        TEST(the_owner_is_the_one_that_a_nic_picks),
        TEST(only_a_sound_solicitation_is_answered),
        TEST(many_multicast_queries_draw_one_report),
    };
    return cmocka_run_group_tests(tests, set_up_group, tear_down_group);
}

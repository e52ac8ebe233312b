/*
 * IPv6's neighbour discovery (RFC 4861), and the reports (RFC 2710) without which a switch that
 * snoops would keep solicitations away.
 */
#include <netinet/icmp6.h>

#include "net/checksum.h"
#include "net/packet.h"

enum {
    ON_LINK_HOP_LIMIT = 255, /* proves that no router passed it on */
    OPTION_UNIT = 8,
    ADVERT_SOLICITED = 0x40,
    ADVERT_OVERRIDE = 0x20,
};

struct WIRE_LAYOUT link_address_option {
    uint8_t type;
    uint8_t units;
    uint8_t mac[RTE_ETHER_ADDR_LEN];
};

/* A solicitation or advertisement. A report has the same layout, up to the option. */
struct WIRE_LAYOUT discovery_message {
    uint8_t type;
    uint8_t code;
    uint16_t checksum;
    uint8_t flags;
    uint8_t reserved[3];
    struct ip_address target;
    struct link_address_option option;
};

static const uint32_t bare_length = offsetof(struct discovery_message, option);

static struct ip_address all_nodes(void)
{
    return (struct ip_address){{htonl(0xff020000), 0, 0, htonl(1)}};
}

static struct ip_address solicited_group(const struct ip_address *address)
{
    return (struct ip_address){
        {htonl(0xff020000), 0, htonl(1), address->words[3] | htonl(0xff000000)}};
}

/* `mac` is NULL for a group. A report stays on the link by its hop limit, and alerts routers. */
static void send_message(struct net *net, uint16_t port, const struct flow_key *addresses,
                         const struct rte_ether_addr *mac, struct discovery_message message)
{
    static const uint8_t router_alert[] = {IPPROTO_ICMPV6, 0, 5, 2, 0, 0, 1, 0};
    struct rte_mbuf *mbuf = net_allocate(net, port);
    if (!mbuf) {
        net_count(net, COUNT_PACKET_TRANSMIT_FULL);
        return;
    }
    bool is_report = message.type == MLD_LISTENER_REPORT;
    uint32_t length = is_report ? bare_length : sizeof message;
    uint32_t skipped = is_report ? sizeof router_alert : 0;
    message.option.units = 1;
    memcpy(message.option.mac, &net->host->ports[port].mac, sizeof message.option.mac);
    message.checksum = checksum_finish(checksum_pseudo_header(addresses, IPPROTO_ICMPV6, length) +
                                       checksum_sum(&message, length));
    memcpy(mempcpy(net_payload_of(mbuf), router_alert, skipped), &message, length);
    struct rte_ipv6_hdr *ip = net_wrap_in_ipv6(
        mbuf, addresses, is_report ? IPPROTO_HOPOPTS : IPPROTO_ICMPV6, skipped + length);
    ip->hop_limits = is_report ? 1 : ON_LINK_HOP_LIMIT;

    struct rte_ether_addr group = {{0x33, 0x33}};
    memcpy(group.addr_bytes + 2, &addresses->remote.words[3], sizeof(uint32_t));
    net_send_to(net, port, mac ? mac : &group, mbuf);
}

void discovery_solicit(struct net *net, uint16_t port, const struct ip_address *sender,
                       const struct ip_address *target)
{
    send_message(
        net, port, &(struct flow_key){.remote = solicited_group(target), .local = *sender}, NULL,
        (struct discovery_message){
            .type = ND_NEIGHBOR_SOLICIT, .target = *target, .option.type = ND_OPT_SOURCE_LINKADDR});
}

/* To the asker, or without `mac` to everyone. */
static void advertise(struct net *net, uint16_t port, const struct ip_address *own,
                      const struct ip_address *asker, const struct rte_ether_addr *mac)
{
    send_message(net, port, &(struct flow_key){.remote = mac ? *asker : all_nodes(), .local = *own},
                 mac,
                 (struct discovery_message){.type = ND_NEIGHBOR_ADVERT,
                                            .flags = ADVERT_OVERRIDE | (mac ? ADVERT_SOLICITED : 0),
                                            .target = *own,
                                            .option.type = ND_OPT_TARGET_LINKADDR});
}

/* A report must come from a link-local address. This one is made of the MAC (RFC 4291). */
void discovery_report(struct net *net, uint16_t port, const struct ip_address *own)
{
    const uint8_t *mac = net->host->ports[port].mac.addr_bytes;
    const uint8_t link_local[] = {0xfe, 0x80, [8] = mac[0] ^ 2, mac[1], mac[2],
                                  0xff, 0xfe, mac[3],           mac[4], mac[5]};
    struct flow_key addresses = {.remote = solicited_group(own)};
    memcpy(&addresses.local, link_local, sizeof link_local);
    send_message(
        net, port, &addresses, NULL,
        (struct discovery_message){.type = MLD_LISTENER_REPORT, .target = addresses.remote});
}

void discovery_announce(struct net *net, uint16_t port, const struct ip_address *own)
{
    discovery_report(net, port, own);
    advertise(net, port, own, NULL, NULL);
}

/* Leaves `mac` as it is if there is no such option. False if the options are unsound. */
static bool read_link_address(const uint8_t *options, uint32_t length, uint8_t type,
                              struct rte_ether_addr *mac, bool *is_given)
{
    while (length > 0) {
        const struct link_address_option *option = (const void *)options;
        if (length < OPTION_UNIT || option->units == 0 || option->units > length / OPTION_UNIT)
            return false;
        if (option->type == type) {
            memcpy(mac, option->mac, sizeof option->mac);
            *is_given = true;
        }
        length -= option->units * (uint32_t)OPTION_UNIT;
        options += (size_t)option->units * OPTION_UNIT;
    }
    return rte_is_valid_assigned_ether_addr(mac);
}

static void take_solicitation(struct net *net, struct rte_mbuf *mbuf, bool handed_over,
                              const struct ip_address *sender, const struct ip_address *target,
                              const struct rte_ether_addr *mac, bool is_given)
{
    uint16_t port = mbuf->port;
    if (!net_answers_for(net, port, target) || net_is_own_address(net, sender))
        return;
    bool is_news = is_given && interface_is_beside(&net->host->ports[port].ip, sender);
    if (is_news)
        neighbour_learn(net, port, sender, mac, true);
    if (handed_over)
        return;
    /* Before the answer, so that every worker knows the sender by the time that it dials. */
    if (is_news)
        net_share(net, mbuf);
    /* A sender without an address is about to take this one. */
    advertise(net, port, target, sender, ip_is_none(sender) ? NULL : mac);
}

void discovery_receive(struct net *net, struct rte_mbuf *mbuf, bool handed_over,
                       const struct flow_key *addresses, const uint8_t *bytes, uint32_t length)
{
    const struct ipv6_packet *packet = rte_pktmbuf_mtod(mbuf, const struct ipv6_packet *);
    const struct discovery_message *message = (const void *)bytes;
    bool is_advert = message->type == ND_NEIGHBOR_ADVERT;
    struct rte_ether_addr mac = packet->ethernet.src_addr;
    bool is_given = false;
    if (length < bare_length || packet->ip.hop_limits != ON_LINK_HOP_LIMIT || message->code != 0 ||
        !read_link_address(bytes + bare_length, length - bare_length,
                           is_advert ? ND_OPT_TARGET_LINKADDR : ND_OPT_SOURCE_LINKADDR, &mac,
                           &is_given)) {
        net_count(net, COUNT_PACKET_MALFORMED);
        return;
    }
    struct ip_address target = message->target;
    if (ip_is_v4(&target)) {
        net_count(net, COUNT_PACKET_MALFORMED);
    } else if (!is_advert) {
        take_solicitation(net, mbuf, handed_over, &addresses->remote, &target, &mac, is_given);
    } else if (is_given) {
        if (message->flags & ADVERT_OVERRIDE ||
            !neighbour_is_elsewhere(net, mbuf->port, &target, &mac))
            neighbour_learn(net, mbuf->port, &target, &mac, false);
        if (!handed_over)
            net_share(net, mbuf);
    }
}

/* IEEE 802.1Q. Tags come off first and go on last, so nothing in between knows of them. */
#include "net/packet.h"

enum {
    VLAN_ID_MASK = 0xfff,
};

bool vlan_is_tagged(const struct rte_mbuf *mbuf)
{
    return mbuf->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED ||
           rte_pktmbuf_mtod(mbuf, const struct rte_ether_hdr *)->ether_type ==
               htons(RTE_ETHER_TYPE_VLAN);
}

bool vlan_untag(const struct net *net, struct rte_mbuf *mbuf)
{
    /* Some drivers take the tag off unasked. */
    bool is_tagged = mbuf->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED ||
                     (mbuf->data_len >= RTE_ETHER_HDR_LEN + sizeof(struct rte_vlan_hdr) &&
                      rte_vlan_strip(mbuf) == 0);
    mbuf->ol_flags &= ~RTE_MBUF_F_RX_VLAN_STRIPPED;
    /* A second tag must not lead into another VLAN. */
    if (vlan_is_tagged(mbuf))
        return false;
    unsigned vlan = is_tagged ? mbuf->vlan_tci & VLAN_ID_MASK : 0;
    const struct port *ports = net->host->ports;
    for (uint16_t index = 0; index < net->host->port_count; index++) {
        if (ports[index].id == ports[mbuf->port].id && ports[index].vlan == vlan) {
            mbuf->port = index;
            return true;
        }
    }
    return false;
}

unsigned vlan_sort(struct net *net, struct rte_mbuf **mbufs, unsigned count)
{
    unsigned kept = 0;
    for (unsigned i = 0; i < count; i++) {
        if (vlan_untag(net, mbufs[i])) {
            mbufs[kept++] = mbufs[i];
        } else {
            net_count(net, COUNT_PACKET_OTHER_VLAN);
            rte_pktmbuf_free(mbufs[i]);
        }
    }
    return kept;
}

/* A packet that the device left is offered again, and has its tag already. */
void vlan_tag(struct rte_mbuf **mbufs, unsigned count, uint16_t vlan)
{
    for (unsigned i = 0; i < count; i++) {
        if (vlan_is_tagged(mbufs[i]))
            continue;
        mbufs[i]->vlan_tci = vlan;
        (void)rte_vlan_insert(&mbufs[i]); /* it is unshared and has headroom */
    }
}

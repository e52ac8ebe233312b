#include "device.h"

#include <rte_ethdev.h>
#include <unistd.h>

bool device_open(struct host *host, const struct workload *workload,
                 const struct transport_settings *settings, struct error *error)
{
    struct port_settings port = {
        .device = settings->device,
        .place = "--device",
        .ip =
            interface_on((struct ip_prefix){workload->first_hop.address, workload->prefix_length}),
        .mtu = TRANSPORT_MTU,
    };
    error_set(error, "too little DPDK memory for the packets of %s", settings->device);
    if (!host_find(host, &port, 1, 1, error) || !host_reserve(host) ||
        !host_start(host, &port, error))
        return false;

    struct rte_eth_link link;
    double give_up_at = seconds_now() + settings->patience;
    while (rte_eth_link_get_nowait(host->ports[0].id, &link) != 0 || !link.link_status) {
        if (seconds_now() > give_up_at)
            return error_set(error, "the link of %s stays down", settings->device);
        usleep(1000);
    }
    return true;
}

#include "net/kernel.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* Fills in the request's name. */
static bool ask(unsigned if_index, unsigned long question, struct ifreq *request)
{
    int descriptor = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return false;
    struct ifreq named = {.ifr_ifindex = (int)if_index};
    bool is_named = ioctl(descriptor, SIOCGIFNAME, &named) == 0;
    request->ifr_ifrn = named.ifr_ifrn;
    bool is_answered = is_named && ioctl(descriptor, question, request) == 0;
    close(descriptor);
    return is_answered;
}

bool kernel_has_carrier(unsigned if_index)
{
    struct ifreq request = {0};
    return ask(if_index, SIOCGIFFLAGS, &request) && request.ifr_flags & IFF_RUNNING;
}

unsigned kernel_mtu(unsigned if_index)
{
    struct ifreq request = {0};
    return ask(if_index, SIOCGIFMTU, &request) ? (unsigned)request.ifr_mtu : 0;
}

bool kernel_suits_xdp(unsigned if_index, unsigned queue_count, bool needs_tags, struct error *error)
{
    struct ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};
    struct ifreq request = {.ifr_data = (char *)&channels};
    if (ask(if_index, SIOCETHTOOL, &request) &&
        channels.combined_count + channels.rx_count > queue_count)
        return error_set(
            error,
            "%s receives on %u queues, and af_xdp reads %u; run 'ethtool -L %s %s %u', "
            "or raise queue_count in --vdev",
            request.ifr_name, channels.combined_count + channels.rx_count, queue_count,
            request.ifr_name, channels.combined_count ? "combined" : "rx", queue_count);

    struct ethtool_value flags = {.cmd = ETHTOOL_GFLAGS};
    request.ifr_data = (char *)&flags;
    if (needs_tags && ask(if_index, SIOCETHTOOL, &request) && flags.data & ETH_FLAG_RXVLAN)
        return error_set(error,
                         "%s takes VLAN tags off before af_xdp sees them; run 'ethtool -K %s "
                         "rxvlan off'",
                         request.ifr_name, request.ifr_name);
    return true;
}

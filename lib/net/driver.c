#include "net/driver.h"

#include <rte_devargs.h>
#include <rte_kvargs.h>
#include <rte_pci.h>
#include <stdlib.h>

#include "base/compiler.h"
#include "base/text.h"

enum {
    LACP_MODE = 4,
};

bool driver_did(int result, const char *action, struct error *error)
{
    return result >= 0 || error_set(error, "cannot %s: %s", action, rte_strerror(-result));
}

static bool report_missing(const char *device, struct error *error)
{
    char known[512] = "";
    for (uint16_t id = 0; id < RTE_MAX_ETHPORTS; id++) {
        char name[RTE_ETH_NAME_MAX_LEN];
        size_t used = strlen(known);
        if (rte_eth_dev_is_valid_port(id) && rte_eth_dev_get_name_by_port(id, name) == 0)
            snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", name);
    }
    return error_set(error,
                     "no device \"%s\" (DPDK found %s); bind a PCI device to vfio-pci, or create "
                     "a virtual one with --vdev",
                     text_escape_string(device).text, known[0] ? known : "none");
}

/* A PCI address may be written without its domain, or in capitals. */
static bool find_id(const char *device, uint16_t *id)
{
    struct rte_pci_addr pci;
    char canonical[PCI_PRI_STR_SIZE];
    if (rte_pci_addr_parse(device, &pci) == 0) {
        rte_pci_device_name(&pci, canonical, sizeof canonical);
        device = canonical;
    }
    return rte_eth_dev_get_port_by_name(device, id) == 0;
}

static bool is(const struct rte_eth_dev_info *info, const char *driver)
{
    return strcmp(info->driver_name, driver) == 0;
}

/* A bond takes its members when it is first configured. Until then it knows none of their limits.
 */
static bool form_bond(uint16_t id, struct rte_eth_dev_info *info, struct driver_traits *traits,
                      struct error *error)
{
    struct rte_kvargs *arguments = rte_kvargs_parse(rte_dev_devargs(info->device)->args, NULL);
    if (!arguments)
        return error_set(error, "cannot read the bond's arguments");
    /* DPDK 23.11 renamed the argument. */
    traits->member_count =
        (uint16_t)(rte_kvargs_count(arguments, "slave") + rte_kvargs_count(arguments, "member"));
    traits->speaks_lacp = strtol(rte_kvargs_get(arguments, "mode") ?: "", NULL, 10) == LACP_MODE;
    rte_kvargs_free(arguments);
    return driver_did(rte_eth_dev_configure(id, 1, 1, &(struct rte_eth_conf){0}),
                      "give the bond its members", error) &&
           driver_did(rte_eth_dev_info_get(id, info), "query the device", error);
}

bool driver_find(const char *device, uint16_t *id, struct rte_eth_dev_info *info,
                 struct driver_traits *traits, struct error *error)
{
    if (!find_id(device, id))
        return report_missing(device, error);
    if (!driver_did(rte_eth_dev_info_get(*id, info), "query the device", error))
        return false;
    *traits = (struct driver_traits){
        .member_count = 1,
        .is_xdp = is(info, "net_af_xdp"),
        .is_free_of_dma = is(info, "net_af_packet") || is(info, "net_memif") ||
                          is(info, "net_pcap") || is(info, "net_ring"),
        .needs_power_of_two_queues = is(info, "net_vmxnet3"),
    };
    return !is(info, "net_bonding") || form_bond(*id, info, traits, error);
}

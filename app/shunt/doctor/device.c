/* What `shunt doctor` asks of a NIC: its driver, its IOMMU group and its NUMA node. */
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "doctor.h"

#define DEVICES "/sys/bus/pci/devices"
#define HEX "+([[:xdigit:]])"
#define PCI_ADDRESS "?(" HEX ":)" HEX ":" HEX "." HEX

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

static struct escaped_text driver_of(const struct doctor *doctor, const char *pci)
{
    return text_escape_string(machine_link(&doctor->machine, DEVICES "/%s/driver", pci).text);
}

static bool is_network_device(const struct doctor *doctor, const char *pci)
{
    return matches("0x02*", machine_line(&doctor->machine, "", DEVICES "/%s/class", pci).text);
}

/* DPDK drives these through their kernel driver, which needs no VFIO. */
static bool is_bifurcated(const char *driver)
{
    return matches("@(mlx4_core|mlx5_core|mana)", driver);
}

static void warn_of_interfaces(struct doctor *doctor, const char *pci)
{
    json_t *names = machine_list(&doctor->machine, DEVICES "/%s/net", pci);
    for (size_t i = 0; i < json_array_size(names); i++)
        doctor_fix(doctor, "# the host loses %s, so do not log in through it",
                   json_string_value(json_array_get(names, i)));
    json_decref(names);
}

static void fix_binding(struct doctor *doctor, const char *pci)
{
    warn_of_interfaces(doctor, pci);
    doctor_fix(doctor, "modprobe vfio-pci && dpdk-devbind.py --bind=vfio-pci %s", pci);
    doctor_fix(doctor, "echo 'pci %s vfio-pci' >>/etc/dpdk/interfaces  # for each boot", pci);
}

static void check_driver(struct doctor *doctor, const char *pci, const char *driver)
{
    if (strcmp(driver, "vfio-pci") == 0) {
        doctor_find(doctor, "driver", VERDICT_OK, "%s is bound to vfio-pci", pci);
    } else if (is_bifurcated(driver)) {
        doctor_find(doctor, "driver", VERDICT_OK, "%s stays with %s, which DPDK works through", pci,
                    driver);
    } else if (matches("@(igb_uio|uio_pci_generic)", driver)) {
        doctor_find(doctor, "driver", VERDICT_WARNING,
                    "%s is bound to %s, which needs root and lets it write to any memory", pci,
                    driver);
        fix_binding(doctor, pci);
    } else {
        doctor_find(doctor, "driver", VERDICT_FAILED, "%s is bound to %s, not to vfio-pci", pci,
                    *driver ? driver : "no driver");
        fix_binding(doctor, pci);
    }
}

static void fix_iommu(struct doctor *doctor)
{
    const struct machine *machine = &doctor->machine;
    bool is_intel = *machine_line(machine, "GenuineIntel", "/proc/cpuinfo").text;
    doctor_fix(doctor, "# turn on %s in the firmware; a virtual machine needs a virtual IOMMU",
               is_intel ? "VT-d" : "the IOMMU");
    if (*machine_line(machine, "iommu=off", "/proc/cmdline").text)
        doctor_fix(doctor, "# take the parameter that ends in iommu=off out of /etc/default/grub");
    if (is_intel && !*machine_line(machine, "intel_iommu=on", "/proc/cmdline").text)
        doctor_fix_at_boot(doctor, "intel_iommu=on iommu=pt");
}

/* VFIO takes a group only if the kernel does DMA through none of its devices. */
static void check_group(struct doctor *doctor, const char *pci, const char *group)
{
    json_t *members = machine_list(&doctor->machine, "/sys/kernel/iommu_groups/%s/devices", group);
    bool is_free = true;
    for (size_t i = 0; i < json_array_size(members); i++) {
        const char *other = json_string_value(json_array_get(members, i));
        struct escaped_text driver = driver_of(doctor, other);
        if (strcmp(other, pci) == 0 || matches("?(vfio-pci|pci-stub|pcieport)", driver.text))
            continue;
        is_free = false;
        doctor_find(doctor, "iommu", VERDICT_FAILED, "%s shares group %s with %s, which %s holds",
                    pci, group, other, driver.text);
        doctor_fix(doctor, "# move the NIC to another slot, or give up the other device too");
        if (matches(PCI_ADDRESS, other))
            fix_binding(doctor, other);
    }
    if (is_free)
        doctor_find(doctor, "iommu", VERDICT_OK, "%s is in group %s, which VFIO can take", pci,
                    group);
    json_decref(members);
}

static void check_iommu(struct doctor *doctor, const char *pci, const char *driver)
{
    const struct machine *machine = &doctor->machine;
    struct escaped_text group =
        text_escape_string(machine_link(machine, DEVICES "/%s/iommu_group", pci).text);
    if (is_bifurcated(driver)) {
        doctor_find(doctor, "iommu", VERDICT_SKIPPED, "%s needs none", pci);
    } else if (!*group.text) {
        doctor_find(doctor, "iommu", matches("*uio*", driver) ? VERDICT_WARNING : VERDICT_FAILED,
                    "%s is behind no IOMMU, which vfio-pci needs", pci);
        fix_iommu(doctor);
    } else if (*machine_line(machine, "noiommu", "/sys/kernel/iommu_groups/%s/name", group.text)
                    .text) {
        doctor_find(doctor, "iommu", VERDICT_WARNING,
                    "%s is in VFIO's no-IOMMU mode, which needs root and lets it write to any "
                    "memory",
                    pci);
        fix_iommu(doctor);
    } else {
        check_group(doctor, pci, group.text);
    }
}

static void check_node(struct doctor *doctor, const char *pci)
{
    struct machine_text text = machine_line(&doctor->machine, "", DEVICES "/%s/numa_node", pci);
    uint32_t node;
    if (!text_parse_number(text.text, strlen(text.text), CPU_SETSIZE - 1, &node)) {
        doctor_find(doctor, "numa", VERDICT_OK, "%s is tied to no node", pci); /* it reads -1 */
        return;
    }
    CPU_SET(node, &doctor->nodes);
    cpu_set_t near = doctor_cpus_of_node(doctor, node);
    cpu_set_t far = cpus_without(&doctor->workers, &near);
    if (CPU_COUNT(&far) == 0) {
        doctor_find(doctor, "numa", VERDICT_OK, "%s is on node %u, with CPUs %s", pci, node,
                    cpus_format(&near).text);
        return;
    }
    doctor_find(doctor, "numa", VERDICT_WARNING, "%s is on node %u, but workers on CPUs %s are not",
                pci, node, cpus_format(&far).text);
    doctor_fix(doctor, "# choose the CPUs of shuntd's -l from %s", cpus_format(&near).text);
}

/* DPDK takes a PCI address without its domain, and in either case. */
static bool read_pci_address(const char *device, char *pci, size_t size)
{
    if (!matches(PCI_ADDRESS, device))
        return false;
    unsigned long parts[4] = {0};
    char *rest = NULL;
    for (size_t i = matches("*:*:*", device) ? 0 : 1; i < ARRAY_SIZE(parts); i++)
        parts[i] = strtoul(rest ? rest + 1 : device, &rest, 16);
    snprintf(pci, size, "%04lx:%02lx:%02lx.%lx", parts[0], parts[1], parts[2], parts[3]);
    return true;
}

void doctor_check_device(struct doctor *doctor, const char *device)
{
    char pci[80];
    if (!read_pci_address(device, pci, sizeof pci)) {
        /* The names of DPDK's virtual Ethernet devices start so. */
        bool is_virtual = matches("@(net|eth)_*", device);
        doctor_find(doctor, "driver", is_virtual ? VERDICT_SKIPPED : VERDICT_FAILED, "%s is %s",
                    text_escape_string(device).text,
                    is_virtual ? "a virtual device; name any NIC under it with --device"
                               : "neither a PCI address nor a virtual device");
        if (!is_virtual)
            doctor_fix(doctor, "dpdk-devbind.py --status-dev net");
        return;
    }
    if (!is_network_device(doctor, pci)) {
        doctor_find(doctor, "driver", VERDICT_FAILED, "there is no network device at %s", pci);
        doctor_fix(doctor, "dpdk-devbind.py --status-dev net");
        return;
    }
    struct escaped_text driver = driver_of(doctor, pci);
    check_iommu(doctor, pci, driver.text);
    check_driver(doctor, pci, driver.text);
    check_node(doctor, pci);
}

void doctor_check_bound_devices(struct doctor *doctor)
{
    json_t *devices = machine_list(&doctor->machine, DEVICES);
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const char *pci = json_string_value(json_array_get(devices, i));
        if (is_network_device(doctor, pci) && strcmp(driver_of(doctor, pci).text, "vfio-pci") == 0)
            doctor_check_device(doctor, pci);
    }
    json_decref(devices);
    if (json_array_size(doctor->findings) > 0)
        return;
    doctor_find(doctor, "driver", VERDICT_FAILED, "no network device is bound to vfio-pci");
    doctor_fix(doctor, "dpdk-devbind.py --status-dev net  # choose one, and pass it as --device");
}

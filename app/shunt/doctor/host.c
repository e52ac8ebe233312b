/* What `shunt doctor` asks of the host: the workers' CPUs, and hugepages on the nodes in use. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "doctor.h"

cpu_set_t doctor_cpus_of_node(const struct doctor *doctor, size_t node)
{
    char path[64];
    snprintf(path, sizeof path, "node/node%zu/cpulist", node);
    return machine_set(&doctor->machine, path);
}

static void gather_nodes(struct doctor *doctor)
{
    cpu_set_t nodes = machine_set(&doctor->machine, "node/online");
    for (size_t node = 0; node < CPU_SETSIZE; node++) {
        if (!CPU_ISSET(node, &nodes))
            continue;
        cpu_set_t cpus = doctor_cpus_of_node(doctor, node);
        CPU_AND(&cpus, &cpus, &doctor->workers);
        if (CPU_COUNT(&cpus) > 0)
            CPU_SET(node, &doctor->nodes);
    }
}

/* The workers' CPUs, and the other hardware threads of their cores. */
static cpu_set_t whole_cores(struct doctor *doctor)
{
    cpu_set_t all = doctor->workers;
    cpu_set_t seen = {0};
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &doctor->workers) || CPU_ISSET(cpu, &seen))
            continue;
        char path[64];
        snprintf(path, sizeof path, "cpu/cpu%zu/topology/thread_siblings_list", cpu);
        cpu_set_t core = machine_set(&doctor->machine, path);
        CPU_OR(&all, &all, &core);
        CPU_OR(&seen, &seen, &core);
        CPU_AND(&core, &core, &doctor->workers);
        if (CPU_COUNT(&core) > 1) {
            doctor_find(doctor, "cpus", VERDICT_WARNING, "workers on CPUs %s share one core",
                        cpus_format(&core).text);
            doctor_fix(doctor, "lscpu --extended  # give each worker a CORE of its own");
        }
    }
    return all;
}

static void check_isolation(struct doctor *doctor)
{
    cpu_set_t wanted = whole_cores(doctor);
    cpu_set_t isolated = machine_set(&doctor->machine, "cpu/isolated");
    cpu_set_t shared = cpus_without(&wanted, &isolated);
    struct machine_text list = cpus_format(&wanted);
    if (CPU_COUNT(&shared) == 0) {
        doctor_find(doctor, "isolation", VERDICT_OK, "CPUs %s are isolated", list.text);
        return;
    }
    doctor_find(doctor, "isolation", VERDICT_WARNING,
                "other tasks may run on CPUs %s, and delay a worker", cpus_format(&shared).text);
    if (CPU_ISSET(0, &wanted)) {
        doctor_fix(doctor, "# keep the workers off the core of CPU 0, which the kernel needs");
        return;
    }
    char parameters[4 * sizeof list.text];
    snprintf(parameters, sizeof parameters, "isolcpus=%s nohz_full=%s rcu_nocbs=%s", list.text,
             list.text, list.text);
    doctor_fix_at_boot(doctor, parameters);
}

void doctor_check_workers(struct doctor *doctor)
{
    cpu_set_t online = machine_set(&doctor->machine, "cpu/online");
    cpu_set_t missing = cpus_without(&doctor->workers, &online);
    gather_nodes(doctor);
    if (CPU_COUNT(&doctor->workers) == 0) {
        doctor_find(doctor, "isolation", VERDICT_SKIPPED,
                    "pass --cpus to check where the workers run");
    } else if (CPU_COUNT(&missing) > 0) {
        doctor_find(doctor, "cpus", VERDICT_FAILED, "CPUs %s are not online",
                    cpus_format(&missing).text);
        doctor_fix(doctor, "# choose the CPUs of shuntd's -l from %s", cpus_format(&online).text);
    } else {
        check_isolation(doctor);
    }
}

/* In megabytes, of the file system if it is mounted and otherwise the kernel's default. */
static uint64_t check_mount(struct doctor *doctor)
{
    const char *directory = doctor->huge_directory;
    struct escaped_text shown = text_escape_string(directory);
    char needle[PATH_MAX];
    snprintf(needle, sizeof needle, " %s hugetlbfs ", directory);
    struct machine_text mount = machine_line(&doctor->machine, needle, "/proc/mounts");
    const char *size = strstr(mount.text, "pagesize=");
    if (size) /* the kernel writes it in M from a megabyte up */
        return strtoull(size + strlen("pagesize="), NULL, 10);

    doctor_find(doctor, "hugepages", VERDICT_FAILED, "no hugetlbfs is mounted on %s", shown.text);
    doctor_fix(doctor, "dpdk-hugepages.py --mount --directory %s",
               shown.text[strspn(shown.text, "/-_.0123456789abcdefghijklmnopqrstuvwxyzGM")]
                   ? "DIRECTORY"
                   : shown.text);
    struct machine_text line = machine_line(&doctor->machine, "Hugepagesize:", "/proc/meminfo");
    return strtoull(line.text + strcspn(line.text, "0123456789"), NULL, 10) / 1024;
}

/* `node` is negative for the machine as a whole. */
static uint64_t count_pages(const struct doctor *doctor, int node, uint64_t page_mb,
                            const char *file)
{
    char directory[64] = "kernel/mm";
    if (node >= 0)
        snprintf(directory, sizeof directory, "devices/system/node/node%d", node);
    return strtoull(machine_line(&doctor->machine, "",
                                 "/sys/%s/hugepages/hugepages-%" PRIu64 "kB/%s", directory,
                                 page_mb * 1024, file)
                        .text,
                    NULL, 10);
}

/* dpdk.conf takes a count for each node in turn, or one to spread over all. */
static void fix_pages_at_boot(struct doctor *doctor, uint64_t page_mb, uint64_t pages)
{
    char counts[512] = "";
    cpu_set_t left = doctor->nodes;
    if (CPU_COUNT(&left) > 0)
        left = machine_set(&doctor->machine, "node/online");
    for (size_t node = 0, used = 0; (node == 0 || CPU_COUNT(&left) > 0) && used < sizeof counts;
         node++) {
        bool is_used = CPU_COUNT(&doctor->nodes) == 0 || CPU_ISSET(node, &doctor->nodes);
        used += (size_t)snprintf(counts + used, sizeof counts - used, "%s%" PRIu64, node ? " " : "",
                                 is_used ? pages : 0);
        CPU_CLR(node, &left);
    }
    doctor_fix(doctor,
               "echo 'NR_%" PRIu64 "%s_PAGES=\"%s\"' >>/etc/dpdk/dpdk.conf  # for each boot",
               page_mb % 1024 ? page_mb : page_mb / 1024, page_mb % 1024 ? "M" : "G", counts);
}

static void check_pages(struct doctor *doctor, int node, uint64_t page_mb)
{
    char place[32] = "the host";
    char option[32] = "";
    if (node >= 0) {
        snprintf(place, sizeof place, "node %d", node);
        snprintf(option, sizeof option, " --node %d", node);
    }
    uint64_t wanted = howmany(doctor->megabytes, page_mb);
    uint64_t reserved = count_pages(doctor, node, page_mb, "nr_hugepages");
    uint64_t unused = count_pages(doctor, node, page_mb, "free_hugepages");
    enum verdict verdict = unused < wanted ? VERDICT_WARNING : VERDICT_OK;
    doctor_find(doctor, "hugepages", reserved < wanted ? VERDICT_FAILED : verdict,
                "%s has %" PRIu64 " MB in pages of %" PRIu64 " MB, and %" PRIu64
                " MB are free; %u MB are wanted",
                place, reserved * page_mb, page_mb, unused * page_mb, doctor->megabytes);
    if (unused >= wanted)
        return;
    if (reserved >= wanted)
        doctor_fix(doctor, "# nothing, if it is shuntd that uses them; otherwise:");
    wanted += reserved - MIN(unused, reserved);
    doctor_fix(doctor, "dpdk-hugepages.py --pagesize %" PRIu64 "M%s --reserve %" PRIu64 "M",
               page_mb, option, wanted * page_mb);
    fix_pages_at_boot(doctor, page_mb, wanted);
}

void doctor_check_hugepages(struct doctor *doctor)
{
    uint64_t page_mb = check_mount(doctor);
    if (page_mb == 0) {
        doctor_find(doctor, "hugepages", VERDICT_FAILED, "the kernel has no hugepages");
        doctor_fix(doctor, "# boot a kernel that was built with CONFIG_HUGETLBFS");
        return;
    }
    if (CPU_COUNT(&doctor->nodes) == 0)
        check_pages(doctor, -1, page_mb);
    for (size_t node = 0; node < CPU_SETSIZE; node++)
        if (CPU_ISSET(node, &doctor->nodes))
            check_pages(doctor, (int)node, page_mb);
}

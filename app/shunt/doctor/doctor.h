/* The checks of `shunt doctor`, and what they share. Main thread. */
#pragma once

#include <stdint.h>

#include "machine.h"

enum verdict {
    VERDICT_OK,
    VERDICT_SKIPPED,
    VERDICT_WARNING, /* shuntd runs, but more slowly or less safely than it could */
    VERDICT_FAILED,
};

struct doctor {
    struct machine machine;
    const char *huge_directory;
    uint32_t megabytes; /* wanted on each node in use */
    cpu_set_t workers;  /* empty if unknown */
    cpu_set_t nodes;    /* those in use, which the checks of devices and workers gather */
    json_t *findings;
    bool has_failed;
};

void doctor_find(struct doctor *doctor, const char *check, enum verdict verdict, const char *format,
                 ...) PRINTF_LIKE(4, 5);

/* Adds a line of shell, a command or a comment, to the last finding. */
void doctor_fix(struct doctor *doctor, const char *format, ...) PRINTF_LIKE(2, 3);
void doctor_fix_at_boot(struct doctor *doctor, const char *kernel_parameters);

/* Driver, IOMMU and NUMA node. `device` is as a <port> names it. */
void doctor_check_device(struct doctor *doctor, const char *device);
/* The same for each network device that is bound to vfio-pci. */
void doctor_check_bound_devices(struct doctor *doctor);

void doctor_check_workers(struct doctor *doctor);
/* After the others, which find the nodes. */
void doctor_check_hugepages(struct doctor *doctor);

/* Empty on a kernel without NUMA. */
cpu_set_t doctor_cpus_of_node(const struct doctor *doctor, size_t node);

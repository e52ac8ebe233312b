/* shunt doctor: whether this host is ready for shuntd, and the commands that would make it so. */
#include "doctor.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "command.h"
#include "config/config.h"

void doctor_find(struct doctor *doctor, const char *check, enum verdict verdict, const char *format,
                 ...)
{
    static const char *const names[] = {"ok", "skipped", "warning", "failed"};
    va_list arguments;
    va_start(arguments, format);
    json_t *text = json_vsprintf(format, arguments);
    va_end(arguments);
    json_array_append_new(doctor->findings,
                          command_need(json_pack("{s:s, s:s, s:o, s:[]}", "check", check, "verdict",
                                                 names[verdict], "finding", text, "fix")));
    doctor->has_failed |= verdict == VERDICT_FAILED;
}

void doctor_fix(struct doctor *doctor, const char *format, ...)
{
    json_t *last = json_array_get(doctor->findings, json_array_size(doctor->findings) - 1);
    va_list arguments;
    va_start(arguments, format);
    json_array_append_new(json_object_get(last, "fix"), json_vsprintf(format, arguments));
    va_end(arguments);
}

void doctor_fix_at_boot(struct doctor *doctor, const char *kernel_parameters)
{
    doctor_fix(doctor, "# add to GRUB_CMDLINE_LINUX in /etc/default/grub: %s", kernel_parameters);
    doctor_fix(doctor, "update-grub  # and reboot");
}

static const char *text_of(const json_t *finding, const char *key)
{
    return json_string_value(json_object_get(finding, key));
}

static void print_findings(const json_t *findings)
{
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        const json_t *fix = json_object_get(finding, "fix");
        printf("%-8s %-10s %s\n", text_of(finding, "verdict"), text_of(finding, "check"),
               text_of(finding, "finding"));
        for (size_t line = 0; line < json_array_size(fix); line++)
            printf("%22s%s\n", "", json_string_value(json_array_get(fix, line)));
    }
}

/* As in DPDK, the lcore that is written first is the main one. */
static bool read_workers(const char *lcores, cpu_set_t *workers)
{
    if (!cpus_parse(lcores, workers) || CPU_COUNT(workers) < 2)
        return false;
    CPU_CLR(strtoul(lcores, NULL, 10), workers);
    return true;
}

static bool check_devices(struct doctor *doctor, const char *path, struct command_list *devices,
                          struct error *error)
{
    struct config *config = path ? config_load(path, error) : NULL;
    if (path && !config)
        return false;
    for (size_t i = 0; config && i < config->port_count; i++)
        doctor_check_device(doctor, config->ports[i].device);
    for (size_t i = 0; i < devices->count; i++)
        doctor_check_device(doctor, devices->values[i]);
    if (json_array_size(doctor->findings) == 0)
        doctor_check_bound_devices(doctor);
    config_free(config);
    return true;
}

static bool has_sysfs(const struct machine *machine, struct error *error)
{
    cpu_set_t online = machine_set(machine, "cpu/online");
    return CPU_COUNT(&online) > 0 ||
           error_set(error, "cannot read %s/sys/devices/system/cpu/online",
                     text_escape_string(machine->root).text);
}

int command_doctor(const struct command *command, int argc, char **argv)
{
    struct doctor doctor = {.machine.root = "", .huge_directory = "/dev/hugepages"};
    struct command_list devices = {0};
    const char *path = NULL;
    const char *lcores = NULL;
    const char *memory = "2048";
    bool json = false;
    const struct command_option options[] = {
        {"config", "check the devices of its ports", "FILE", .value = &path},
        {"device", "check this device too; may be repeated", "PCI", .list = &devices},
        {"cpus", "what shuntd gets as -l: the control CPU, then the workers'", "LIST",
         .value = &lcores},
        {"memory", "the hugepages wanted on each NUMA node in use (2048)", "MB", .value = &memory},
        {"huge-dir", "where they are mounted (/dev/hugepages)", "DIRECTORY",
         .value = &doctor.huge_directory},
        {"sysroot", "read a copy of another host's /sys and /proc", "DIRECTORY",
         .value = &doctor.machine.root},
        {"json", "print JSON", .flag = &json},
        {0},
    };
    command_parse(command, options, argc, argv);
    if (lcores && !read_workers(lcores, &doctor.workers))
        exit(command_usage_error(command, "--cpus takes two or more CPUs below %d, such as 2-5,8",
                                 CPU_SETSIZE));
    if (!text_parse_number(memory, strlen(memory), UINT32_MAX, &doctor.megabytes))
        exit(command_usage_error(command, "--memory takes a number of megabytes"));

    struct error error;
    doctor.findings = command_need(json_array());
    bool is_checked =
        has_sysfs(&doctor.machine, &error) && check_devices(&doctor, path, &devices, &error);
    if (is_checked) {
        doctor_check_workers(&doctor);
        doctor_check_hugepages(&doctor);
    }
    if (!is_checked)
        command_fail(&error);
    else if (json)
        command_print_json(
            json_pack("{s:b, s:O}", "ready", !doctor.has_failed, "findings", doctor.findings));
    else
        print_findings(doctor.findings);
    json_decref(doctor.findings);
    free(devices.values);
    return is_checked && !doctor.has_failed ? EXIT_SUCCESS : EXIT_FAILURE;
}

#include "machine.h"

#include <dirent.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "command.h"

static PRINTF_LIKE(2, 0) struct machine_text
    path_of(const struct machine *machine, const char *format, va_list arguments)
{
    struct machine_text path;
    size_t used = (size_t)snprintf(path.text, sizeof path.text / 2, "%s", machine->root);
    used = MIN(used, sizeof path.text / 2 - 1);
    vsnprintf(path.text + used, sizeof path.text - used, format, arguments);
    return path;
}

static struct machine_text find_line(const char *path, const char *needle)
{
    struct machine_text line;
    FILE *file = fopen(path, "re");
    bool is_found = false;
    while (file && !is_found && fgets(line.text, sizeof line.text, file))
        is_found = strstr(line.text, needle);
    if (file)
        fclose(file);
    line.text[is_found ? strcspn(line.text, "\n") : 0] = '\0';
    return line;
}

struct machine_text machine_line(const struct machine *machine, const char *needle,
                                 const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct machine_text path = path_of(machine, format, arguments);
    va_end(arguments);
    return find_line(path.text, needle);
}

struct machine_text machine_link(const struct machine *machine, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct machine_text path = path_of(machine, format, arguments);
    va_end(arguments);
    struct machine_text target = {""};
    if (readlink(path.text, target.text, sizeof target.text - 1) > 0)
        memmove(target.text, basename(target.text), strlen(basename(target.text)) + 1);
    return target;
}

json_t *machine_list(const struct machine *machine, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct machine_text path = path_of(machine, format, arguments);
    va_end(arguments);
    json_t *names = command_need(json_array());
    struct dirent **entries = NULL;
    for (int i = 0, count = scandir(path.text, &entries, NULL, alphasort); i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            json_array_append_new(names, json_string(text_escape_string(entries[i]->d_name).text));
        free(entries[i]);
    }
    free(entries);
    return names;
}

cpu_set_t machine_set(const struct machine *machine, const char *path)
{
    cpu_set_t set;
    if (!cpus_parse(machine_line(machine, "", "/sys/devices/system/%s", path).text, &set))
        CPU_ZERO(&set); /* nohz_full may hold "(null)" */
    return set;
}

bool cpus_parse(const char *list, cpu_set_t *cpus)
{
    CPU_ZERO(cpus);
    while (*list) {
        size_t length = strcspn(list, ",");
        size_t to_dash = strcspn(list, ",-");
        size_t from_dash = to_dash < length ? to_dash + 1 : 0;
        uint32_t first;
        uint32_t last;
        if (!text_parse_number(list, to_dash, CPU_SETSIZE - 1, &first) ||
            !text_parse_number(list + from_dash, length - from_dash, CPU_SETSIZE - 1, &last) ||
            last < first)
            return false;
        for (size_t cpu = first; cpu <= last; cpu++)
            CPU_SET(cpu, cpus);
        list += length + (list[length] == ',');
    }
    return true;
}

struct machine_text cpus_format(const cpu_set_t *cpus)
{
    struct machine_text list = {""};
    size_t used = 0;
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        bool follows = cpu > 0 && CPU_ISSET(cpu - 1, cpus);
        if (!CPU_ISSET(cpu, cpus) || (follows && CPU_ISSET(cpu + 1, cpus)))
            continue;
        const char *separator = follows ? "-" : ",";
        used += (size_t)snprintf(list.text + used, sizeof list.text - used, "%s%zu",
                                 used ? separator : "", cpu);
    }
    return list;
}

cpu_set_t cpus_without(const cpu_set_t *cpus, const cpu_set_t *others)
{
    cpu_set_t rest;
    CPU_AND(&rest, cpus, others);
    CPU_XOR(&rest, cpus, &rest);
    return rest;
}

/* shunt stats: the daemon's counters, summed over its workers. */
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "remote.h"

enum {
    NAME_WIDTH = 28,
    VALUE_WIDTH = 14,
};

static void print_row(int indent, const char *name, json_int_t value)
{
    printf("%*s%-*s%*lld\n", indent, "", NAME_WIDTH - indent, text_escape_string(name).text,
           VALUE_WIDTH, value);
}

/* Their sum, then those that occurred. */
static void print_reasons(const char *name, json_t *reasons)
{
    const char *reason;
    json_t *count;
    json_int_t sum = 0;
    json_object_foreach (reasons, reason, count)
        sum += json_integer_value(count);
    print_row(2, name, sum);
    json_object_foreach (reasons, reason, count)
        if (json_integer_value(count) != 0)
            print_row(4, reason, json_integer_value(count));
}

static void print_stats(json_t *stats)
{
    const char *title;
    json_t *group;
    json_object_foreach (stats, title, group) {
        puts(text_escape_string(title).text);
        const char *name;
        json_t *value;
        json_object_foreach (group, name, value) {
            if (json_is_object(value))
                print_reasons(name, value);
            else
                print_row(2, name, json_integer_value(value));
        }
    }
}

int command_stats(const struct command *command, int argc, char **argv)
{
    json_decref(remote_report(command, argc, argv, print_stats));
    return EXIT_SUCCESS;
}

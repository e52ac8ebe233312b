#include "common/command_line.h"

#include <assert.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum {
    FIRST_OPTION = 256, /* getopt_long() returns this plus an option's position */
    HELP_COLUMN = 28,
};

struct reading {
    const struct command_option *options;
    bool given[COMMAND_MAX_OPTIONS];
    struct error *error;
};

static bool take_option(struct reading *reading, int position, const char *value)
{
    const struct command_option *option = &reading->options[position];
    struct command_list *list = option->list;
    if (list) {
        const char **values = reallocarray(list->values, list->count + 1, sizeof *values);
        if (!values)
            return error_set(reading->error, "out of memory");
        list->values = values;
        values[list->count++] = value;
    } else if (option->flag) {
        *option->flag = true;
    } else if (reading->given[position]) {
        return error_set(reading->error, "--%s is given twice", option->name);
    } else {
        *option->value = value;
    }
    reading->given[position] = true;
    return true;
}

static bool take_operand(struct reading *reading, const char *operand)
{
    for (int i = 0; reading->options[i].name; i++)
        if (!*reading->options[i].name)
            return take_option(reading, i, operand);
    return error_set(reading->error, "unexpected argument \"%s\"",
                     text_escape_string(operand).text);
}

static bool check_required(const struct reading *reading)
{
    for (int i = 0; reading->options[i].name; i++) {
        const struct command_option *option = &reading->options[i];
        if (option->required && !reading->given[i])
            return error_set(reading->error, "%s%s is required", *option->name ? "--" : "",
                             *option->name ? option->name : option->value_name);
    }
    return true;
}

enum command_line command_line_read(const struct command_option *options, int argc, char **argv,
                                    struct error *error)
{
    struct reading reading = {.options = options, .error = error};
    struct option known[COMMAND_MAX_OPTIONS + 2] = {{"help", no_argument, NULL, 'h'}};
    for (int i = 0, count = 1; options[i].name; i++) {
        assert(i < COMMAND_MAX_OPTIONS);
        int argument = options[i].flag ? no_argument : required_argument;
        if (*options[i].name)
            known[count++] = (struct option){options[i].name, argument, NULL, FIRST_OPTION + i};
    }

    /* glibc keeps the mode of its first call, so "-" here would hand EAL operands as options. */
    bool is_fine = true;
    for (bool has_options = true; is_fine && optind < argc;) {
        int at = optind;
        int found = has_options ? getopt_long(argc, argv, "+:h", known, NULL) : -1;
        if (found == 'h')
            return COMMAND_LINE_HELP;
        if (found >= FIRST_OPTION)
            is_fine = take_option(&reading, found - FIRST_OPTION, optarg);
        else if (found != -1)
            is_fine = error_set(error, "%s %s", text_escape_string(argv[at]).text,
                                found == ':' ? "needs a value" : "is not an option");
        else if (optind == at)
            is_fine = take_operand(&reading, argv[optind++]);
        else
            has_options = false; /* it has passed "--" */
    }
    optind = 1;
    return is_fine && check_required(&reading) ? COMMAND_LINE_READ : COMMAND_LINE_WRONG;
}

int command_line_divider(int argc, char **argv)
{
    int at = 1;
    while (at < argc && strcmp(argv[at], "--") != 0)
        at++;
    return at;
}

void command_line_print_option(const struct command_option *option)
{
    int width = *option->name ? printf("  --%s %s", option->name, option->value_name ?: "")
                              : printf("  %s", option->value_name);
    printf("%*s%s", width < HELP_COLUMN - 1 ? HELP_COLUMN - width : 1, "", option->help);
}

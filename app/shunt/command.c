#include "command.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

int command_usage_error(const struct command *command, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "shunt %s: ", command->name);
    vfprintf(stderr, format, arguments);
    fprintf(stderr, "\nTry 'shunt %s --help'.\n", command->name);
    va_end(arguments);
    return EXIT_USAGE;
}

int command_fail(const struct error *error)
{
    fprintf(stderr, "shunt: %s\n", error->text);
    return EXIT_FAILURE;
}

void *command_need(void *allocated)
{
    if (!allocated)
        exit(command_fail(&(struct error){"out of memory"}));
    return allocated;
}

int command_print_json(json_t *json)
{
    if (!json)
        return command_fail(&(struct error){"out of memory"});
    /* main() notices a write that failed. */
    (void)json_dumpf(json, stdout, JSON_INDENT(2));
    putchar('\n');
    json_decref(json);
    return EXIT_SUCCESS;
}

static void print_help(const struct command *command, const struct command_option *options)
{
    printf("Usage: shunt %s", command->name);
    for (const struct command_option *option = options; option->name; option++)
        if (!*option->name)
            printf(" %s...", option->value_name);
        else if (option->required)
            printf(" --%s %s", option->name, option->value_name);
    printf(" [OPTION]...\n%s.\n\n", command->summary);

    for (const struct command_option *option = options; option->name; option++) {
        command_line_print_option(option);
        putchar('\n');
    }
}

void command_parse(const struct command *command, const struct command_option *options, int argc,
                   char **argv)
{
    struct error error;
    enum command_line outcome = command_line_read(options, argc, argv, &error);
    if (outcome == COMMAND_LINE_WRONG)
        exit(command_usage_error(command, "%s", error.text));
    if (outcome == COMMAND_LINE_HELP) {
        print_help(command, options);
        exit(EXIT_SUCCESS);
    }
}

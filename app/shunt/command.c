#include "command.h"

#include <assert.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

enum {
    MAX_OPTIONS = 32,
    OPERAND = 1,        /* what getopt_long() returns for one */
    FIRST_OPTION = 256, /* and for an option, this plus its position */
};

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
        int width = *option->name ? printf("  --%s %s", option->name, option->value_name ?: "")
                                  : printf("  %s", option->value_name);
        printf("%*s%s\n", width < 27 ? 28 - width : 1, "", option->help);
    }
}

/* Returns false if the option was given before, and may not be repeated. */
static bool take_option(const struct command_option *option, const char *value, bool *given)
{
    struct command_list *list = option->list;
    if (list) {
        list->values =
            command_need(reallocarray(list->values, list->count + 1, sizeof *list->values));
        list->values[list->count++] = value;
    } else if (option->flag) {
        *option->flag = true;
    } else if (*given) {
        return false;
    } else {
        *option->value = value;
    }
    *given = true;
    return true;
}

static void take_operand(const struct command *command, const struct command_option *options,
                         const char *operand, bool *given)
{
    while (options->name && *options->name) {
        options++;
        given++;
    }
    if (!options->name)
        exit(command_usage_error(command, "unexpected argument \"%s\"",
                                 text_escape_string(operand).text));
    take_option(options, operand, given);
}

void command_parse(const struct command *command, const struct command_option *options, int argc,
                   char **argv)
{
    struct option known[MAX_OPTIONS + 2] = {{"help", no_argument, NULL, 'h'}};
    bool given[MAX_OPTIONS] = {false};
    for (int i = 0, count = 1; options[i].name; i++) {
        assert(i < MAX_OPTIONS);
        int argument = options[i].flag ? no_argument : required_argument;
        if (*options[i].name)
            known[count++] = (struct option){options[i].name, argument, NULL, FIRST_OPTION + i};
    }

    for (int found, at = optind; (found = getopt_long(argc, argv, "-:h", known, NULL)) != -1;
         at = optind) {
        if (found == 'h') {
            print_help(command, options);
            exit(EXIT_SUCCESS);
        }
        if (found == OPERAND) {
            take_operand(command, options, optarg, given);
            continue;
        }
        const char *problem = found == ':' ? "needs a value" : "is not an option";
        if (found >= FIRST_OPTION) {
            if (take_option(&options[found - FIRST_OPTION], optarg, &given[found - FIRST_OPTION]))
                continue;
            problem = "is given twice";
        }
        exit(command_usage_error(command, "%s %s", text_escape_string(argv[at]).text, problem));
    }

    while (optind < argc)
        take_operand(command, options, argv[optind++], given);
    for (int i = 0; options[i].name; i++)
        if (options[i].required && !given[i])
            exit(command_usage_error(command, "%s%s is required", *options[i].name ? "--" : "",
                                     *options[i].name ? options[i].name : options[i].value_name));
}

/* shunt resolve: a Broker Configuration service that gets its routes from a site's own command. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <wordexp.h>

#include "base/clock.h"
#include "base/list.h"
#include "base/text.h"
#include "child.h"
#include "client/buffer.h"
#include "control/notice.h"
#include "party.h"

enum {
    MAX_RUNNING = 16,
    MAX_WORDS = 64,
    MAX_ANSWER_BYTES = 64 << 10,
    LOOKUP_LIMIT_MS = 20000, /* a forwarder waits for 30 s */
    CODE_NO_ROUTE = 1,
};

struct lookup {
    struct list member;
    struct shunt_dialog *dialog;
    char *service;
    uint64_t deadline;
    pid_t child; /* 0 unless it runs */
    int output;  /* -1 until it has started */
    struct buffer answer;
    bool is_unwritable;
};

struct resolving {
    struct party party;
    wordexp_t words;
    struct list lookups; /* oldest first */
};

static void free_lookup(struct lookup *lookup)
{
    if (!lookup)
        return;
    if (lookup->child)
        child_kill(lookup->child);
    if (lookup->output >= 0)
        close(lookup->output);
    shunt_set_context(lookup->dialog, NULL);
    list_remove(&lookup->member);
    buffer_free(&lookup->answer);
    free(lookup->service);
    free(lookup);
}

static void fail_lookup(struct resolving *resolving, struct lookup *lookup, const char *cause)
{
    party_say(&resolving->party, "no route for \"%s\": %s",
              text_escape_string(lookup->service).text, cause);
    shunt_fail(lookup->dialog, CODE_NO_ROUTE, cause);
    free_lookup(lookup);
}

static void add_route(const struct route_definition *given, void *owner)
{
    struct lookup *lookup = owner;
    struct route_definition route = *given;
    route.service = route.service ?: lookup->service;
    char *xml = notice_write_route(&route);
    lookup->is_unwritable |= !xml || !buffer_append(&lookup->answer, xml, strlen(xml));
    free(xml);
}

/* Each is ADDRESS [BROKER_INSTANCE [MIRROR_ADDRESS]]. */
static bool add_lines(struct lookup *lookup, char *text, struct error *error)
{
    static const char blanks[] = " \t\r";
    int number = 1;
    for (char *line, *rest; (line = strsep(&text, "\n")); number++) {
        struct route_definition route = {.address = strtok_r(line, blanks, &rest)};
        if (!route.address)
            continue;
        route.broker_instance = strtok_r(NULL, blanks, &rest);
        route.mirror_address = strtok_r(NULL, blanks, &rest);
        if (strncasecmp(route.address, "tcp://", strlen("tcp://")) != 0 ||
            (route.broker_instance && !guid_parse(route.broker_instance, &(struct guid){{0}})) ||
            strtok_r(NULL, blanks, &rest))
            return error_set(error,
                             "line %d of the command's output is not "
                             "tcp://HOST:PORT [BROKER_INSTANCE [MIRROR_ADDRESS]]",
                             number);
        add_route(&route, lookup);
    }
    return true;
}

static bool answer(struct lookup *lookup, struct error *error)
{
    static char text[MAX_ANSWER_BYTES + 2];
    ssize_t length = read(lookup->output, text, MAX_ANSWER_BYTES + 1);
    length = MAX(length, 0);
    text[length] = '\0';
    bool is_xml = strchr(text, '<');
    if (length <= MAX_ANSWER_BYTES &&
        !(is_xml ? notice_read_routes(text, (size_t)length, add_route, lookup, error)
                 : add_lines(lookup, text, error)))
        return false;
    if (MAX((size_t)length, buffer_length(&lookup->answer)) > MAX_ANSWER_BYTES)
        return error_set(error, "the answer is longer than the limit of 64 KiB");
    if (lookup->is_unwritable)
        return error_set(error, "the command's output is not text in UTF-8");
    if (buffer_length(&lookup->answer) == 0)
        return error_set(error, "the command printed none");

    struct shunt_error cause;
    if (!shunt_send(lookup->dialog, NOTICE_ROUTES, buffer_front(&lookup->answer),
                    buffer_length(&lookup->answer), &cause))
        return error_set(error, "%s", cause.text);
    shunt_end(lookup->dialog);
    return true;
}

/* The pipe holds more than any answer, so it is read only when the command has ended. */
static bool start(const wordexp_t *words, struct lookup *lookup, struct error *error)
{
    if (lookup->service[0] == '-' && strcmp(words->we_wordv[words->we_wordc - 1], "--") != 0)
        return error_set(error, "the command would take this name for an option, as it does not "
                                "end in --");
    char *arguments[MAX_WORDS + 2] = {0};
    memcpy(arguments, words->we_wordv, words->we_wordc * sizeof *arguments);
    arguments[words->we_wordc] = lookup->service;

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_set(error, "cannot make a pipe: %s", strerror(errno));
    lookup->output = ends[0];
    (void)fcntl(ends[0], F_SETFL, O_NONBLOCK);
    (void)fcntl(ends[0], F_SETPIPE_SZ, 2 * MAX_ANSWER_BYTES);
    bool is_started = child_start(&lookup->child, arguments, "", 0, ends[1], error);
    close(ends[1]);
    return is_started;
}

/* Returns whether its command is running. */
static bool tend(struct resolving *resolving, struct lookup *lookup)
{
    struct error failure;
    if (lookup->child && child_has_ended(lookup->child, &failure)) {
        lookup->child = 0;
        if (!*failure.text && answer(lookup, &failure)) {
            free_lookup(lookup);
            return false;
        }
    } else if (clock_now_ms() >= lookup->deadline) {
        error_set(&failure, "the command did not end within 20 s, or printed over 64 KiB");
    } else if (lookup->child || start(&resolving->words, lookup, &failure)) {
        return true;
    }
    fail_lookup(resolving, lookup, failure.text);
    return false;
}

static void take_request(struct resolving *resolving, const struct shunt_event *request)
{
    struct error error = {"the message is no MissingRoute request"};
    char *service = notice_is_missing_route(request->type)
                        ? notice_read_missing_route(request->body, request->length, &error)
                        : NULL;
    struct lookup *lookup = service ? malloc(sizeof *lookup) : NULL;
    if (!lookup) {
        const char *cause = service ? "out of memory" : error.text;
        party_say(&resolving->party, "%s", cause);
        shunt_fail(request->dialog, CODE_NO_ROUTE, cause);
        free(service);
        return;
    }
    *lookup = (struct lookup){.dialog = request->dialog,
                              .service = service,
                              .deadline = clock_now_ms() + LOOKUP_LIMIT_MS,
                              .output = -1};
    list_append(&resolving->lookups, &lookup->member);
    shunt_set_context(request->dialog, lookup);
    shunt_acknowledge(request->dialog, request->sequence);
}

static void serve(struct resolving *resolving)
{
    while (!resolving->party.stop_signals) {
        party_wait(&resolving->party, -1, -1);
        for (struct shunt_event event; shunt_next(resolving->party.endpoint, &event);) {
            if (event.kind == SHUNT_CLOSED)
                free_lookup(event.context);
            else if (event.kind == SHUNT_MESSAGE && !event.context)
                take_request(resolving, &event);
        }
        int running = 0;
        LIST_EACH (link, &resolving->lookups)
            if ((running += tend(resolving, CONTAINER_OF(link, struct lookup, member))) ==
                MAX_RUNNING)
                break;
    }
    LIST_EACH (link, &resolving->lookups)
        fail_lookup(resolving, CONTAINER_OF(link, struct lookup, member),
                    "the service has stopped");
}

int command_resolve(const struct command *command, int argc, char **argv)
{
    struct resolving resolving = {.party.services = {ROUTE_CONFIGURATION_SERVICE}};
    const char *program = NULL;
    const struct command_option options[] = {
        {"exec", "Prints the routes of the service that is its last argument", "COMMAND",
         .value = &program, .required = true},
        {0},
    };
    struct party *party = &resolving.party;
    party_parse(party, command, options, argc, argv);
    if (!party->options.via && !party->options.allow)
        return command_usage_error(command, "--allow or --via must say who may ask");
    if (wordexp(program, &resolving.words, WRDE_NOCMD) != 0)
        return command_usage_error(command, "--exec is run without a shell: it takes words and "
                                            "quotes, but no pipes, redirections or substitutions");

    int status = EXIT_FAILURE;
    list_init(&resolving.lookups);
    if (resolving.words.we_wordc == 0 || resolving.words.we_wordc > MAX_WORDS) {
        status = command_usage_error(command, "--exec needs 1 to %d words", MAX_WORDS);
    } else if (party_open(party)) {
        serve(&resolving);
        party_close(party);
        status = EXIT_SUCCESS;
    }
    wordfree(&resolving.words);
    return status;
}

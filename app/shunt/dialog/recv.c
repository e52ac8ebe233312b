/* shunt recv: offers a service, and prints each message or hands it to a command. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/list.h"
#include "child.h"
#include "party.h"

enum {
    OUTPUT_BUFFER = 256 << 10,
    /* A sender that has not heard how the dialog ended cannot know what was taken. */
    FAREWELL_MS = 10000,
    FAREWELL_AFTER_SIGNAL_MS = 1000,
};

enum {
    CODE_COMMAND_FAILED = 1,
    CODE_STOPPED,
};

/* An open dialog. */
struct source {
    struct list member;
    struct list unflushed;
    struct shunt_dialog *dialog;
    uint64_t last_sequence;
};

struct receiving {
    struct party party;
    const char *command;
    uint64_t wanted;
    uint64_t taken;
    struct list sources;
    struct list unflushed;
    pid_t child;           /* 0 while no command runs */
    struct source *served; /* by that command */
    bool has_failed;
};

static bool is_done(const struct receiving *receiving)
{
    return receiving->taken == receiving->wanted || receiving->has_failed ||
           receiving->party.stop_signals;
}

/* A message is acknowledged only once it has been written. */
static void flush_output(struct receiving *receiving)
{
    if (list_is_empty(&receiving->unflushed))
        return;
    if (fflush(stdout) != 0 || ferror(stdout)) {
        party_say(&receiving->party, "cannot write a message: %s", strerror(errno));
        receiving->has_failed = true;
        clearerr(stdout);
    }
    for (struct list *link; (link = list_take(&receiving->unflushed));) {
        struct source *source = CONTAINER_OF(link, struct source, unflushed);
        if (!receiving->has_failed)
            shunt_acknowledge(source->dialog, source->last_sequence);
    }
}

static void finish_command(struct receiving *receiving, const struct error *failure)
{
    struct source *source = receiving->served;
    receiving->child = 0;
    if (*failure->text) {
        party_say(&receiving->party, "message %" PRIu64 " of dialog %s: %s",
                  source->last_sequence + 1, shunt_describe(source->dialog).conversation,
                  failure->text);
        shunt_fail(source->dialog, CODE_COMMAND_FAILED, failure->text);
        return;
    }
    shunt_acknowledge(source->dialog, source->last_sequence);
    receiving->taken++;
}

static void start_command(struct receiving *receiving, struct source *source,
                          const struct shunt_event *message)
{
    struct shunt_dialog_info info = shunt_describe(source->dialog);
    char sequence[24];
    snprintf(sequence, sizeof sequence, "%" PRIu64, message->sequence);
    setenv("SHUNT_CONVERSATION", info.conversation, true);
    setenv("SHUNT_SEQUENCE", sequence, true);
    setenv("SHUNT_FROM_SERVICE", info.peer_service, true);
    setenv("SHUNT_MESSAGE_TYPE", message->type, true);

    char *const arguments[] = {"/bin/sh", "-c", (char *)receiving->command, NULL};
    struct error failure;
    receiving->served = source;
    if (!child_start(&receiving->child, arguments, message->body, message->length, -1, &failure))
        finish_command(receiving, &failure);
}

static void turn_away(const struct receiving *receiving, struct shunt_dialog *dialog)
{
    if (receiving->taken == receiving->wanted && !receiving->has_failed)
        shunt_end(dialog);
    else
        shunt_fail(dialog, CODE_STOPPED, "the receiver has stopped");
}

static void take_message(struct receiving *receiving, const struct shunt_event *message)
{
    struct source *source = message->context;
    if (!source) {
        if (!(source = calloc(1, sizeof *source))) {
            shunt_fail(message->dialog, CODE_STOPPED, "the receiver is out of memory");
            return;
        }
        source->dialog = message->dialog;
        list_append(&receiving->sources, &source->member);
        shunt_set_context(message->dialog, source);
    }
    if (is_done(receiving)) {
        flush_output(receiving);
        turn_away(receiving, message->dialog);
        return;
    }

    source->last_sequence = message->sequence;
    if (receiving->command) {
        start_command(receiving, source, message);
        return;
    }
    party_print(message);
    receiving->taken++;
    if (!list_is_linked(&source->unflushed))
        list_append(&receiving->unflushed, &source->unflushed);
}

static void forget(struct source *source)
{
    if (!source)
        return;
    list_remove(&source->member);
    list_remove(&source->unflushed);
    free(source);
}

/* No event is taken while a command runs: its dialog stays, and the window holds the rest. */
static void take_events(struct receiving *receiving)
{
    struct error failure;
    if (receiving->child && child_has_ended(receiving->child, &failure))
        finish_command(receiving, &failure);
    for (struct shunt_event event; !receiving->child && !receiving->party.role_signal &&
                                   shunt_next(receiving->party.endpoint, &event);) {
        if (event.kind == SHUNT_MESSAGE) {
            take_message(receiving, &event);
        } else if (event.kind == SHUNT_CLOSED) {
            flush_output(receiving);
            forget(event.context);
        }
    }
    flush_output(receiving);
}

static void change_role(struct party *party)
{
    bool is_mirror = party->role_signal == SIGUSR2;
    party->role_signal = 0;
    if (is_mirror == party->options.is_mirror)
        return;
    party->options.is_mirror = is_mirror;
    shunt_set_role(party->endpoint, !is_mirror, ++party->options.epoch);
    party_say(party, "now the %s, epoch %" PRIu64, is_mirror ? "mirror" : "principal",
              party->options.epoch);
}

static void take_turn(struct receiving *receiving, int limit_ms)
{
    party_wait(&receiving->party, -1, limit_ms);
    take_events(receiving);
    if (receiving->party.role_signal && !receiving->child) {
        change_role(&receiving->party);
        take_events(receiving);
    }
}

/* A first signal lets the command finish. A second kills it, and its message is not taken. */
static void finish_last_command(struct receiving *receiving)
{
    if (receiving->child)
        party_say(&receiving->party, "waiting for the command; another signal kills it");
    while (receiving->child && receiving->party.stop_signals < 2)
        take_turn(receiving, -1);
    if (receiving->child) {
        child_kill(receiving->child);
        finish_command(receiving, &(struct error){"the command was stopped"});
    }
}

static void say_farewell(struct receiving *receiving)
{
    LIST_EACH (link, &receiving->sources)
        turn_away(receiving, CONTAINER_OF(link, struct source, member)->dialog);
    for (uint64_t start = clock_now_ms(); !list_is_empty(&receiving->sources);) {
        uint64_t limit = receiving->party.stop_signals ? FAREWELL_AFTER_SIGNAL_MS : FAREWELL_MS;
        if (clock_now_ms() - start >= limit)
            break;
        take_turn(receiving, 50);
    }
    LIST_EACH (link, &receiving->sources)
        forget(CONTAINER_OF(link, struct source, member));
}

int command_recv(const struct command *command, int argc, char **argv)
{
    static char output[OUTPUT_BUFFER];
    struct receiving receiving = {0};
    const char *count = NULL;
    const char *role = "principal";
    const char *epoch = NULL;
    const struct command_option options[] = {
        {"count", "Exit after this many messages", "N", .value = &count},
        {"exec", "Give each message to this shell command as its input", "COMMAND",
         .value = &receiving.command},
        {"role", "principal or mirror; SIGUSR1 promotes, SIGUSR2 demotes", "ROLE", .value = &role},
        {"epoch", "Of that role; each change adds 1", "N", .value = &epoch},
        {0},
    };
    struct party *party = &receiving.party;
    party_parse(party, command, options, argc, argv);
    receiving.wanted = count ? party_number(party, "count", count, 0, 0) : UINT64_MAX;
    party->options.epoch = party_number(party, "epoch", epoch, 0, 0);
    party->options.is_mirror = strcmp(role, "mirror") == 0;
    if (!party->options.is_mirror && strcmp(role, "principal") != 0)
        return command_usage_error(command, "--role is principal or mirror");
    if (!party_open(party))
        return EXIT_FAILURE;

    (void)setvbuf(stdout, output, _IOFBF, sizeof output);
    list_init(&receiving.sources);
    list_init(&receiving.unflushed);
    while (!is_done(&receiving))
        take_turn(&receiving, -1);
    finish_last_command(&receiving);
    say_farewell(&receiving);
    party_close(party);

    bool is_short = count && receiving.taken < receiving.wanted;
    if (is_short && !receiving.has_failed)
        party_say(party, "stopped after %" PRIu64 " of %s messages", receiving.taken, count);
    return receiving.has_failed || is_short ? EXIT_FAILURE : EXIT_SUCCESS;
}

#include "party.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/guid.h"
#include "base/text.h"

uint32_t party_number(const struct party *party, const char *option, const char *text,
                      uint32_t least, uint32_t otherwise)
{
    uint32_t number = otherwise;
    if (text && (!text_parse_number(text, strlen(text), UINT32_MAX, &number) || number < least))
        exit(command_usage_error(party->command, "--%s \"%s\" is not a number from %u to %u",
                                 option, text_escape_string(text).text, least, UINT32_MAX));
    return number;
}

void party_check_guid(const struct party *party, const char *option, const char *text)
{
    if (text && !guid_parse(text, &(struct guid){{0}}))
        exit(command_usage_error(party->command, "--%s \"%s\" is not a GUID", option,
                                 text_escape_string(text).text));
}

static void check_encryption(struct party *party, const char *encryption)
{
    struct shunt_options *options = &party->options;
    int files = !!options->certificate + !!options->key + !!options->ca;
    options->encryption_disabled = strcmp(encryption, "disabled") == 0;
    if (!options->encryption_disabled && strcmp(encryption, "required") != 0)
        exit(command_usage_error(party->command, "--encryption is required or disabled"));
    if (files != (options->encryption_disabled ? 0 : 3))
        exit(command_usage_error(
            party->command, "give --certificate, --key and --ca, or else --encryption disabled"));
}

void party_parse(struct party *party, const struct command *command,
                 const struct command_option *own, int argc, char **argv)
{
    struct shunt_options *given = &party->options;
    const char *encryption = "required";
    bool is_full = !party->services[0];
    const struct command_option common[] = {
        {"via", "The forwarder", "HOST:PORT", .value = &given->via, .required = is_full},
        {"listen", "Where routes to this service lead", "HOST:PORT", .value = &given->listen,
         .required = true},
        {"service", "This side's service", "NAME", .value = &party->services[0],
         .required = is_full},
        {"broker-instance", "This side's broker instance", "GUID", .value = &given->broker_instance,
         .required = is_full},
        {"database", "Speak as this database of the forwarder", "NAME", .value = &given->database},
        {"allow", "Who may connect; by default the --via host", "SUBNETS", .value = &given->allow},
        {"certificate", "This side's certificate", "FILE", .value = &given->certificate},
        {"key", "Its private key", "FILE", .value = &given->key},
        {"ca", "The authorities to trust", "FILE", .value = &given->ca},
        {"encryption", "required (the default) or disabled", "MODE", .value = &encryption},
    };
    struct command_option options[COMMAND_MAX_OPTIONS] = {0};
    memcpy(options, common, sizeof common);
    for (size_t i = 0; own[i].name; i++)
        options[ARRAY_SIZE(common) + i] = own[i];

    party->command = command;
    command_parse(command, options, argc, argv);
    check_encryption(party, encryption);
    party_check_guid(party, "broker-instance", given->broker_instance);
}

void party_say(const struct party *party, const char *format, ...)
{
    char line[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "shunt %s: %s\n", party->command->name, line);
}

static void log_line(void *party, const char *line)
{
    party_say(party, "%s", line);
}

bool party_open(struct party *party)
{
    /* With SIGPIPE held back, a reader that has gone is an error that the sender hears of. */
    static const int numbers[] = {SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGCHLD, SIGPIPE};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        sigaddset(&set, numbers[i]);
    (void)signal(SIGCHLD, SIG_DFL); /* if it came ignored, children would leave no status */
    sigprocmask(SIG_BLOCK, &set, NULL);
    if ((party->signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC)) < 0) {
        party_say(party, "cannot watch for signals: %s", strerror(errno));
        return false;
    }

    struct shunt_error error;
    party->options.services = party->services;
    party->options.log = log_line;
    party->options.log_context = party;
    if (!(party->endpoint = shunt_open(&party->options, &error)))
        party_say(party, "%s", error.text);
    return party->endpoint;
}

void party_close(struct party *party)
{
    shunt_close(party->endpoint);
    close(party->signals);
}

static void read_signals(struct party *party)
{
    for (struct signalfd_siginfo info; read(party->signals, &info, sizeof info) > 0;) {
        party->stop_signals += info.ssi_signo == SIGINT || info.ssi_signo == SIGTERM;
        if (info.ssi_signo == SIGUSR1 || info.ssi_signo == SIGUSR2)
            party->role_signal = (int)info.ssi_signo;
    }
}

bool party_wait(struct party *party, int input, int limit_ms)
{
    struct pollfd waits[] = {
        {input, POLLIN, 0},
        {party->signals, POLLIN, 0},
        {shunt_descriptor(party->endpoint), POLLIN, 0},
    };
    int timeout = shunt_timeout_ms(party->endpoint);
    (void)poll(waits, ARRAY_SIZE(waits), limit_ms < 0 ? timeout : MIN(timeout, limit_ms));
    if (waits[1].revents)
        read_signals(party);
    shunt_process(party->endpoint);
    return waits[0].revents;
}

void party_print(const struct shunt_event *message)
{
    const char *text = message->body;
    const char *end = text + message->length;
    for (const char *line_feed; (line_feed = memchr(text, '\n', (size_t)(end - text)));
         text = line_feed + 1) {
        fwrite_unlocked(text, 1, (size_t)(line_feed - text), stdout);
        fputs_unlocked("\\n", stdout);
    }
    fwrite_unlocked(text, 1, (size_t)(end - text), stdout);
    putc_unlocked('\n', stdout);
}

void party_turn_away(const struct shunt_event *event)
{
    shunt_fail(event->dialog, 1, "this service only sends");
}

/* shunt send: each line of standard input as a message, until all are acknowledged. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/guid.h"
#include "base/text.h"
#include "client/buffer.h"
#include "party.h"

enum {
    READ_SIZE = 128 << 10,
    DEFAULT_LIFETIME_SECONDS = 24 * 3600,
    REMARK_AFTER_MS = 10000,
    FAREWELL_MS = 1000,
};

struct sending {
    struct party party;
    struct shunt_dialog_options target;
    struct guid_text pinned;
    const char *type;
    bool may_repeat;
    uint64_t timeout_ms;

    /* From the first line that is not acknowledged, since a new dialog may need them again. */
    struct buffer input;
    size_t sent_bytes;
    struct buffer lengths; /* a uint32_t for each line among those */
    size_t searched_bytes; /* beyond those, for the end of a line */
    bool is_input_over;
    struct error input_failure;

    struct shunt_dialog *dialog;
    uint64_t renew_at;
    uint64_t first_line; /* of the dialog, from 0 */
    uint64_t sent;
    uint64_t acknowledged;
    uint64_t waiting_since;
    bool has_remarked;
    struct error ending; /* by the target, which is a failure only if more lines come */
    struct error failure;
};

/* What was read of a line that cannot be finished is no message. */
static void give_up_input(struct sending *sending, const char *cause)
{
    error_set(&sending->input_failure, "cannot read line %" PRIu64 ": %s", sending->sent + 1,
              cause);
    sending->input.end = sending->input.begin + sending->sent_bytes;
    sending->searched_bytes = 0;
    sending->is_input_over = true;
}

/* Called only when what is unsent holds no whole line. */
static void read_input(struct sending *sending)
{
    struct buffer *input = &sending->input;
    char *room = buffer_reserve(input, READ_SIZE);
    ssize_t length = room ? read(STDIN_FILENO, room, READ_SIZE) : -1;
    if (length > 0) {
        input->end += (size_t)length;
    } else if (length == 0) {
        sending->is_input_over = true;
        if (buffer_length(input) > sending->sent_bytes)
            input->bytes[input->end++] = '\n';
    } else if (errno != EAGAIN) {
        give_up_input(sending, strerror(errno));
    }
}

static bool needs_input(const struct sending *sending)
{
    return sending->sent_bytes + sending->searched_bytes == buffer_length(&sending->input);
}

/* A dialog is replaced halfway through its lifetime, so that input may go on for ever. */
static bool find_dialog(struct sending *sending, uint64_t now)
{
    if (sending->dialog && now >= sending->renew_at) {
        if (sending->acknowledged < sending->sent)
            return false;
        shunt_end(sending->dialog);
        sending->dialog = NULL;
    }
    if (sending->dialog)
        return true;
    struct shunt_error error;
    sending->first_line = sending->sent;
    sending->renew_at = now + sending->target.lifetime_ms / 2;
    sending->dialog = shunt_begin(sending->party.endpoint, &sending->target, &error);
    return sending->dialog || error_set(&sending->failure, "%s", error.text);
}

static void send_lines(struct sending *sending, uint64_t now)
{
    struct shunt_error error;
    while (!needs_input(sending) && find_dialog(sending, now) && shunt_has_room(sending->dialog)) {
        const char *line = buffer_front(&sending->input) + sending->sent_bytes;
        size_t held = buffer_length(&sending->input) - sending->sent_bytes;
        const char *end =
            memchr(line + sending->searched_bytes, '\n', held - sending->searched_bytes);
        size_t length = end ? (size_t)(end - line) : held;
        if (length > SHUNT_MAX_MESSAGE) {
            give_up_input(sending, "it is longer than the limit of 256 MiB");
        } else if (!end) {
            sending->searched_bytes = held;
        } else if (shunt_send(sending->dialog, sending->type, line, length, &error)) {
            *(uint32_t *)command_need(buffer_extend(&sending->lengths, sizeof(uint32_t))) =
                (uint32_t)length + 1;
            sending->sent_bytes += length + 1;
            sending->searched_bytes = 0;
            sending->sent++;
        } else {
            error_set(&sending->failure, "%s", error.text);
            return;
        }
    }
}

static void take_progress(struct sending *sending, const struct shunt_event *event)
{
    /* Later dialogs go to the same database, to keep the lines together and in order. */
    if (!sending->target.to_broker_instance && event->acknowledged > 0) {
        memcpy(sending->pinned.text, shunt_describe(event->dialog).peer_broker_instance,
               sizeof sending->pinned.text);
        sending->target.to_broker_instance = sending->pinned.text;
    }
    size_t lines = sending->first_line + event->acknowledged - sending->acknowledged;
    size_t bytes = 0;
    for (size_t i = 0; i < lines; i++)
        bytes += ((const uint32_t *)buffer_front(&sending->lengths))[i];
    buffer_drop(&sending->lengths, lines * sizeof(uint32_t));
    buffer_drop(&sending->input, bytes);
    sending->sent_bytes -= bytes;
    sending->acknowledged += lines;
    if (lines > 0)
        sending->waiting_since = 0;
}

static void take_close(struct sending *sending, const struct shunt_event *event)
{
    bool is_settled = sending->acknowledged == sending->sent;
    bool is_forgotten = event->code == SHUNT_FORGOTTEN;
    sending->dialog = NULL;
    if (is_forgotten && sending->may_repeat)
        party_say(&sending->party, "%s; sending again from line %" PRIu64, event->description,
                  sending->acknowledged + 1);
    if (event->code == SHUNT_MOVED || (is_forgotten && sending->may_repeat)) {
        sending->sent = sending->acknowledged;
        sending->sent_bytes = sending->searched_bytes = 0;
        buffer_clear(&sending->lengths);
    } else if (!is_settled || event->code >= 0) {
        struct error *ending = is_settled ? &sending->ending : &sending->failure;
        if (event->code > 0)
            error_set(ending, "the target ended the dialog with error %d: %s", event->code,
                      text_escape_string(event->description).text);
        else
            error_set(ending, "%s",
                      event->code ? text_escape_string(event->description).text
                                  : "the target ended the dialog");
    }
}

static void take_events(struct sending *sending)
{
    for (struct shunt_event event; shunt_next(sending->party.endpoint, &event);) {
        if (event.kind == SHUNT_MESSAGE && !event.context) {
            party_turn_away(&event);
        } else if (event.kind == SHUNT_MESSAGE) {
            party_print(&event);
            if (fflush(stdout) == 0)
                shunt_acknowledge(event.dialog, event.sequence);
        } else if (event.dialog == sending->dialog) {
            take_progress(sending, &event);
            if (event.kind == SHUNT_CLOSED)
                take_close(sending, &event);
        }
    }
}

static void watch_silence(struct sending *sending, uint64_t now)
{
    if (sending->acknowledged == sending->sent || sending->waiting_since == 0) {
        sending->waiting_since = sending->acknowledged == sending->sent ? 0 : now;
        sending->has_remarked = false;
    } else if (sending->timeout_ms && now - sending->waiting_since >= sending->timeout_ms) {
        error_set(&sending->failure, "nothing was acknowledged for %" PRIu64 " s",
                  sending->timeout_ms / 1000);
    } else if (!sending->has_remarked && now - sending->waiting_since >= REMARK_AFTER_MS) {
        party_say(&sending->party,
                  "line %" PRIu64 " is not acknowledged after 10 s; still trying. "
                  "'shunt ping' tests the routes there and back",
                  sending->acknowledged + 1);
        sending->has_remarked = true;
    }
}

static void send_all(struct sending *sending)
{
    while (!*sending->failure.text) {
        uint64_t now = clock_now_ms();
        bool has_lines = buffer_length(&sending->input) > 0;
        if (!has_lines && sending->is_input_over) {
            sending->failure = sending->input_failure;
            return;
        }
        if (sending->party.stop_signals || (has_lines && *sending->ending.text)) {
            error_set(&sending->failure, "%s",
                      sending->party.stop_signals ? "stopped by a signal" : sending->ending.text);
            return;
        }
        send_lines(sending, now);
        watch_silence(sending, now);
        bool wants_input = needs_input(sending) && !sending->is_input_over;
        bool is_over = *sending->failure.text || *sending->input_failure.text;
        if (party_wait(&sending->party, wants_input ? STDIN_FILENO : -1, is_over ? 10 : 250))
            read_input(sending);
        take_events(sending);
    }
}

/* Lets the target free the dialog now rather than at the end of its lifetime. */
static void say_farewell(struct sending *sending)
{
    if (!sending->dialog || sending->acknowledged < sending->sent)
        return;
    shunt_end(sending->dialog);
    for (uint64_t limit = clock_now_ms() + FAREWELL_MS; sending->dialog && clock_now_ms() < limit;
         take_events(sending))
        party_wait(&sending->party, -1, 50);
}

static int report(const struct sending *sending)
{
    if (!*sending->failure.text)
        return EXIT_SUCCESS;
    party_say(&sending->party, "%s", sending->failure.text);
    party_say(&sending->party,
              "%" PRIu64 " lines were acknowledged; line %" PRIu64 " and all after it were not",
              sending->acknowledged, sending->acknowledged + 1);
    return EXIT_FAILURE;
}

int command_send(const struct command *command, int argc, char **argv)
{
    struct sending sending = {.target.context = &sending};
    struct shunt_dialog_options *target = &sending.target;
    const char *lifetime = NULL;
    const char *timeout = NULL;
    const struct command_option options[] = {
        {"to", "The target service", "NAME", .value = &target->to_service, .required = true},
        {"to-broker-instance", "Its broker instance", "GUID", .value = &target->to_broker_instance},
        {"contract", "The dialog's contract", "NAME", .value = &target->contract},
        {"type", "The messages' type", "NAME", .value = &sending.type},
        {"lifetime", "Of each dialog; by default a day", "SECONDS", .value = &lifetime},
        {"timeout", "Fail after this long without an acknowledgement", "SECONDS",
         .value = &timeout},
        {.name = "resend",
         .help = "Go on after the target restarts; it may see some lines twice",
         .flag = &sending.may_repeat},
        {0},
    };
    struct party *party = &sending.party;
    party_parse(party, command, options, argc, argv);
    party_check_guid(party, "to-broker-instance", target->to_broker_instance);
    target->lifetime_ms =
        1000ULL * party_number(party, "lifetime", lifetime, 1, DEFAULT_LIFETIME_SECONDS);
    sending.timeout_ms = 1000ULL * party_number(party, "timeout", timeout, 1, 0);
    if (!party_open(party))
        return EXIT_FAILURE;

    send_all(&sending);
    say_farewell(&sending);
    party_close(party);
    buffer_free(&sending.input);
    buffer_free(&sending.lengths);
    return report(&sending);
}

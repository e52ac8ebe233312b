/* shunt ping: the round trip to a service, and which way is at fault if there is none. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "party.h"

enum {
    DEFAULT_COUNT = 3,
    DEFAULT_TIMEOUT_SECONDS = 3,
};

struct pinging {
    struct party party;
    struct shunt_dialog_options target;
    bool is_json;
    json_t *answers;
    const char *fault; /* a name for programs, or NULL */
    struct error failure;
};

/* False if it was stopped, or could not begin. */
static bool ping(struct pinging *pinging, const struct shunt_dialog_options *options,
                 struct shunt_event *event)
{
    struct shunt_error error;
    struct shunt_dialog *dialog = shunt_ping(pinging->party.endpoint, options, &error);
    if (!dialog)
        return error_set(&pinging->failure, "%s", error.text);
    while (!pinging->party.stop_signals) {
        party_wait(&pinging->party, -1, -1);
        while (shunt_next(pinging->party.endpoint, event)) {
            if (event->dialog == dialog && event->kind == SHUNT_CLOSED)
                return true;
            if (event->kind == SHUNT_MESSAGE)
                party_turn_away(event);
        }
    }
    return error_set(&pinging->failure, "stopped by a signal");
}

/* Nothing can come back to say what went wrong, so the way back is tried alone. */
static void find_fault(struct pinging *pinging)
{
    const struct shunt_options *own = &pinging->party.options;
    struct shunt_dialog_options echo = {.lifetime_ms = pinging->target.lifetime_ms};
    struct shunt_event event = {0};
    if (!ping(pinging, &echo, &event))
        return;
    if (event.code == 0) {
        pinging->fault = "no_answer";
        error_set(&pinging->failure,
                  "no answer from \"%s\", though %s can reach this side. The service is down, has "
                  "no route, or a forwarder further on has no way back",
                  text_escape_string(pinging->target.to_service).text, own->via);
    } else if (shunt_is_connected(pinging->party.endpoint)) {
        pinging->fault = "no_return_route";
        error_set(&pinging->failure,
                  "the return route is missing or broken: what %s is given for \"%s\" at broker "
                  "instance %s does not arrive at %s",
                  own->via, text_escape_string(own->services[0]).text, own->broker_instance,
                  own->listen);
    } else {
        pinging->fault = "no_forwarder";
        error_set(&pinging->failure, "%s does not keep the connection", own->via);
    }
}

static bool time_one(struct pinging *pinging)
{
    struct shunt_event event = {0};
    uint64_t start = clock_now_us();
    if (!ping(pinging, &pinging->target, &event))
        return false;
    double milliseconds = (double)(clock_now_us() - start) / 1000;
    if (event.code == SHUNT_EXPIRED) {
        find_fault(pinging);
        return false;
    }
    if (event.code != 0) {
        pinging->fault = "refused";
        return error_set(&pinging->failure, "%s", text_escape_string(event.description).text);
    }

    struct shunt_dialog_info info = shunt_describe(event.dialog);
    json_array_append_new(pinging->answers,
                          json_pack("{ss sf}", "broker_instance", info.peer_broker_instance,
                                    "milliseconds", milliseconds));
    if (!pinging->is_json)
        printf("%s at %s answered in %.3f ms\n", text_escape_string(info.peer_service).text,
               info.peer_broker_instance, milliseconds);
    return fflush(stdout) == 0;
}

/* So that dialling is no part of the first time. */
static bool await_forwarder(struct pinging *pinging)
{
    struct party *party = &pinging->party;
    uint64_t limit = clock_now_ms() + pinging->target.lifetime_ms;
    while (!shunt_is_connected(party->endpoint) && !party->stop_signals && clock_now_ms() < limit)
        party_wait(party, -1, 50);
    if (shunt_is_connected(party->endpoint))
        return true;
    pinging->fault = "no_forwarder";
    return error_set(&pinging->failure, "no connection to %s", party->options.via);
}

int command_ping(const struct command *command, int argc, char **argv)
{
    struct pinging pinging = {0};
    struct shunt_dialog_options *target = &pinging.target;
    const char *count = NULL;
    const char *timeout = NULL;
    const struct command_option options[] = {
        {"to", "The service to ping", "NAME", .value = &target->to_service, .required = true},
        {"to-broker-instance", "Its broker instance", "GUID", .value = &target->to_broker_instance},
        {"count", "How many round trips; by default 3", "N", .value = &count},
        {"timeout", "How long to wait for each; by default 3", "SECONDS", .value = &timeout},
        {.name = "json", .help = "Print JSON", .flag = &pinging.is_json},
        {0},
    };
    struct party *party = &pinging.party;
    party_parse(party, command, options, argc, argv);
    party_check_guid(party, "to-broker-instance", target->to_broker_instance);
    uint32_t left = party_number(party, "count", count, 1, DEFAULT_COUNT);
    target->lifetime_ms =
        1000ULL * party_number(party, "timeout", timeout, 1, DEFAULT_TIMEOUT_SECONDS);
    if (!party_open(party))
        return EXIT_FAILURE;

    pinging.answers = json_array();
    if (await_forwarder(&pinging))
        while (left > 0 && time_one(&pinging))
            left--;
    party_close(party);
    if (*pinging.failure.text)
        party_say(party, "%s", pinging.failure.text);
    int status = pinging.is_json
                     ? command_print_json(json_pack("{sO ss?}", "answers", pinging.answers, "fault",
                                                    pinging.fault))
                     : EXIT_SUCCESS;
    json_decref(pinging.answers);
    return left > 0 ? EXIT_FAILURE : status;
}

/* What the commands built on libshunt share: their options, endpoint and signals. Main thread. */
#pragma once

#include <signal.h>

#include "client/shunt.h"
#include "command.h"

struct party {
    const struct command *command;
    struct shunt_options options;
    const char *services[2];
    struct shunt_endpoint *endpoint;
    int signals;
    int stop_signals; /* how often SIGINT or SIGTERM came */
    int role_signal;  /* the last SIGUSR1 or SIGUSR2, until the command clears it */
};

/* Parses the common options and the command's `own`. A party with a service needs no forwarder. */
void party_parse(struct party *party, const struct command *command,
                 const struct command_option *own, int argc, char **argv);

/* These exit on wrong usage. An option that is absent gives `otherwise`, or passes. */
uint32_t party_number(const struct party *party, const char *option, const char *text,
                      uint32_t least, uint32_t otherwise);
void party_check_guid(const struct party *party, const char *option, const char *text);

/* Says why, if it fails. */
bool party_open(struct party *party);
void party_close(struct party *party);

/*
 * Waits for the endpoint, a signal, a child's end or `input`, and has the endpoint process. Either
 * argument may be -1. Returns whether `input` can be read.
 */
bool party_wait(struct party *party, int input, int limit_ms);

/* A line on standard error. */
void party_say(const struct party *party, const char *format, ...) PRINTF_LIKE(2, 3);

/* Writes a message to standard output as one line. */
void party_print(const struct shunt_event *message);

/* Ends a dialog that someone began with a command that only sends. */
void party_turn_away(const struct shunt_event *event);

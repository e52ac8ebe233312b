/* Loads configurations from strings, and puts decisions into one line that a test can compare. */
#pragma once

#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "config/config.h"
#include "route/decide.h"
#include "unit.h"

#define GUID_A "aaaaaaaa-5c1d-4e08-b7f3-19d2c6a04e51"
#define GUID_B "bbbbbbbb-83f6-47a2-9d15-e07b4c3f6a28"
#define GUID_C "cccccccc-0000-4000-8000-000000000000"
#define GUID_APP "7d3e8a90-41bc-4f26-a5d9-c08e6b2f1a77"

/* What a test leaves out is ordinary: from outside, now, with time and hops to spare. */
struct message {
    const char *service;
    const char *instance;
    const char *from;
    uint32_t conversation;
    int64_t now;
    bool reply;
    bool already_asked;
    bool passthrough;
    bool no_hops;
    bool no_time;
    const char *down; /* the hosts that are down, in one string */
};

struct line {
    char text[1024];
};

/* Errors name the file /proc/self/fd/N. */
static inline struct config *load_text(const char *xml, struct error *error)
{
    char path[32];
    int file = memfd_create("config", 0);
    assert_int_equal(write(file, xml, strlen(xml)), strlen(xml));
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    struct config *config = config_load(path, error);
    close(file);
    return config;
}

static inline bool is_listed_down(void *hosts, const struct route_address *address)
{
    return hosts && strstr(hosts, address->host);
}

static inline struct route_decision decide(const struct config *config, struct message message)
{
    struct guid instance = {{0}};
    struct guid conversation = {{0}};
    memcpy(&conversation, &message.conversation, sizeof message.conversation);
    assert_true(!message.instance || guid_parse(message.instance, &instance));
    struct route_query query = {
        .service = message.service,
        .service_length = (uint16_t)strlen(message.service),
        .broker_instance = &instance,
        .conversation = &conversation,
        .time_to_live_ms = !message.no_time,
        .hops_left = !message.no_hops,
        .from_target = message.reply,
        .already_asked = message.already_asked,
        .passthrough = message.passthrough,
    };
    if (message.from) {
        query.origin = router_find_database(config->router, message.from, strlen(message.from));
        assert_non_null(query.origin);
    }
    struct route_context context = {
        .now = message.now ?: time(NULL), .is_down = is_listed_down, .owner = (void *)message.down};
    struct route_decision decision;
    route_decide(config->router, &context, &query, &decision, 1);
    return decision;
}

/* "STEP OUTCOME", then the reason or else the database or hosts, then "@" and a chosen instance. */
static inline struct line summary(struct route_decision decision)
{
    struct line line;
    struct route_transport_address room;
    const struct route_address *address = route_decision_address(&decision, &room);
    const char *where = decision.database ? decision.database->name : address ? address->host : "-";
    bool is_mirrored = decision.mirror_address && !decision.reason;
    bool is_picked = decision.broker_instance && decision.outcome == ROUTE_FORWARD;
    snprintf(line.text, sizeof line.text, "%u %s %s%s%s%s%.4s", decision.step,
             route_outcome_name(decision.outcome), route_reason_name(decision.reason) ?: where,
             is_mirrored ? "+" : "", is_mirrored ? decision.mirror_address->host : "",
             is_picked ? " @" : "", is_picked ? guid_format(decision.broker_instance).text : "");
    return line;
}

#define DECIDE(config, ...) decide(config, (struct message){.service = __VA_ARGS__})
#define EXPECT(config, result, ...)                                                                \
    assert_string_equal(summary(DECIDE(config, __VA_ARGS__)).text, result)

/* The load generator's verifier, against a forwarder that makes one mistake at a time. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "shunt-gen/traffic.h"

enum {
    HOPS = 3,
    MESSAGES = 60,
    BODY = 32,
    NAME = 16,
};

/* A message as it should arrive. */
struct message {
    uint32_t hop;
    uint32_t length;
    uint8_t bytes[256];
};

struct fixture {
    struct workload workload;
    struct traffic *traffic;
    struct inbox inboxes[HOPS];
    struct message messages[MESSAGES];
};

static struct fixture fixture;

static void receive_at(uint32_t hop, const void *bytes, size_t length)
{
    traffic_receive(fixture.traffic, &fixture.inboxes[hop], bytes, (uint32_t)length);
}

static void deliver(const struct message *message)
{
    receive_at(message->hop, message->bytes, message->length);
}

static struct message forward(const struct protocol *protocol, const uint8_t *sent, uint32_t length)
{
    bool is_nats = protocol == &protocol_nats;
    const uint8_t *body = sent + length - BODY - (is_nats ? 2 : 0);
    struct stamp stamp;
    memcpy(&stamp, body, sizeof stamp);
    struct target target = workload_target(&fixture.workload, stamp.target);
    struct message message = {protocol->routes ? target.hop : 0, length, {0}};
    memcpy(message.bytes, sent, length);

    if (protocol == &protocol_shunt) {
        struct frame_message *frame = (struct frame_message *)message.bytes;
        frame->header.hops_left--;
        frame->time_to_live_ms -= 3;
        if (target.route_has_instance)
            frame->to_broker_instance = workload_instance(stamp.target);
    } else if (is_nats) {
        int line = sprintf((char *)message.bytes, "MSG %.*s %u %d\r\n", NAME, sent + strlen("PUB "),
                           MIN(stamp.target, fixture.workload.routes - 1), BODY);
        memcpy(message.bytes + line, body, BODY + 2);
        message.length = (uint32_t)line + BODY + 2;
    }
    return message;
}

/* Sends the messages of one connection and greets the hops, but delivers nothing yet. */
static void start(const struct protocol *protocol)
{
    traffic_destroy(fixture.traffic);
    memset(&fixture, 0, sizeof fixture);
    fixture.workload = (struct workload){.body_length = BODY,
                                         .name_length = NAME,
                                         .per_write = 1,
                                         .connections = 2,
                                         .routes = 10,
                                         .wildcard_percent = 10,
                                         .hops = HOPS};
    workload_init(&fixture.workload);
    fixture.traffic = traffic_create(&fixture.workload, protocol, &(struct error){""});
    assert_non_null(fixture.traffic);

    static const char nats_greeting[] = "INFO {}\r\nPING\r\nPONG\r\n";
    struct frame_hello hello = frame_make_hello(0, 0);
    for (uint32_t hop = 0; hop < HOPS; hop++) {
        fixture.inboxes[hop].hop = hop;
        if (protocol == &protocol_nats)
            receive_at(hop, nats_greeting, strlen(nats_greeting));
        else
            receive_at(hop, &hello, sizeof hello);
    }
    assert_int_equal(fixture.traffic->greetings, HOPS);
    for (int i = 0; i < MESSAGES; i++)
        fixture.messages[i] = forward(protocol, traffic_next_write(fixture.traffic, 1),
                                      fixture.traffic->write_length);
}

static void deliver_range(int first, int end)
{
    for (int i = first; i < end; i++)
        deliver(&fixture.messages[i]);
}

static void expect_fault(const char *words)
{
    traffic_finish(fixture.traffic);
    assert_true(fixture.traffic->has_failed);
    if (!strstr(fixture.traffic->fault.text, words))
        fail_msg("\"%s\" lacks \"%s\"", fixture.traffic->fault.text, words);
}

static void passes_streams_cut_anywhere(void **protocol)
{
    for (uint32_t piece = 1; piece < 400; piece++) {
        start(*protocol);
        for (uint32_t hop = 0; hop < HOPS; hop++) {
            static uint8_t stream[sizeof fixture.messages];
            uint8_t *end = stream;
            for (const struct message *m = fixture.messages; m < fixture.messages + MESSAGES; m++)
                if (m->hop == hop)
                    end = mempcpy(end, m->bytes, m->length);
            for (const uint8_t *at = stream; at < end; at += piece)
                receive_at(hop, at, MIN(piece, (size_t)(end - at)));
        }
        traffic_finish(fixture.traffic);
        assert_string_equal(fixture.traffic->fault.text, "");
        assert_int_equal(fixture.traffic->verified, MESSAGES);
    }
}

static void catches_the_loss_of_any_message(void **protocol)
{
    for (int lost = 0; lost < MESSAGES; lost++) {
        start(*protocol);
        deliver_range(0, lost);
        deliver_range(lost + 1, MESSAGES);
        expect_fault("lost");
    }
}

static void catches_a_repeat_of_any_message(void **protocol)
{
    for (int repeated = 0; repeated < MESSAGES; repeated++) {
        start(*protocol);
        deliver_range(0, MESSAGES);
        deliver(&fixture.messages[repeated]);
        expect_fault("repeat");
    }
}

static void catches_reordering(void **protocol)
{
    start(*protocol);
    deliver_range(1, MESSAGES);
    deliver_range(0, 1);
    expect_fault("overtaken");
}

static void catches_misrouting(void **protocol)
{
    start(*protocol);
    fixture.messages[7].hop = (fixture.messages[7].hop + 1) % HOPS;
    deliver_range(0, MESSAGES);
    expect_fault("misrouted");
}

static void catches_a_change_to_any_byte(void **protocol)
{
    const size_t time_to_live = offsetof(struct frame_message, time_to_live_ms);
    start(*protocol);
    for (size_t at = 0, length = fixture.messages[7].length; at < length; at++) {
        /* A forwarder may lower the time to live a little. */
        if (*protocol == &protocol_shunt && (at == time_to_live || at == time_to_live + 1))
            continue;
        start(*protocol);
        fixture.messages[7].bytes[at] ^= 0x10;
        deliver_range(0, MESSAGES);
        expect_fault("");
    }
}

static void catches_a_missing_rewrite(void **state UNUSED)
{
    start(&protocol_shunt);
    ((struct frame_message *)fixture.messages[0].bytes)->header.hops_left++;
    deliver_range(0, MESSAGES);
    expect_fault("not rewritten");

    start(&protocol_shunt);
    ((struct frame_message *)fixture.messages[0].bytes)->time_to_live_ms += 4;
    deliver_range(0, MESSAGES);
    expect_fault("not rewritten");

    start(&protocol_shunt);
    for (int i = 0; i < MESSAGES; i++) {
        struct frame_message *frame = (struct frame_message *)fixture.messages[i].bytes;
        /* The route of target 8 names an instance, and the sender none. */
        if (frame->names[NAME - 8] == 'a' + 8)
            frame->to_broker_instance = (struct guid){{0}};
    }
    deliver_range(0, MESSAGES);
    expect_fault("not rewritten");
}

static void catches_a_stream_without_greeting(void **protocol)
{
    start(*protocol);
    fixture.inboxes[fixture.messages[0].hop].is_greeted = false;
    deliver_range(0, MESSAGES);
    expect_fault("unexpected bytes");
}

static void latency_shares_follow_each_lane_in_order(void **state UNUSED)
{
    struct latency *latency = latency_create(2);
    assert_true(latency_depart(latency, 0, 0));
    latency_arrive(latency, 0, 50);
    latency_forget_arrivals(latency);
    for (size_t i = 1; i <= 1001; i++)
        assert_true(latency_depart(latency, i % 2, (double)i));
    for (size_t i = 1; i <= 1000; i++)
        latency_arrive(latency, i % 2, (double)i * (1 + 1e-6));
    assert_in_range((int)(1e6 * latency_of_share(latency, 0.5)), 500, 505);
    assert_in_range((int)(1e6 * latency_of_share(latency, 0.99)), 990, 999);
    latency_destroy(latency);
}

static int finish(void **state UNUSED)
{
    traffic_destroy(fixture.traffic);
    return 0;
}

#define WITH(name, test)                                                                           \
    ((struct CMUnitTest){#test " (" #name ")", test, NULL, NULL, (void *)&protocol_##name})
#define WITH_EACH(test) WITH(shunt, test), WITH(relay, test), WITH(nats, test)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_EACH(passes_streams_cut_anywhere),
        WITH_EACH(catches_the_loss_of_any_message),
        WITH_EACH(catches_a_repeat_of_any_message),
        WITH_EACH(catches_reordering),
        WITH_EACH(catches_a_change_to_any_byte),
        WITH_EACH(catches_a_stream_without_greeting),
        WITH(shunt, catches_misrouting),
        WITH(nats, catches_misrouting),
        cmocka_unit_test(catches_a_missing_rewrite),
        cmocka_unit_test(latency_shares_follow_each_lane_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, finish);
}

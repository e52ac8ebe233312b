#include "run.h"

/* How long to go on listening after the last message, for a repeat of it. */
#define LINGER_SECONDS 0.02

struct run {
    struct traffic *traffic;
    struct transport *transport;
    double patience;
    uint32_t turn_writes;
    uint64_t window; /* messages */
    uint64_t random;
    double now;
    double progress_at;
};

/* Connections take turns in random order. Returns whether any wrote. */
static bool write_turn(struct run *run)
{
    struct traffic *traffic = run->traffic;
    struct transport *transport = run->transport;
    uint64_t sent_before = traffic->sent;
    for (uint32_t i = 0; i < run->turn_writes && traffic->sent - traffic->verified < run->window;
         i++) {
        uint32_t connection = workload_random_below(&run->random, traffic->workload->connections);
        if (transport->has_room(transport, connection))
            transport->write(transport, connection, traffic_next_write(traffic, connection));
    }
    return traffic->sent > sent_before;
}

/* False once the run has failed, or no message has arrived for too long. */
static bool poll_once(struct run *run, bool may_sleep)
{
    uint64_t verified_before = run->traffic->verified;
    run->transport->poll(run->transport, may_sleep);
    run->now = transport_now();
    if (run->traffic->verified > verified_before)
        run->progress_at = run->now;
    return !run->traffic->has_failed && run->now - run->progress_at < run->patience;
}

static bool wait_until_connected(struct run *run)
{
    while (!run->transport->is_connected(run->transport))
        if (!poll_once(run, true))
            return traffic_fail(run->traffic, "no answer from %s",
                                ip_endpoint_format(&run->traffic->workload->forwarder).text);
    run->progress_at = run->now;
    return true;
}

static bool load_for(struct run *run, double seconds)
{
    for (double end = run->now + seconds; run->now < end;)
        if (!poll_once(run, !write_turn(run)))
            return false;
    return true;
}

static void drain(struct run *run)
{
    while (poll_once(run, true))
        if (run->traffic->verified == run->traffic->sent &&
            run->now - run->progress_at > LINGER_SECONDS)
            return;
}

static struct run_result totals(const struct run *run)
{
    struct transport *transport = run->transport;
    return (struct run_result){run->traffic->verified, run->now,
                               transport->busy_seconds ? transport->busy_seconds(transport) : 0, 0};
}

static bool measure(struct run *run, double seconds, struct run_result *result)
{
    struct run_result before = totals(run);
    bool is_complete = load_for(run, seconds);
    struct run_result after = totals(run);
    *result = (struct run_result){after.messages - before.messages, after.seconds - before.seconds,
                                  after.busy_seconds - before.busy_seconds, 0};
    return is_complete;
}

bool run_traffic(struct traffic *traffic, struct transport *transport,
                 const struct run_settings *settings, struct run_result *result)
{
    uint32_t write_packets = howmany(traffic->write_length, TRANSPORT_SEGMENT);
    uint64_t window_writes = settings->transport.window_kb * 1024ULL / traffic->write_length;
    struct run run = {
        .traffic = traffic,
        .transport = transport,
        .patience = settings->transport.patience,
        .turn_writes = MAX(settings->turn_packets / write_packets, 1),
        .window = MAX(window_writes, 1) * traffic->workload->per_write,
        .random = 1,
    };
    run.now = run.progress_at = transport_now();

    bool is_complete = wait_until_connected(&run) && load_for(&run, settings->warm_up) &&
                       measure(&run, settings->seconds, result);
    if (is_complete)
        drain(&run);
    traffic_finish(traffic);
    result->verified = traffic->verified;
    if (!is_complete || result->messages == 0)
        traffic_fail(traffic, "the forwarder took no messages");
    return !traffic->has_failed;
}

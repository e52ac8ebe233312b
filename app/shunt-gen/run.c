#include "run.h"

#include "seconds.h"

/* How long to go on listening after the last message, for a repeat of it. */
#define LINGER_SECONDS 0.02

enum {
    /* Packets of flows are never sent again, so no more are under way than queues can hold. */
    TURNS_OF_PACKETS = 4,
};

struct run {
    struct traffic *traffic;
    struct transport *transport;
    const struct run_settings *settings;
    clockid_t forwarder_clock;
    uint32_t turn_writes;
    uint64_t window; /* messages */
    double interval; /* between writes */
    uint64_t random;
    double now;
    double progress_at;
    double waited_seconds;
};

/* Senders take turns in random order. Returns whether any wrote. */
static bool write_turn(struct run *run)
{
    struct traffic *traffic = run->traffic;
    uint32_t senders = workload_senders(traffic->workload);
    uint64_t sent_before = traffic->sent;
    for (uint32_t i = 0; i < run->turn_writes && traffic->sent - traffic->verified < run->window &&
                         traffic->due <= run->now;
         i++)
        if (run->transport->write(run->transport, workload_random_below(&run->random, senders)))
            traffic->due += run->interval;
    return traffic->sent > sent_before;
}

/* False once the run has failed, or nothing has arrived for too long. */
static bool poll_once(struct run *run, bool has_written)
{
    const struct traffic *traffic = run->traffic;
    uint64_t arrived = traffic->verified + traffic->opened;
    double before = run->now;
    run->transport->poll(run->transport, traffic->opened == 0);
    run->now = seconds_now();
    if (traffic->verified + traffic->opened > arrived)
        run->progress_at = run->now;
    else if (!has_written)
        run->waited_seconds += run->now - before;
    return !traffic->has_failed && run->now - run->progress_at < run->settings->transport.patience;
}

static struct run_span so_far(const struct run *run, uint64_t count)
{
    return (struct run_span){count, run->now,
                             run->settings->cpu_of ? seconds_on(run->forwarder_clock)
                                                   : run->transport->busy_seconds};
}

static struct run_span since(const struct run *run, struct run_span start, uint64_t count)
{
    struct run_span end = so_far(run, count);
    return (struct run_span){end.count - start.count, end.seconds - start.seconds,
                             end.busy_seconds - start.busy_seconds};
}

static bool wait_for_opened(struct run *run, uint32_t count)
{
    struct traffic *traffic = run->traffic;
    while (traffic->opened < count)
        if (!poll_once(run, false))
            return traffic_fail(traffic, "no answer from %s, with %u of %u connections open",
                                ip_endpoint_format(&traffic->workload->forwarder).text,
                                traffic->opened, workload_to_open(traffic->workload));
    return true;
}

static bool open_all(struct run *run, struct run_result *result)
{
    if (!wait_for_opened(run, 1))
        return false;
    struct run_span start = so_far(run, run->traffic->opened);
    if (!wait_for_opened(run, workload_to_open(run->traffic->workload)))
        return false;
    result->opening = since(run, start, run->traffic->opened);
    run->traffic->due = run->now;
    return true;
}

static bool load_for(struct run *run, double seconds)
{
    for (double end = run->now + seconds; run->now < end;)
        if (!poll_once(run, write_turn(run)))
            return false;
    return true;
}

static void drain(struct run *run)
{
    while (poll_once(run, false))
        if (run->traffic->verified == run->traffic->sent &&
            run->now - run->progress_at > LINGER_SECONDS)
            return;
}

/* A spell in which nothing arrives gives no rate, so it is made longer. */
static bool measure(struct run *run, struct run_result *result)
{
    struct latency *latency = run->traffic->latency;
    if (latency)
        latency_forget_arrivals(latency);
    run->waited_seconds = 0;
    struct run_span start = so_far(run, run->traffic->verified);
    while (run->traffic->verified == start.count)
        if (!load_for(run, run->settings->seconds))
            return false;
    result->measured = since(run, start, run->traffic->verified);
    result->waited_seconds = run->waited_seconds;
    drain(run);
    if (latency) {
        result->p50 = latency_of_share(latency, 0.5);
        result->p99 = latency_of_share(latency, 0.99);
        result->p999 = latency_of_share(latency, 0.999);
    }
    return true;
}

static void size_turns(struct run *run)
{
    const struct traffic *traffic = run->traffic;
    const struct transport_settings *settings = &run->settings->transport;
    if (traffic->workload->flows) {
        run->turn_writes = settings->turn_packets;
        run->window = (uint64_t)TURNS_OF_PACKETS * settings->turn_packets;
        return;
    }
    uint32_t write_packets = howmany(traffic->write_length, TRANSPORT_SEGMENT);
    uint64_t window_writes = settings->window_kb * 1024ULL / traffic->write_length;
    run->turn_writes = MAX(settings->turn_packets / write_packets, 1);
    run->window = MAX(window_writes, 1) * traffic->workload->per_write;
}

bool run_traffic(struct traffic *traffic, struct transport *transport,
                 const struct run_settings *settings, struct run_result *result)
{
    struct run run = {
        .traffic = traffic,
        .transport = transport,
        .settings = settings,
        .interval = settings->rate ? (double)traffic->workload->per_write / settings->rate : 0,
        .random = 1,
    };
    if (settings->cpu_of && clock_getcpuclockid((pid_t)settings->cpu_of, &run.forwarder_clock) != 0)
        return traffic_fail(traffic, "--cpu-of: there is no process %u", settings->cpu_of);
    if (settings->rate && !traffic_time_arrivals(traffic))
        return false;
    size_turns(&run);
    run.now = run.progress_at = seconds_now();

    bool is_complete =
        open_all(&run, result) && load_for(&run, settings->warm_up) && measure(&run, result);
    traffic_finish(traffic);
    result->verified = traffic->verified;
    if (!is_complete)
        traffic_fail(traffic, "the forwarder took no %s", workload_units(traffic->workload));
    return !traffic->has_failed;
}

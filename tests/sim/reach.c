#include "reach.h"

#include <stdio.h>

#include "sim.h"

enum {
    RUNS_TO_REACH_ALL = 1000,
};

struct reach {
    uint64_t times;
    uint64_t runs;
};

static const enum counter expected_counters[] = {
    COUNT_MESSAGES_RECEIVED, COUNT_MESSAGES_FORWARDED,  COUNT_MESSAGES_DELIVERED,
    COUNT_DROP_NO_ROUTE,     COUNT_DROP_HOP_LIMIT,      COUNT_DROP_EXPIRED,
    COUNT_DROP_QUEUE_FULL,   COUNT_DROP_TOO_MANY_HOPS,  COUNT_SENDER_PAUSES,
    COUNT_MESSAGES_REQUEUED, COUNT_REFUSED_AT_LIMIT,    COUNT_CLOSED_MID_FRAME,
    COUNT_CLOSED_BY_RELOAD,  COUNT_HOP_FAILURES,        COUNT_FLOWS_HELD,
    COUNT_FLOW_END_DRAINED,  COUNT_FLOW_END_ROLE_LOST,  COUNT_FLOW_MAX_FLOWS,
    COUNT_TCP_TIMEOUTS,      COUNT_TCP_OUT_OF_ORDER,    COUNT_TCP_SYN_COOKIES,
    COUNT_PACKETS_RECEIVED,  COUNT_PACKETS_HANDED_OVER, COUNT_PACKET_BAD_CHECKSUM,
    COUNT_PACKET_NO_MEMORY,
};

static struct reach of_sights[SIGHT_COUNT];
static struct reach of_counters[ARRAY_SIZE(expected_counters)];
static uint64_t run_count;

static void add(struct reach *reach, uint64_t times)
{
    reach->times += times;
    reach->runs += times > 0;
}

void reach_add(const struct counters *counters)
{
    run_count++;
    for (int i = 0; i < SIGHT_COUNT; i++)
        add(&of_sights[i], sim_sights[i]);
    for (size_t i = 0; i < ARRAY_SIZE(expected_counters); i++)
        add(&of_counters[i], counters->of[expected_counters[i]]);
}

static bool print(const struct reach *reach, const char *kind, const char *what)
{
    bool is_missing = reach->runs == 0 && run_count >= RUNS_TO_REACH_ALL;
    printf("%12" PRIu64 " %8" PRIu64 "  %s%s%s\n", reach->times, reach->runs, kind, what,
           is_missing ? ": NEVER REACHED" : "");
    return !is_missing;
}

bool reach_report(void)
{
#define SIGHT_TEXT(id, text) text,
    static const char *const sights[] = {EACH_SIGHT(SIGHT_TEXT)};
    bool has_all = true;
    printf("%12s %8s\n", "times", "runs");
    for (int i = 0; i < SIGHT_COUNT; i++)
        has_all &= print(&of_sights[i], "", sights[i]);
    for (size_t i = 0; i < ARRAY_SIZE(expected_counters); i++)
        has_all &=
            print(&of_counters[i], "counter: ", counter_descriptions[expected_counters[i]].name);
    return has_all;
}

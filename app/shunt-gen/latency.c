#include "latency.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"

#define SHORTEST_SECONDS 1e-8
#define BUCKET_RATIO 1.01

enum {
    BUCKETS = 3072, /* reach past a day */
};

struct departure {
    struct departure *next;
    double due;
};

struct queue {
    struct departure *first;
    struct departure *last;
};

struct latency {
    uint64_t arrivals[BUCKETS];
    size_t lane_count;
    struct queue lanes[];
};

struct latency *latency_create(size_t lanes)
{
    struct latency *latency = calloc(1, sizeof *latency + lanes * sizeof(struct queue));
    if (latency)
        latency->lane_count = lanes;
    return latency;
}

static double take_due(struct queue *queue)
{
    struct departure first = *queue->first;
    free(queue->first);
    queue->first = first.next;
    return first.due;
}

void latency_destroy(struct latency *latency)
{
    for (size_t lane = 0; latency && lane < latency->lane_count; lane++)
        while (latency->lanes[lane].first)
            take_due(&latency->lanes[lane]);
    free(latency);
}

bool latency_depart(struct latency *latency, size_t lane, double due)
{
    struct queue *queue = &latency->lanes[lane];
    struct departure *departure = malloc(sizeof *departure);
    if (!departure)
        return false;
    *departure = (struct departure){.due = due};
    *(queue->first ? &queue->last->next : &queue->first) = departure;
    queue->last = departure;
    return true;
}

void latency_arrive(struct latency *latency, size_t lane, double now)
{
    double seconds = fmax(now - take_due(&latency->lanes[lane]), SHORTEST_SECONDS);
    size_t bucket = (size_t)ceil(log(seconds / SHORTEST_SECONDS) / log(BUCKET_RATIO));
    latency->arrivals[MIN(bucket, BUCKETS - 1)]++;
}

void latency_forget_arrivals(struct latency *latency)
{
    memset(latency->arrivals, 0, sizeof latency->arrivals);
}

double latency_of_share(const struct latency *latency, double share)
{
    uint64_t total = 0;
    for (int bucket = 0; bucket < BUCKETS; bucket++)
        total += latency->arrivals[bucket];
    int bucket = 0;
    for (uint64_t within = latency->arrivals[0]; (double)within < share * (double)total;)
        within += latency->arrivals[++bucket];
    return SHORTEST_SECONDS * pow(BUCKET_RATIO, bucket);
}

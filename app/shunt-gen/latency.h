/*
 * The time from when each message was due to leave until it arrived. Counting from when it was due
 * charges a stall to every message that it held back. A lane's messages keep their order. One
 * thread only.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct latency;

struct latency *latency_create(size_t lanes);
void latency_destroy(struct latency *latency);

/* False when out of memory. */
bool latency_depart(struct latency *latency, size_t lane, double due);
/* The lane must have a message under way. */
void latency_arrive(struct latency *latency, size_t lane, double now);

void latency_forget_arrivals(struct latency *latency);

/* The seconds within which that share arrived, overstated by at most 1%. */
double latency_of_share(const struct latency *latency, double share);

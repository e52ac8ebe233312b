/*
 * Asks configuration services for missing routes (docs/dynamic-routing.md), one request at a time
 * for each table and service, however many workers and conversations wait. Control thread.
 */
#pragma once

#include "control/channel.h"
#include "control/learned.h"

struct inquiries {
    struct learned *learned;
    struct channels *channels;
    struct timer_wheel *timers;
    struct key_table by_service;
    struct key_table by_conversation; /* the open ones */
    struct key_table advisers;
    struct list ended; /* of which the workers have yet to hear */
    struct hash_secret secret;
    uint64_t *counts;
    struct log_limit log;
};

void inquiries_init(struct inquiries *inquiries, struct arena *arena, struct learned *learned,
                    struct channels *channels, struct timer_wheel *timers);
void inquiries_finish(struct inquiries *inquiries);

/* For RELAY_FIND_ROUTE. */
void inquiries_take_request(struct inquiries *inquiries, const struct relay_request *request);

/* Lets the workers release what they hold. Call it after learned_publish. */
void inquiries_publish(struct inquiries *inquiries);

/* How the workload's messages look on a connection, and what a forwarder does to them. Any thread.
 */
#pragma once

#include "base/error.h"
#include "workload.h"

enum {
    PROTOCOL_MAX_UNIT = FRAME_MAX_LENGTH + 1024,
    PROTOCOL_MAX_OVERHEAD = sizeof(struct frame_message) + 2 * WORKLOAD_MAX_NAME,
};

#define PROTOCOL_SENDER UINT32_MAX

/* A frame, or a line with the body that it announces. */
struct unit {
    const uint8_t *bytes;
    uint32_t length;
};

enum unit_kind {
    UNIT_MESSAGE,
    UNIT_GREETING, /* the last that must come before the first message */
    UNIT_CHATTER,
    UNIT_UNEXPECTED,
};

struct protocol {
    const char *name;
    bool routes;    /* false if a connection's messages all go to one hop, whichever that is */
    bool hops_dial; /* the hops connect to the forwarder, instead of listening */

    /* Prints what opens the connection of a hop, or of PROTOCOL_SENDER. */
    void (*greet)(const struct workload *workload, uint32_t hop, FILE *out);
    /* Returns the length, which is the same for all and within PROTOCOL_MAX_OVERHEAD of the body's.
     */
    uint32_t (*write)(const struct workload *workload, const struct stamp *stamp, uint8_t *out);

    /* The length of the unit that starts here, or if `length` bytes cannot tell, any more than
     * that. */
    uint64_t (*measure)(const uint8_t *bytes, uint32_t length);
    /* For a message, also finds a body of the workload's length. */
    enum unit_kind (*open)(const struct workload *workload, struct unit unit, const uint8_t **body);
    /* Whether all but the body is as it should arrive. */
    bool (*has_right_header)(const struct workload *workload, const struct stamp *stamp,
                             struct unit unit);
};

extern const struct protocol protocol_shunt; /* frames, routed and rewritten */
extern const struct protocol protocol_relay; /* frames, passed on untouched */
extern const struct protocol protocol_nats;

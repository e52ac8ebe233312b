/*
 * Makes the messages and verifies them: each must arrive once, in order for its connection and
 * hop, at the right hop, with the right header and its body intact. The first fault ends the run,
 * whoever finds it. One thread only.
 */
#pragma once

#include "latency.h"
#include "protocol.h"

struct traffic {
    const struct workload *workload;
    const struct protocol *protocol;
    uint64_t sent;
    uint64_t verified;
    uint32_t opened;    /* connections on which the forwarder has spoken, or flows */
    uint32_t greetings; /* that hops have received */
    uint32_t write_length;
    uint64_t random;
    struct lane *lanes; /* one for each connection and hop */
    uint8_t *write;
    struct latency *latency; /* or NULL */
    double due;              /* when the next write should leave */
    bool has_failed;
    struct error fault;
};

/* The receiving end of one connection to a hop. Set `hop` and zero the other two to start. */
struct inbox {
    uint32_t hop;
    uint32_t held;
    bool is_greeted;
    uint8_t bytes[PROTOCOL_MAX_UNIT];
};

struct traffic *traffic_create(const struct workload *workload, const struct protocol *protocol,
                               struct error *error);
void traffic_destroy(struct traffic *traffic);

/* From now on, in `latency`. */
bool traffic_time_arrivals(struct traffic *traffic);

/* What opens the connection of a hop or of PROTOCOL_SENDER, for the caller to free; or NULL. */
char *traffic_greeting(struct traffic *traffic, uint32_t hop, size_t *length);

/* The next `write_length` bytes of a connection, valid until the next call. They count as sent. */
const uint8_t *traffic_next_write(struct traffic *traffic, uint32_t connection);

/* Verifies the next bytes of a stream, which may be cut anywhere. */
void traffic_receive(struct traffic *traffic, struct inbox *inbox, const uint8_t *bytes,
                     uint32_t length);

/* Count one message, or one packet of a flow, whose lane is its sender. */
void traffic_count_sent(struct traffic *traffic, size_t lane);
void traffic_count_verified(struct traffic *traffic, size_t lane);

/* Says that no more will arrive, so that what is missing is a fault. */
void traffic_finish(struct traffic *traffic);

/* Records a fault unless there is one. Always false. */
bool traffic_fail(struct traffic *traffic, const char *format, ...) PRINTF_LIKE(2, 3);

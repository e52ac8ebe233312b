/* Every message that was sent, and the checks on what became of it. */
#pragma once

#include "peer.h"
#include "routes.h"

struct entry {
    enum service_id service;
    bool is_from_database;
    bool is_short_lived;
    uint8_t conversation;
    struct frame_header header;
    uint32_t time_to_live_ms;
    uint32_t version;  /* of the routes */
    uint32_t incoming; /* the connection */
    uint64_t end;      /* its place in that */
    uint64_t sent_at;
    uint64_t requeued_before; /* the daemon's counter */
    bool was_acknowledged;
    uint32_t arrivals;
};

void ledger_begin(void);

/* Writes a new message of any type. A probe is sure to be fit for forwarding. */
const struct entry *ledger_send(struct call *call, enum service_id service, uint32_t body_length,
                                bool is_probe);
/* For the program of a sender. */
void ledger_take_acknowledgement(struct call *call);

/* Checks its bytes, its destination and its order. */
void ledger_receive(const struct call *call, const struct frame_header *frame);

/* Whatever the daemon has received, it must have passed on, dropped or kept. */
void ledger_check_balance(void);

/* Compares the daemon's counters with what was seen. Nothing may be on its way. */
void ledger_audit(const struct counters *counters);

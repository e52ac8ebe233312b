/* Endpoints of the dialog protocol, on a fake clock and a network that is as bad as a test asks. */
#pragma once

#include "client/dialogs.h"
#include "client/wire.h"
#include "seeded.h"
#include "unit.h"

/* The two targets offer one service, each at a broker instance of its own. */
enum side {
    SHOP,
    ORDERS,
    TWIN,
    SIDES,
};

struct packet {
    struct list member;
    enum side from;
    uint64_t due;
    struct frame_message frame; /* and the rest of it */
};

struct node {
    struct dialogs dialogs;
    struct rig *rig;
    bool is_cut_off; /* nothing reaches it */
    uint32_t budget; /* of frames that it may still write in this step */
    uint64_t frames_written;
};

struct rig {
    struct node nodes[SIDES];
    struct seeded random;
    uint64_t now;
    uint32_t loss_percent;
    uint32_t repeat_percent;
    uint32_t late_percent;
    bool is_recording;
    struct list written;
    struct list on_the_way;
    struct list recorded;
};

struct rig *rig_create(uint32_t seed);
void rig_destroy(struct rig *rig);

/* As a new process, which has room for `capacity` dialogs. */
void rig_restart(struct rig *rig, enum side side, uint32_t capacity);

/* Moves the clock, delivers what is due, and has every side write. */
void rig_step(struct rig *rig, uint64_t ms);
void rig_run(struct rig *rig, uint64_t ms); /* in steps of 10 ms */

/* A frame without a broker instance reaches both targets, in either order. */
void rig_deliver(struct rig *rig, const struct packet *packet);
void rig_replay(struct rig *rig); /* delivers all that was recorded */

/* From SHOP, to Orders at ORDERS or else at either target. */
struct shunt_dialog *rig_begin(struct rig *rig, bool names_instance, uint64_t lifetime_ms);
void rig_send(struct shunt_dialog *dialog, const char *text);

/* Runs until the side has an event of that kind. Only SHUNT_PROGRESS may come before it. */
struct shunt_event rig_expect(struct rig *rig, enum side side, enum shunt_event_kind kind);
void rig_expect_nothing(struct rig *rig, enum side side);

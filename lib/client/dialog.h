/* One side of one dialog, for the files that make up the protocol. One thread only. */
#pragma once

#include "client/dialogs.h"
#include "client/inbox.h"
#include "client/outbox.h"

enum dialog_phase {
    DIALOG_SEEKING, /* an initiator that awaits an offer */
    DIALOG_OPENING, /* it has pinned the target, and awaits its first ACK */
    DIALOG_OPEN,
    DIALOG_CLOSED,
};

enum dialog_style {
    DIALOG_TICKETED,
    DIALOG_PLAIN, /* opened by a program that sends no ACK, so frames for it go out once */
    DIALOG_PING,
    DIALOG_ECHO, /* a ping that sends its own answer, to try the return route */
};

struct dialog_ending {
    bool has_happened; /* that side takes no more */
    int32_t code;
    char *description; /* may be NULL */
};

struct dialog_name {
    const char *text;
    size_t length;
};

/* In the order of a frame that this side sends. */
enum {
    DIALOG_PEER_SERVICE,
    DIALOG_SERVICE,
    DIALOG_CONTRACT,
    DIALOG_NAME_COUNT,
};

struct shunt_dialog {
    struct key_entry entry;
    struct dialogs *dialogs;
    struct list writing;
    struct list standing; /* in `eventful` or `remembered` */
    struct timer timer;
    void *context;
    enum dialog_phase phase;
    enum dialog_style style;
    bool is_target;
    bool is_remembered;
    bool has_progress;   /* that the application has not heard of */
    bool has_last_frame; /* END or ERROR has arrived, in its turn */
    bool owes_ack;
    uint32_t ack_flags; /* for that ACK */
    uint64_t way;
    uint64_t ticket;
    uint64_t expires;
    uint64_t resend_at; /* 0 while nothing is outstanding */
    uint64_t silent_since;
    struct dialog_ending own;
    struct dialog_ending peer;
    struct inbox inbox;
    struct outbox outbox;
    const char *names[DIALOG_NAME_COUNT];
    /* What all its frames begin with, names included. It lies behind this structure. */
    struct frame_message *model;
};

/* dialogs.c. NULL when the table is full of open dialogs, or out of memory. */
struct shunt_dialog *dialog_create(struct dialogs *dialogs, const struct guid *conversation,
                                   bool is_target, const struct dialog_name *names,
                                   uint64_t expires);
struct shunt_dialog *dialog_find(struct dialogs *dialogs, const struct guid *conversation,
                                 bool is_target);
void dialog_destroy(struct shunt_dialog *dialog);

/* dialog.c */
void dialog_receive(struct shunt_dialog *dialog, const struct frame_message *frame);
void dialog_report(struct shunt_dialog *dialog);              /* has dialogs_next look at it */
void dialog_abort(struct shunt_dialog *dialog, int32_t code); /* closes it for both sides */
void dialog_close_if_done(struct shunt_dialog *dialog);

/* writer.c */
void dialog_wake(struct shunt_dialog *dialog); /* has dialogs_write look at it */
void dialog_owe_ack(struct shunt_dialog *dialog, uint32_t flags);
void dialog_on_time(struct timer *timer);

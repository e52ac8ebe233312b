/*
 * The dialog protocol for one endpoint, without sockets or a clock: it is handed frames and the
 * time, and asks for room to write frames in. One thread only.
 */
#pragma once

#include "base/error.h"
#include "base/key_table.h"
#include "base/timer.h"
#include "client/shunt.h"
#include "frame/frame.h"

enum {
    DIALOGS_MAX = 1 << 18, /* open and remembered */
    /* The way through the forwarder. Any other is a connection that asked to be answered. */
    DIALOGS_VIA = 0,
};

struct dialogs {
    /* The owner sets these before dialogs_init. */
    char *const *services; /* ends with NULL */
    struct guid broker_instance;
    uint32_t capacity;
    bool is_principal;
    /* Room for one frame, which counts as written. NULL if that way takes no more for now. */
    void *(*reserve)(struct dialogs *dialogs, uint64_t way, uint32_t length);

    struct arena arena;
    struct key_table table;
    uint64_t seed;
    /* Tickets count up from a random start. Those from `first_ticket` on can open a dialog. */
    uint64_t first_ticket;
    uint64_t next_ticket;
    struct list writing_via; /* dialogs that may have something to write */
    struct list writing_back;
    bool has_news; /* since the last dialogs_write */
    struct list eventful;
    struct list remembered;        /* closed and no longer the application's, oldest first */
    struct shunt_dialog *recent;   /* the last one that a frame came for */
    struct shunt_dialog *departed; /* its SHUNT_CLOSED is the event that the application holds */
    uint64_t late_at;              /* when dialogs_advance last came after a long pause */
    struct timer_wheel timers;
};

/* Times are milliseconds, never zero. False when out of memory. */
bool dialogs_init(struct dialogs *dialogs, uint64_t now);
void dialogs_finish(struct dialogs *dialogs);

void dialogs_advance(struct dialogs *dialogs, uint64_t now);

/* Takes a message frame that has passed its checks. False if it is for another broker instance. */
bool dialogs_receive(struct dialogs *dialogs, const struct frame_message *frame, uint64_t way);

/* Writes until nothing is left or no way has room. */
void dialogs_write(struct dialogs *dialogs);

/* For when what was written by way of the forwarder may be lost. */
void dialogs_resend(struct dialogs *dialogs);

/* The position in `services`, or -1. */
int dialogs_find_service(const struct dialogs *dialogs, const char *name, size_t length);

/* These are the like-named functions of shunt.h. */
struct shunt_dialog *dialogs_begin(struct dialogs *dialogs,
                                   const struct shunt_dialog_options *options, bool is_ping,
                                   uint64_t now, struct error *error);
bool dialogs_next(struct dialogs *dialogs, struct shunt_event *event);
void dialogs_set_role(struct dialogs *dialogs, bool is_principal);

/* Whether `name` can stand in a frame and a route. `what` is its title in the error. */
bool dialogs_check_name(const char *what, const char *name, struct error *error);

/* Hands an error to the application. Always false. */
bool dialogs_export_error(struct shunt_error *to, const struct error *from);

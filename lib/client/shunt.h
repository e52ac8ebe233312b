/*
 * libshunt: dialogs between services, by way of Shunt forwarders. For as long as both ends run,
 * each message arrives once and in order. docs/libshunt.md has the promises in full.
 *
 * An endpoint and its dialogs belong to one thread at a time. The library starts no thread, raises
 * no signal, and waits for the network only in shunt_open and shunt_wait. A call that fails returns
 * false or NULL and leaves the cause in its `error`.
 */
#ifndef SHUNT_H
#define SHUNT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    SHUNT_MAX_MESSAGE = 256 << 20,
    SHUNT_MAX_DESCRIPTION = 3000,
    SHUNT_DEFAULT_LIFETIME_MS = 3600 * 1000,
};

/* Why a dialog closed, if neither side ended it. Applications' own codes are positive. */
enum {
    SHUNT_EXPIRED = -1,    /* its lifetime ran out */
    SHUNT_FORGOTTEN = -2,  /* the other side does not know it, as after a restart */
    SHUNT_NO_SERVICE = -3, /* it reached a program that does not offer the service */
    SHUNT_MOVED = -4,      /* one side became a mirror, and takes no more than it acknowledged */
    SHUNT_BUSY = -5,       /* the target has too many dialogs open, and took nothing */
    SHUNT_TOO_LARGE = -6,  /* a message outgrew SHUNT_MAX_MESSAGE */
};

struct shunt_endpoint;
struct shunt_dialog;

struct shunt_error {
    char text[1024];
};

/* Zero what you do not set. All of it is copied. */
struct shunt_options {
    const char *via;    /* HOST:PORT of the forwarder; NULL to answer only forwarders' requests */
    const char *listen; /* HOST:PORT, to which routes for these services lead */
    const char *const *services; /* at least one, then NULL */
    const char *broker_instance; /* a GUID; only a configuration service can do without */
    const char *database;        /* to speak as a database of the forwarder */
    const char *allow; /* addresses and subnets that may connect; by default the host of `via` */

    /* PEM files, needed unless encryption is disabled. A new connection reads any that changed. */
    const char *certificate;
    const char *key;
    const char *ca;
    bool encryption_disabled;

    bool is_mirror; /* the role to start in */
    uint64_t epoch;

    /* Told of trouble that the library works around, such as a refused connection. */
    void (*log)(void *log_context, const char *line);
    void *log_context;
};

struct shunt_dialog_options {
    const char *to_service;
    const char *to_broker_instance; /* NULL leaves the choice to the routes */
    const char *from_service;       /* by default the endpoint's first */
    const char *contract;           /* by default "DEFAULT" */
    uint64_t lifetime_ms;           /* by default SHUNT_DEFAULT_LIFETIME_MS */
    void *context;
};

enum shunt_event_kind {
    SHUNT_MESSAGE,  /* call shunt_acknowledge once it is dealt with */
    SHUNT_PROGRESS, /* `acknowledged` has grown, or there is room to send again */
    SHUNT_CLOSED,   /* every dialog's last event */
};

/*
 * What it points to lasts until the next shunt_next, shunt_process or shunt_wait. After
 * SHUNT_CLOSED that includes the dialog.
 */
struct shunt_event {
    enum shunt_event_kind kind;
    struct shunt_dialog *dialog;
    void *context; /* the dialog's */

    /* Of this side's `sent` messages, the other application has taken the first `acknowledged`. */
    uint64_t sent;
    uint64_t acknowledged;

    /* SHUNT_MESSAGE */
    uint64_t sequence; /* from 0 */
    const char *type;
    const char *body; /* a zero byte follows it */
    size_t length;

    /* SHUNT_CLOSED */
    int32_t code;            /* 0, what the other side gave shunt_fail, or one of those above */
    const char *description; /* never NULL; it may be the other side's text, so escape it */
};

struct shunt_dialog_info {
    char conversation[37];
    char peer_broker_instance[37]; /* all zeros while it is not known */
    const char *service;           /* these three last as long as the dialog */
    const char *peer_service;
    const char *contract;
    bool is_initiator;
};

/* Reads the certificates, looks up the host names and starts to listen. */
struct shunt_endpoint *shunt_open(const struct shunt_options *options, struct shunt_error *error);

/* Writes what can be written at once, and frees every dialog. Accepts NULL. */
void shunt_close(struct shunt_endpoint *endpoint);

/*
 * For an event loop: wait until the descriptor is readable or the timeout has passed, then call
 * shunt_process, and shunt_next until it returns false. Ask for the timeout before each wait.
 */
int shunt_descriptor(const struct shunt_endpoint *endpoint);
int shunt_timeout_ms(const struct shunt_endpoint *endpoint);
void shunt_process(struct shunt_endpoint *endpoint);
bool shunt_next(struct shunt_endpoint *endpoint, struct shunt_event *event);

/* Without a loop of your own: waits as above, at most `limit_ms` unless negative, and processes. */
void shunt_wait(struct shunt_endpoint *endpoint, int limit_ms);

/* Whether `via` has answered on the present connection. Dialogs need not wait for that. */
bool shunt_is_connected(const struct shunt_endpoint *endpoint);

/*
 * Tells every forwarder that has asked. A mirror accepts no dialog, and becoming one closes those
 * that are open with SHUNT_MOVED, so first acknowledge what you have dealt with.
 */
void shunt_set_role(struct shunt_endpoint *endpoint, bool is_principal, uint64_t epoch);

/* Nothing travels until the first message. */
struct shunt_dialog *shunt_begin(struct shunt_endpoint *endpoint,
                                 const struct shunt_dialog_options *options,
                                 struct shunt_error *error);

/*
 * A dialog that carries no message, and closes with code 0 when the target's libshunt answers.
 * Without a `to_service` it tests the return route: the answer goes to `via`, for this endpoint.
 */
struct shunt_dialog *shunt_ping(struct shunt_endpoint *endpoint,
                                const struct shunt_dialog_options *options,
                                struct shunt_error *error);

/* True while under 4 MiB wait to be received. SHUNT_PROGRESS says when to look again. */
bool shunt_has_room(const struct shunt_dialog *dialog);

/* Sends or replies with a copy of the body. It needs room. A NULL `type` is "DEFAULT". */
bool shunt_send(struct shunt_dialog *dialog, const char *type, const void *body, size_t length,
                struct shunt_error *error);

/* Tells the sender that the messages up to and including `sequence` are taken. */
void shunt_acknowledge(struct shunt_dialog *dialog, uint64_t sequence);

/*
 * This side sends and takes no more. What it has sent is still delivered, and SHUNT_CLOSED follows.
 * Ending a dialog twice does nothing.
 */
void shunt_end(struct shunt_dialog *dialog);

/* The same with an error. A code below 1 becomes 1, and a long description is cut. */
void shunt_fail(struct shunt_dialog *dialog, int32_t code, const char *description);

void shunt_set_context(struct shunt_dialog *dialog, void *context);
struct shunt_dialog_info shunt_describe(const struct shunt_dialog *dialog);

#ifdef __cplusplus
}
#endif

#endif

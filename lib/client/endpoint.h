/* The sockets around the dialog protocol, for the files that make them up. One thread only. */
#pragma once

#include "client/connection.h"
#include "client/dialogs.h"
#include "client/settings.h"

/* A connection in the endpoint's poll set. */
struct link {
    struct connection connection;
    struct shunt_endpoint *endpoint;
    bool is_readable;
    bool awaits_writable;
    struct timer timer;
};

/* The connection to the forwarder, which is dialled again for as long as the endpoint is open. */
struct via {
    struct link link;
    const struct addrinfo *address; /* the one in use, or to try next */
    uint64_t greeted_at;
    uint64_t pause_ms;
    bool has_failed; /* and has not been greeted since */
    struct error last_failure;
};

struct shunt_endpoint {
    struct settings settings;
    void (*log)(void *log_context, const char *line);
    void *log_context;
    uint64_t log_second;
    uint32_t log_count;

    int poll_set;
    int listener;
    struct timer listener_pause;
    struct via via;
    struct list callers;
    uint32_t caller_count;
    uint64_t last_way;
    uint64_t epoch;
    bool was_full; /* a connection refused a frame */
    bool is_busy;  /* shunt_process has more to do at once */
    struct dialogs dialogs;
    union frame_message_room lost;
};

/* endpoint.c. It logs a few lines a second at most. */
void endpoint_log(struct shunt_endpoint *endpoint, const char *format, ...) PRINTF_LIKE(2, 3);
void endpoint_set_timer(struct shunt_endpoint *endpoint, struct timer *timer, uint64_t after_ms);

/* `host` is what was dialled, or NULL. After any failure the caller stops the link. */
bool link_start(struct link *link, int socket, const char *host, struct error *error);
bool link_read(struct link *link,
               bool (*take)(struct connection *connection, const struct frame_header *frame),
               struct error *error);
bool link_flush(struct link *link, struct error *error);
void link_stop(struct link *link);

/* via.c */
void via_start(struct shunt_endpoint *endpoint);
void via_read(struct via *via);
void via_flush(struct via *via);

/* callers.c: the connections that come in. */
bool callers_listen(struct shunt_endpoint *endpoint, struct error *error);
void callers_accept(struct shunt_endpoint *endpoint);
void callers_read(struct shunt_endpoint *endpoint);
void callers_flush(struct shunt_endpoint *endpoint);
void callers_tell_role(struct shunt_endpoint *endpoint);
void callers_close(struct shunt_endpoint *endpoint);

/* NULL if it has closed. */
struct connection *callers_find(struct shunt_endpoint *endpoint, uint64_t way);

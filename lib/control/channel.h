/*
 * The control core's connections to peers on the data network, carried by the first worker
 * (worker/link.h). A channel speaks frames, finds the addresses of a name and tries each.
 * Control thread.
 */
#pragma once

#include <event2/buffer.h>

#include "route/address.h"
#include "worker/forwarder.h"

struct channel;

enum channel_greeting {
    CHANNEL_HELLO,
    CHANNEL_HELLO_ANSWER_HERE,
    CHANNEL_NO_BYTES, /* only to see whether the port accepts; a SQL Server is never sent a frame */
};

/* Called from channels_pump only. They may use and close any channel. */
struct channel_handler {
    void (*opened)(struct channel *channel);
    /* A checked frame other than HELLO. */
    void (*frame)(struct channel *channel, const struct frame_header *frame);
    /* The channel is closed, and what it had not sent is gone. */
    void (*failed)(struct channel *channel, const char *cause);
};

struct channels {
    struct forwarder *forwarder;
    struct timer_wheel *timers;
    struct frame_buffers buffers;
    struct list sessions;
    bool has_orders;
    void (*resolve)(void *owner, const char *host); /* answered by channels_resolved */
    void *owner;
};

/* Lives inside its owner. */
struct channel {
    struct channels *channels;
    const struct channel_handler *handler;
    enum channel_greeting greeting;
    struct route_parsed_address peer;
    unsigned last_tried;             /* of a name's addresses; the next session begins with it */
    struct channel_session *session; /* NULL while it is closed */
};

void channels_init(struct channels *channels, struct arena *arena, struct forwarder *forwarder,
                   struct timer_wheel *timers, void (*resolve)(void *owner, const char *host),
                   void *owner);

/* Trades bytes with the worker, if either side has any, and calls the handlers. */
void channels_pump(struct channels *channels);

void channels_resolved(struct channels *channels, const struct relay_resolution *resolution);

void channel_init(struct channel *channel, struct channels *channels,
                  const struct route_address *peer, enum channel_greeting greeting,
                  const struct channel_handler *handler);

/* Dials unless it is open or dialling. False when out of memory. */
bool channel_open(struct channel *channel);

/* Opens it and queues a frame. False when out of memory, or the peer has left too much unread. */
bool channel_send(struct channel *channel, const struct frame_header *frame);

/* No callback follows. The next pump frees what is left. */
void channel_close(struct channel *channel);

#include "control/channel.h"

#include <stdlib.h>

enum {
    MAX_UNSENT = 16 << 20,
    READ_SIZE = 64 << 10,
    /* For one address of a name, while others are still to be tried. */
    DIAL_PATIENCE_MS = 250,
};

/* One attempt to reach a peer, with the connection that came of it. */
struct channel_session {
    struct list link;
    struct channel *channel; /* NULL once that has been closed */
    struct evbuffer *unsent;
    struct framer framer;
    bool is_resolving;
    bool was_announced;
    unsigned candidate_count;
    unsigned first_candidate;
    unsigned tried_count;
    uint64_t dialled_at;
    uint64_t resolved_at;
    struct ip_address candidates[RELAY_MAX_ADDRESSES];
    uint16_t port;

    /* The worker reads and writes these, but only while the control thread waits for it. */
    struct link *connection;
    const uint8_t *outgoing;
    size_t outgoing_length;
    size_t written;
    bool is_open;
    const char *failure;
    char link_failure[sizeof((struct link *)NULL)->failure];
    size_t received;
    uint8_t incoming[READ_SIZE];
};

void channels_init(struct channels *channels, struct arena *arena, struct forwarder *forwarder,
                   struct timer_wheel *timers, void (*resolve)(void *owner, const char *host),
                   void *owner)
{
    *channels = (struct channels){
        .forwarder = forwarder, .timers = timers, .resolve = resolve, .owner = owner};
    frame_buffers_init(&channels->buffers, arena);
    list_init(&channels->sessions);
}

void channel_init(struct channel *channel, struct channels *channels,
                  const struct route_address *peer, enum channel_greeting greeting,
                  const struct channel_handler *handler)
{
    *channel = (struct channel){.channels = channels, .handler = handler, .greeting = greeting};
    route_address_copy(&channel->peer, peer);
}

static void look_up(struct channel *channel)
{
    channel->session->resolved_at = channel->channels->timers->now;
    if (ip_is_none(&channel->peer.address.endpoint.address))
        channel->channels->resolve(channel->channels->owner, channel->peer.host);
}

bool channel_open(struct channel *channel)
{
    if (channel->session) {
        if (channel->channels->timers->now - channel->session->resolved_at >= RELAY_NAME_REFRESH_MS)
            look_up(channel);
        return true;
    }
    struct channel_session *session = calloc(1, sizeof *session);
    if (!session || !(session->unsent = evbuffer_new())) {
        free(session);
        return false;
    }
    const struct ip_endpoint *endpoint = &channel->peer.address.endpoint;
    struct frame_hello hello = frame_make_hello(
        channel->greeting == CHANNEL_HELLO_ANSWER_HERE ? FRAME_HELLO_ANSWER_HERE : 0, 0);
    if (channel->greeting != CHANNEL_NO_BYTES)
        evbuffer_add(session->unsent, &hello, sizeof hello);
    session->channel = channel;
    session->port = endpoint->port;
    session->first_candidate = channel->last_tried;
    session->is_resolving = ip_is_none(&endpoint->address);
    session->candidates[0] = endpoint->address;
    session->candidate_count = !session->is_resolving;
    channel->session = session;
    list_append(&channel->channels->sessions, &session->link);
    channel->channels->has_orders = true;
    look_up(channel);
    return true;
}

bool channel_send(struct channel *channel, const struct frame_header *frame)
{
    channel->channels->has_orders = true;
    return channel_open(channel) && evbuffer_get_length(channel->session->unsent) < MAX_UNSENT &&
           evbuffer_add(channel->session->unsent, frame, frame->length) == 0;
}

void channel_close(struct channel *channel)
{
    if (!channel->session)
        return;
    channel->session->channel = NULL;
    channel->session = NULL;
    channel->channels->has_orders = true;
}

void channels_resolved(struct channels *channels, const struct relay_resolution *resolution)
{
    LIST_EACH (link, &channels->sessions) {
        struct channel_session *session = CONTAINER_OF(link, struct channel_session, link);
        if (!session->channel || strcmp(session->channel->peer.host, resolution->host) != 0)
            continue;
        if (session->is_open &&
            relay_resolution_excludes(resolution,
                                      &session->candidates[session->channel->last_tried])) {
            session->failure = "its name has another address now";
            channels->has_orders = true;
        }
        if (!session->is_resolving)
            continue;
        memcpy(session->candidates, resolution->addresses, sizeof session->candidates);
        session->candidate_count = resolution->address_count;
        session->failure = resolution->address_count == 0 ? resolution->failure : NULL;
        session->is_resolving = false;
        channels->has_orders = true;
    }
}

static void release(struct channel_session *session)
{
    if (session->connection)
        link_release(session->connection);
    session->connection = NULL;
}

static bool has_untried_address(const struct channel_session *session)
{
    return session->channel && session->tried_count < session->candidate_count;
}

/* On the worker, as is the next. */
static void dial_as_needed(struct links *links, struct channel_session *session, uint64_t now)
{
    const struct link *tried = session->connection;
    if (tried && !tried->is_open && has_untried_address(session) &&
        (tried->failure[0] || (tried->conn.state == TCP_STATE_SYN_SENT &&
                               now - session->dialled_at >= DIAL_PATIENCE_MS)))
        release(session);
    while (!session->connection && has_untried_address(session)) {
        unsigned index =
            (session->first_candidate + session->tried_count++) % session->candidate_count;
        session->channel->last_tried = index;
        session->dialled_at = now;
        session->connection = link_dial(
            links, &(struct ip_endpoint){session->candidates[index], session->port},
            session->channel->greeting == CHANNEL_NO_BYTES ? NULL : session->channel->peer.host);
        session->failure = session->connection ? NULL : "no port leads to its address";
    }
}

static void trade_one(struct links *links, struct channel_session *session, uint64_t now)
{
    dial_as_needed(links, session, now);
    if (!session->connection)
        return;

    session->is_open = session->connection->is_open;
    session->written = link_write(session->connection, session->outgoing, session->outgoing_length);
    session->received = link_read(session->connection, session->incoming, READ_SIZE);
    if (session->connection->inbox.length == 0 && session->connection->failure[0])
        session->failure = memcpy(session->link_failure, session->connection->failure,
                                  sizeof session->link_failure);
    if (!session->channel || session->failure)
        release(session);
}

static void trade(struct worker *worker, void *argument)
{
    struct channels *channels = argument;
    atomic_store_explicit(&worker->links.has_news, false, memory_order_relaxed);
    LIST_EACH (link, &channels->sessions)
        trade_one(&worker->links, CONTAINER_OF(link, struct channel_session, link),
                  channels->timers->now);
}

static void hand_over_frames(struct channels *channels, struct channel_session *session)
{
    uint8_t *next = session->incoming;
    const uint8_t *end = next + session->received;
    while (session->channel && session->channel->greeting != CHANNEL_NO_BYTES && next < end) {
        struct framer_output cut;
        enum framer_result result =
            framer_next(&session->framer, &channels->buffers, &next, end, &cut);
        if (result != FRAMER_FRAME) {
            if (result == FRAMER_FAULT || next < end)
                session->failure =
                    result == FRAMER_FAULT ? frame_fault_text(cut.fault) : "out of memory";
            return;
        }
        if (cut.frame->type != FRAME_HELLO)
            session->channel->handler->frame(session->channel, cut.frame);
        framer_release(&cut);
    }
}

static void report(struct channels *channels, struct channel_session *session)
{
    evbuffer_drain(session->unsent, session->written);
    channels->has_orders |=
        session->is_open ? evbuffer_get_length(session->unsent) > 0 : has_untried_address(session);
    if (session->channel && session->is_open && !session->was_announced) {
        session->was_announced = true;
        session->channel->handler->opened(session->channel);
    }
    hand_over_frames(channels, session);
    session->written = session->received = 0;

    struct channel *channel = session->channel;
    if (channel && session->failure) {
        channel_close(channel);
        channel->handler->failed(channel, session->failure);
    }
    if (!session->channel && !session->connection) {
        framer_reset(&session->framer, &channels->buffers);
        evbuffer_free(session->unsent);
        list_remove(&session->link);
        free(session);
    }
}

void channels_pump(struct channels *channels)
{
    const struct links *links = &forwarder_worker(channels->forwarder, 0)->links;
    if (!channels->has_orders && !atomic_load_explicit(&links->has_news, memory_order_relaxed))
        return;
    channels->has_orders = false;
    LIST_EACH (link, &channels->sessions) {
        struct channel_session *session = CONTAINER_OF(link, struct channel_session, link);
        session->outgoing_length = MIN(evbuffer_get_length(session->unsent), READ_SIZE);
        session->outgoing = evbuffer_pullup(session->unsent, (ssize_t)session->outgoing_length);
        if (!session->outgoing)
            session->outgoing_length = 0;
    }
    forwarder_call_one(channels->forwarder, 0, trade, channels);
    LIST_EACH (link, &channels->sessions)
        report(channels, CONTAINER_OF(link, struct channel_session, link));
}

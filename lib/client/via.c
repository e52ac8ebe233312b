/* Keeps a connection to the forwarder. */
#include <errno.h>
#include <unistd.h>

#include "client/endpoint.h"

enum {
    FIRST_PAUSE_MS = 25,
    LONGEST_PAUSE_MS = 800,
    GREETING_LIMIT_MS = 5000,
    /* A forwarder that refuses a HELLO has sent its own already, so that alone proves nothing. */
    PROVEN_AFTER_MS = 1000,
};

static void fail(struct via *via, const char *cause)
{
    struct shunt_endpoint *endpoint = via->link.endpoint;
    if (via->greeted_at && endpoint->dialogs.timers.now - via->greeted_at >= PROVEN_AFTER_MS) {
        via->pause_ms = 0;
        via->last_failure.text[0] = '\0';
    } else {
        via->pause_ms = MIN(MAX(2 * via->pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
        via->address = via->address->ai_next ?: endpoint->settings.via_addresses;
    }
    cause = *cause ? cause : "it closed the connection; its log may say why";
    if (strcmp(cause, via->last_failure.text) != 0)
        endpoint_log(endpoint, "forwarder %s: %s; dialling again",
                     route_address_format(&endpoint->settings.via.address).text, cause);
    error_set(&via->last_failure, "%s", cause);
    via->greeted_at = 0;
    via->has_failed = true;
    link_stop(&via->link);
    endpoint_set_timer(endpoint, &via->link.timer, via->pause_ms);
}

/* From the address it listens on, which is the one that the forwarder's allow lists know. */
static void choose_source(const struct shunt_endpoint *endpoint, int socket,
                          const struct addrinfo *destination)
{
    const struct addrinfo *own = endpoint->settings.listen_addresses;
    struct ip_endpoint source = ip_endpoint_of_socket(own->ai_addr);
    if (own->ai_family != destination->ai_family || !ip_is_remote_unicast(&source.address))
        return;
    struct sockaddr_in6 address; /* either family has its port in the same place */
    memcpy(&address, own->ai_addr, own->ai_addrlen);
    address.sin6_port = 0;
    (void)bind(socket, (const struct sockaddr *)&address, own->ai_addrlen);
}

static void dial(struct via *via)
{
    struct shunt_endpoint *endpoint = via->link.endpoint;
    const struct addrinfo *address = via->address;
    struct error error;
    int made = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (made >= 0)
        choose_source(endpoint, made, address);
    if (made < 0 ||
        (connect(made, address->ai_addr, address->ai_addrlen) != 0 && errno != EINPROGRESS)) {
        fail(via, strerror(errno));
        if (made >= 0)
            close(made);
    } else if (link_start(&via->link, made, endpoint->settings.via.host, &error)) {
        endpoint_set_timer(endpoint, &via->link.timer, GREETING_LIMIT_MS);
    } else {
        fail(via, error.text);
    }
}

static void on_time(struct timer *timer)
{
    struct via *via = CONTAINER_OF(timer, struct via, link.timer);
    if (via->link.connection.socket < 0)
        dial(via);
    else
        fail(via, "no answer in 5 s");
}

void via_start(struct shunt_endpoint *endpoint)
{
    struct via *via = &endpoint->via;
    via->link.endpoint = endpoint;
    via->link.timer.expire = on_time;
    via->address = endpoint->settings.via_addresses;
    if (via->address)
        dial(via);
}

static bool take_frame(struct connection *connection, const struct frame_header *frame)
{
    struct via *via = CONTAINER_OF(connection, struct via, link.connection);
    struct dialogs *dialogs = &via->link.endpoint->dialogs;
    if (frame->type != FRAME_HELLO)
        return frame->type == FRAME_ROLE;
    timer_cancel(&via->link.timer);
    via->greeted_at = dialogs->timers.now;
    if (via->has_failed)
        dialogs_resend(dialogs);
    via->has_failed = false;
    return true;
}

void via_read(struct via *via)
{
    struct error error;
    if (!link_read(&via->link, take_frame, &error))
        fail(via, error.text);
}

void via_flush(struct via *via)
{
    struct error error;
    if (via->link.connection.socket >= 0 && !link_flush(&via->link, &error))
        fail(via, error.text);
}

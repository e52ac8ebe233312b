/* The traffic on the kernel's TCP sockets. */
#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/list.h"
#include "transport.h"

enum {
    READ_SIZE = 256 * 1024,
    MAX_EVENTS = 256,
    REDIAL_MICROSECONDS = 10000,
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

enum role {
    ROLE_SENDER,
    ROLE_LISTENER,
    ROLE_HOP,
};

struct socket {
    struct list link;
    enum role role;
    int fd;
    uint32_t hop; /* or PROTOCOL_SENDER */
    struct inbox *inbox;
    uint8_t *unsent; /* the last write, if the kernel did not take it all */
    size_t unsent_from;
};

struct sockets {
    struct transport transport;
    struct traffic *traffic;
    int epoll;
    clockid_t forwarder_clock;
    double give_up_at;
    struct list all;
    uint8_t received[READ_SIZE];
    struct socket *senders[];
};

static struct sockets *sockets_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct sockets, transport);
}

static bool fail_with_errno(struct sockets *sockets, const char *action,
                            const struct ip_endpoint *endpoint)
{
    const char *cause = strerror(errno);
    return traffic_fail(sockets->traffic, "cannot %s %s: %s", action,
                        ip_endpoint_format(endpoint).text, cause);
}

static bool fail_at_forwarder(struct sockets *sockets, const char *action)
{
    return fail_with_errno(sockets, action, &sockets->traffic->workload->forwarder);
}

static union socket_address to_sockaddr(const struct ip_endpoint *endpoint)
{
    uint16_t port = htons(endpoint->port);
    if (ip_is_v4(&endpoint->address))
        return (union socket_address){.v4 = {AF_INET, port, {ip_to_v4(&endpoint->address)}, {0}}};
    union socket_address address = {.v6 = {.sin6_family = AF_INET6, .sin6_port = port}};
    memcpy(&address.v6.sin6_addr, &endpoint->address, sizeof address.v6.sin6_addr);
    return address;
}

static int open_socket(const union socket_address *address)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    return fd;
}

static bool greet(struct sockets *sockets, const struct socket *socket)
{
    size_t length;
    char *greeting = traffic_greeting(sockets->traffic, socket->hop, &length);
    bool is_sent = greeting && send(socket->fd, greeting, length, MSG_NOSIGNAL) == (ssize_t)length;
    free(greeting);
    return is_sent || fail_at_forwarder(sockets, "greet");
}

/* Takes over the descriptor, even if it fails. */
static struct socket *add_socket(struct sockets *sockets, int fd, enum role role, uint32_t hop)
{
    struct socket *socket = malloc(sizeof *socket);
    if (!socket) {
        close(fd);
        traffic_fail(sockets->traffic, "out of memory");
        return NULL;
    }
    *socket = (struct socket){.role = role, .fd = fd, .hop = hop};
    list_append(&sockets->all, &socket->link);
    if (role == ROLE_HOP && (socket->inbox = calloc(1, sizeof *socket->inbox)))
        socket->inbox->hop = hop;
    struct epoll_event event = {role == ROLE_SENDER ? EPOLLIN | EPOLLOUT | EPOLLET : EPOLLIN,
                                {.ptr = socket}};
    if ((role == ROLE_HOP && !socket->inbox) ||
        epoll_ctl(sockets->epoll, EPOLL_CTL_ADD, fd, &event) != 0) {
        fail_at_forwarder(sockets, "watch a connection with");
        return NULL;
    }
    return role == ROLE_LISTENER || greet(sockets, socket) ? socket : NULL;
}

/* Tries again while the forwarder refuses, since it may be starting. */
static struct socket *dial(struct sockets *sockets, enum role role, uint32_t hop)
{
    union socket_address address = to_sockaddr(&sockets->traffic->workload->forwarder);
    for (;;) {
        int fd = open_socket(&address);
        struct timeval limit = {.tv_sec =
                                    1 + (time_t)MAX(sockets->give_up_at - transport_now(), 0)};
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
        if (fd >= 0 && connect(fd, &address.any, sizeof address) == 0)
            return add_socket(sockets, fd, role, hop);
        if (errno == EINPROGRESS)
            errno = ETIMEDOUT;
        if (errno != ECONNREFUSED || transport_now() > sockets->give_up_at)
            fail_at_forwarder(sockets, "connect to");
        if (fd >= 0)
            close(fd);
        if (sockets->traffic->has_failed)
            return NULL;
        usleep(REDIAL_MICROSECONDS);
    }
}

static struct socket *listen_as(struct sockets *sockets, uint32_t hop)
{
    struct ip_endpoint endpoint = workload_hop(sockets->traffic->workload, hop);
    union socket_address address = to_sockaddr(&endpoint);
    int fd = open_socket(&address);
    if (fd >= 0 && bind(fd, &address.any, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0)
        return add_socket(sockets, fd, ROLE_LISTENER, hop);
    fail_with_errno(sockets, "listen on", &endpoint);
    if (fd >= 0)
        close(fd);
    return NULL;
}

static bool is_connected(struct transport *transport)
{
    const struct traffic *traffic = sockets_of(transport)->traffic;
    return !traffic->protocol->hops_dial || traffic->greetings == traffic->workload->hops;
}

static bool has_room(struct transport *transport, uint32_t connection)
{
    return !sockets_of(transport)->senders[connection]->unsent;
}

/* Sends a write from `unsent_from` on. Returns whether that was all of it. */
static bool send_rest(struct sockets *sockets, struct socket *sender, const uint8_t *bytes)
{
    size_t length = sockets->traffic->write_length;
    ssize_t sent = send(sender->fd, bytes + sender->unsent_from, length - sender->unsent_from,
                        MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && errno != EAGAIN)
        fail_at_forwarder(sockets, "send to");
    sender->unsent_from += (size_t)MAX(sent, 0);
    return sender->unsent_from == length;
}

static void write_to(struct transport *transport, uint32_t connection, const uint8_t *bytes)
{
    struct sockets *sockets = sockets_of(transport);
    struct socket *sender = sockets->senders[connection];
    sender->unsent_from = 0;
    if (send_rest(sockets, sender, bytes))
        return;
    sender->unsent = malloc(sockets->traffic->write_length);
    if (sender->unsent)
        memcpy(sender->unsent, bytes, sockets->traffic->write_length);
    else
        traffic_fail(sockets->traffic, "out of memory");
}

static void receive(struct sockets *sockets, const struct socket *socket)
{
    ssize_t length = recv(socket->fd, sockets->received, READ_SIZE, MSG_DONTWAIT);
    if (length == 0)
        traffic_fail(sockets->traffic, "the forwarder closed a connection");
    else if (length < 0 && errno != EAGAIN)
        fail_at_forwarder(sockets, "receive from");
    else if (length > 0 && socket->inbox)
        traffic_receive(sockets->traffic, socket->inbox, sockets->received, (uint32_t)length);
}

static void handle(struct sockets *sockets, struct socket *socket, uint32_t events)
{
    if (socket->role == ROLE_LISTENER) {
        int fd = accept4(socket->fd, NULL, NULL, SOCK_CLOEXEC);
        if (fd >= 0)
            add_socket(sockets, fd, ROLE_HOP, socket->hop);
        else
            fail_at_forwarder(sockets, "accept a connection from");
        return;
    }
    if (events & ~(uint32_t)EPOLLOUT)
        receive(sockets, socket);
    if (socket->unsent && send_rest(sockets, socket, socket->unsent)) {
        free(socket->unsent);
        socket->unsent = NULL;
    }
}

/* It never sleeps while messages are under way, or the forwarder would pay for waking it. */
static void poll_sockets(struct transport *transport, bool may_sleep)
{
    struct sockets *sockets = sockets_of(transport);
    bool is_idle = may_sleep && sockets->traffic->sent == sockets->traffic->verified;
    struct epoll_event events[MAX_EVENTS];
    int count = epoll_wait(sockets->epoll, events, MAX_EVENTS, is_idle ? 1 : 0);
    for (int i = 0; i < count; i++)
        handle(sockets, events[i].data.ptr, events[i].events);
}

static double busy_seconds(struct transport *transport)
{
    return transport_seconds(sockets_of(transport)->forwarder_clock);
}

static void close_sockets(struct transport *transport)
{
    struct sockets *sockets = sockets_of(transport);
    LIST_EACH (link, &sockets->all) {
        struct socket *socket = CONTAINER_OF(link, struct socket, link);
        close(socket->fd);
        free(socket->inbox);
        free(socket->unsent);
        free(socket);
    }
    close(sockets->epoll);
    free(sockets);
}

static bool connect_all(struct sockets *sockets, uint32_t cpu_of)
{
    struct traffic *traffic = sockets->traffic;
    if (cpu_of && clock_getcpuclockid((pid_t)cpu_of, &sockets->forwarder_clock) != 0)
        return traffic_fail(traffic, "--cpu-of: there is no process %u", cpu_of);
    for (uint32_t hop = 0; hop < traffic->workload->hops; hop++)
        if (!(traffic->protocol->hops_dial ? dial(sockets, ROLE_HOP, hop)
                                           : listen_as(sockets, hop)))
            return false;
    for (uint32_t i = 0; i < traffic->workload->connections; i++)
        if (!(sockets->senders[i] = dial(sockets, ROLE_SENDER, PROTOCOL_SENDER)))
            return false;
    return true;
}

struct transport *sockets_open(struct traffic *traffic, const struct transport_settings *settings)
{
    struct sockets *sockets =
        calloc(1, sizeof *sockets + traffic->workload->connections * sizeof(struct socket *));
    if (!sockets) {
        traffic_fail(traffic, "out of memory");
        return NULL;
    }
    sockets->transport = (struct transport){
        is_connected,  has_room, write_to, poll_sockets, settings->cpu_of ? busy_seconds : NULL,
        close_sockets,
    };
    sockets->traffic = traffic;
    sockets->epoll = epoll_create1(EPOLL_CLOEXEC);
    sockets->give_up_at = transport_now() + settings->patience;
    list_init(&sockets->all);
    if (connect_all(sockets, settings->cpu_of))
        return &sockets->transport;
    close_sockets(&sockets->transport);
    return NULL;
}

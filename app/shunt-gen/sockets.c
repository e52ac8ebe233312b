/* The traffic on the kernel's TCP sockets. */
#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/list.h"
#include "seconds.h"
#include "transport.h"

enum {
    READ_SIZE = 256 * 1024,
    MAX_EVENTS = 256,
    MAX_DIALLING = 64,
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
    bool is_answered;
    SSL *tls;     /* reads from memory, and writes to `unsent` */
    BIO *unsent;  /* what the kernel has not taken yet */
    size_t taken; /* of that, since it was last empty */
};

struct sockets {
    struct transport transport;
    struct traffic *traffic;
    int epoll;
    SSL_CTX *tls;
    uint32_t dialled_senders;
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

static bool fail_as_openssl_says(struct sockets *sockets, const struct socket *socket)
{
    struct error cause;
    tls_describe_failure(socket->tls, &cause);
    return traffic_fail(sockets->traffic, "%s", cause.text);
}

/* A hop has little to say, so only a sender must not wait. */
static size_t send_some(struct sockets *sockets, const struct socket *socket, const char *bytes,
                        size_t length)
{
    int flags = MSG_NOSIGNAL | (socket->role == ROLE_SENDER ? MSG_DONTWAIT : 0);
    ssize_t sent = send(socket->fd, bytes, length, flags);
    if (sent < 0 && errno != EAGAIN)
        fail_at_forwarder(sockets, "send to");
    return (size_t)MAX(sent, 0);
}

static void send_unsent(struct sockets *sockets, struct socket *socket)
{
    char *bytes;
    size_t length = (size_t)BIO_get_mem_data(socket->unsent, &bytes);
    if (length == 0)
        return;
    socket->taken += send_some(sockets, socket, bytes + socket->taken, length - socket->taken);
    if (socket->taken == length) {
        BIO_reset(socket->unsent);
        socket->taken = 0;
    }
}

/* One `send`, however many records it takes. In clear text, nothing may be unsent. */
static void put(struct sockets *sockets, struct socket *socket, const char *bytes, size_t length)
{
    if (socket->tls) {
        if (SSL_write(socket->tls, bytes, (int)length) <= 0)
            fail_as_openssl_says(sockets, socket);
        send_unsent(sockets, socket);
        return;
    }
    size_t sent = send_some(sockets, socket, bytes, length);
    if (sent < length && BIO_write(socket->unsent, bytes + sent, (int)(length - sent)) <= 0)
        traffic_fail(sockets->traffic, "out of memory");
}

/* With TLS, takes the handshake a step further, and greets only once that is done. */
static bool greet(struct sockets *sockets, struct socket *socket)
{
    int result = socket->tls ? SSL_do_handshake(socket->tls) : 1;
    if (result != 1 && SSL_get_error(socket->tls, result) != SSL_ERROR_WANT_READ)
        fail_as_openssl_says(sockets, socket);
    size_t length;
    char *greeting = result == 1 ? traffic_greeting(sockets->traffic, socket->hop, &length) : NULL;
    if (greeting)
        put(sockets, socket, greeting, length);
    free(greeting);
    send_unsent(sockets, socket);
    return !sockets->traffic->has_failed;
}

static bool add_tls(const struct sockets *sockets, struct socket *socket)
{
    struct ip_text forwarder = ip_format(&sockets->traffic->workload->forwarder.address);
    socket->tls =
        tls_connection_create(sockets->tls, socket->role == ROLE_SENDER ? forwarder.text : NULL);
    if (!socket->tls || !BIO_up_ref(socket->unsent))
        return false;
    SSL_set_bio(socket->tls, BIO_new(BIO_s_mem()), socket->unsent);
    return SSL_get_rbio(socket->tls) != NULL;
}

static bool equip(const struct sockets *sockets, struct socket *socket)
{
    if (socket->role == ROLE_HOP && (socket->inbox = calloc(1, sizeof *socket->inbox)))
        socket->inbox->hop = socket->hop;
    socket->unsent = BIO_new(BIO_s_mem());
    return socket->unsent && (socket->inbox || socket->role != ROLE_HOP) &&
           (!sockets->tls || socket->role == ROLE_LISTENER || add_tls(sockets, socket));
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
    struct epoll_event event = {role == ROLE_SENDER ? EPOLLIN | EPOLLOUT | EPOLLET : EPOLLIN,
                                {.ptr = socket}};
    if (!equip(sockets, socket) || epoll_ctl(sockets->epoll, EPOLL_CTL_ADD, fd, &event) != 0) {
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
        struct timeval limit = {.tv_sec = 1 + (time_t)MAX(sockets->give_up_at - seconds_now(), 0)};
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
        if (fd >= 0 && connect(fd, &address.any, sizeof address) == 0)
            return add_socket(sockets, fd, role, hop);
        if (errno == EINPROGRESS)
            errno = ETIMEDOUT;
        if (errno != ECONNREFUSED || seconds_now() > sockets->give_up_at)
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

static bool write_to(struct transport *transport, uint32_t sender)
{
    struct sockets *sockets = sockets_of(transport);
    struct socket *socket = sockets->senders[sender];
    if (BIO_ctrl_pending(socket->unsent) > 0)
        return false;
    put(sockets, socket, (const char *)traffic_next_write(sockets->traffic, sender),
        sockets->traffic->write_length);
    return true;
}

static void take_plain_text(struct sockets *sockets, struct socket *socket, size_t length)
{
    if (socket->inbox)
        traffic_receive(sockets->traffic, socket->inbox, sockets->received, (uint32_t)length);
    else
        sockets->traffic->opened += !socket->is_answered;
    socket->is_answered = true;
}

static void take_records(struct sockets *sockets, struct socket *socket, size_t length)
{
    if (BIO_write(SSL_get_rbio(socket->tls), sockets->received, (int)length) <= 0)
        traffic_fail(sockets->traffic, "out of memory");
    if (!SSL_is_init_finished(socket->tls))
        greet(sockets, socket);
    if (!SSL_is_init_finished(socket->tls))
        return;
    while (SSL_read_ex(socket->tls, sockets->received, READ_SIZE, &length))
        take_plain_text(sockets, socket, length);
    if (SSL_get_error(socket->tls, 0) != SSL_ERROR_WANT_READ)
        fail_as_openssl_says(sockets, socket);
}

static void receive(struct sockets *sockets, struct socket *socket)
{
    ssize_t length = recv(socket->fd, sockets->received, READ_SIZE, MSG_DONTWAIT);
    if (length == 0)
        traffic_fail(sockets->traffic, "the forwarder closed a connection");
    else if (length < 0 && errno != EAGAIN)
        fail_at_forwarder(sockets, "receive from");
    else if (length > 0)
        (socket->tls ? take_records : take_plain_text)(sockets, socket, (size_t)length);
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
    send_unsent(sockets, socket);
}

/* Hops that dial must be in place first. */
static void dial_more(struct sockets *sockets)
{
    const struct traffic *traffic = sockets->traffic;
    if (traffic->protocol->hops_dial && traffic->greetings < traffic->workload->hops)
        return;
    while (sockets->dialled_senders < transport_may_dial(traffic, MAX_DIALLING) &&
           !traffic->has_failed)
        sockets->senders[sockets->dialled_senders++] = dial(sockets, ROLE_SENDER, PROTOCOL_SENDER);
}

static void poll_sockets(struct transport *transport, bool may_sleep)
{
    struct sockets *sockets = sockets_of(transport);
    dial_more(sockets);
    struct epoll_event events[MAX_EVENTS];
    int count = epoll_wait(sockets->epoll, events, MAX_EVENTS, may_sleep ? 1 : 0);
    for (int i = 0; i < count; i++)
        handle(sockets, events[i].data.ptr, events[i].events);
}

static void close_sockets(struct transport *transport)
{
    struct sockets *sockets = sockets_of(transport);
    LIST_EACH (link, &sockets->all) {
        struct socket *socket = CONTAINER_OF(link, struct socket, link);
        close(socket->fd);
        free(socket->inbox);
        SSL_free(socket->tls);
        BIO_free(socket->unsent);
        free(socket);
    }
    close(sockets->epoll);
    free(sockets);
}

static bool place_hops(struct sockets *sockets)
{
    const struct traffic *traffic = sockets->traffic;
    for (uint32_t hop = 0; hop < traffic->workload->hops; hop++)
        if (!(traffic->protocol->hops_dial ? dial(sockets, ROLE_HOP, hop)
                                           : listen_as(sockets, hop)))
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
    sockets->transport =
        (struct transport){.write = write_to, .poll = poll_sockets, .close = close_sockets};
    sockets->tls = settings->tls;
    sockets->traffic = traffic;
    sockets->epoll = epoll_create1(EPOLL_CLOEXEC);
    sockets->give_up_at = seconds_now() + settings->patience;
    list_init(&sockets->all);
    if (place_hops(sockets))
        return &sockets->transport;
    close_sockets(&sockets->transport);
    return NULL;
}

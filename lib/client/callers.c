/* The connections that forwarders make to this endpoint, and the roles that they ask about. */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/text.h"
#include "client/endpoint.h"

enum {
    MAX_CALLERS = 900, /* within the usual limit of 1,024 descriptors */
    ACCEPTS_AT_ONCE = 32,
    HELLO_LIMIT_MS = 10000,
    LISTENER_PAUSE_MS = 100,
};

/* A query may name this endpoint's broker instance, or none. */
enum {
    ASKED_BY_INSTANCE = 1,
    ASKED_WITHOUT = 2,
};

struct caller {
    struct link link;
    struct list member;
    struct ip_endpoint address;
    uint64_t way;
    bool is_owed_roles;
    uint8_t asked[]; /* for each service */
};

static struct caller *caller_of(struct list *member)
{
    return CONTAINER_OF(member, struct caller, member);
}

static void dismiss(struct caller *caller, const char *cause)
{
    struct shunt_endpoint *endpoint = caller->link.endpoint;
    if (*cause)
        endpoint_log(endpoint, "connection from %s: %s", ip_endpoint_format(&caller->address).text,
                     cause);
    link_stop(&caller->link);
    list_remove(&caller->member);
    endpoint->caller_count--;
    free(caller);
}

static void on_no_hello(struct timer *timer)
{
    dismiss(CONTAINER_OF(timer, struct caller, link.timer), "no HELLO came in 10 s");
}

static void admit(struct shunt_endpoint *endpoint, int socket, const struct ip_endpoint *address)
{
    struct caller *caller = NULL;
    const char *refusal = NULL;
    if (!ip_prefix_list_contains(&endpoint->settings.allow, &address->address))
        refusal = "its address is not allowed";
    else if (endpoint->caller_count == MAX_CALLERS)
        refusal = "900 connections are open";
    else if (!(caller = calloc(1, sizeof *caller + endpoint->settings.service_count)))
        refusal = "out of memory";
    if (!caller) {
        endpoint_log(endpoint, "refused %s: %s", ip_endpoint_format(address).text, refusal);
        close(socket);
        return;
    }

    struct error error;
    caller->link.endpoint = endpoint;
    caller->link.timer.expire = on_no_hello;
    caller->address = *address;
    list_append(&endpoint->callers, &caller->member);
    endpoint->caller_count++;
    endpoint_set_timer(endpoint, &caller->link.timer, HELLO_LIMIT_MS);
    if (!link_start(&caller->link, socket, NULL, &error))
        dismiss(caller, error.text);
}

static bool poll_listener(struct shunt_endpoint *endpoint, int operation, uint32_t events)
{
    return epoll_ctl(endpoint->poll_set, operation, endpoint->listener,
                     &(struct epoll_event){.events = events}) == 0;
}

static void resume_listening(struct timer *timer)
{
    (void)poll_listener(CONTAINER_OF(timer, struct shunt_endpoint, listener_pause), EPOLL_CTL_MOD,
                        EPOLLIN);
}

void callers_accept(struct shunt_endpoint *endpoint)
{
    for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
        struct sockaddr_storage from = {0};
        int socket = accept4(endpoint->listener, (struct sockaddr *)&from,
                             &(socklen_t){sizeof from}, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (socket >= 0) {
            struct ip_endpoint address = ip_endpoint_of_socket((struct sockaddr *)&from);
            admit(endpoint, socket, &address);
            continue;
        }
        /* Out of descriptors, the listener would stay readable and keep the loop spinning. */
        if (errno != EAGAIN && errno != ECONNABORTED) {
            endpoint_log(endpoint, "cannot accept a connection: %s", strerror(errno));
            (void)poll_listener(endpoint, EPOLL_CTL_MOD, 0);
            endpoint_set_timer(endpoint, &endpoint->listener_pause, LISTENER_PAUSE_MS);
        }
        return;
    }
}

bool callers_listen(struct shunt_endpoint *endpoint, struct error *error)
{
    const struct addrinfo *address = endpoint->settings.listen_addresses;
    int listener = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    endpoint->listener = listener;
    endpoint->listener_pause.expire = resume_listening;
    if (listener >= 0 &&
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(listener, address->ai_addr, address->ai_addrlen) == 0 &&
        listen(listener, SOMAXCONN) == 0 && poll_listener(endpoint, EPOLL_CTL_ADD, EPOLLIN))
        return true;
    const char *cause = strerror(errno);
    struct ip_endpoint own = ip_endpoint_of_socket(address->ai_addr);
    return error_set(error, "cannot listen on %s: %s", ip_endpoint_format(&own).text, cause);
}

static bool write_role(struct caller *caller, const struct guid *instance, const char *service,
                       uint16_t service_length, bool is_served_here)
{
    const struct shunt_endpoint *endpoint = caller->link.endpoint;
    union frame_role_room room;
    struct frame_role *role = frame_make_role_query(&room, instance, service, service_length);
    role->header.type = FRAME_ROLE;
    role->header.flags =
        is_served_here && endpoint->dialogs.is_principal ? FRAME_ROLE_PRINCIPAL : 0;
    role->epoch = is_served_here ? endpoint->epoch : 0;
    void *place = connection_reserve(&caller->link.connection, role->header.length);
    return place && memcpy(place, role, role->header.length);
}

static void take_query(struct caller *caller, const struct frame_role *query)
{
    const struct dialogs *dialogs = &caller->link.endpoint->dialogs;
    const char *name = (const char *)(query + 1);
    uint16_t length = frame_role_service_length(query);
    int service = dialogs_find_service(dialogs, name, length);
    bool is_by_instance = guid_equal(&query->broker_instance, &dialogs->broker_instance);
    bool is_served_here = service >= 0 && (is_by_instance || guid_is_none(&query->broker_instance));
    if (is_served_here)
        caller->asked[service] |= is_by_instance ? ASKED_BY_INSTANCE : ASKED_WITHOUT;
    caller->is_owed_roles |=
        !write_role(caller, &query->broker_instance, name, length, is_served_here);
}

static bool write_roles(struct caller *caller)
{
    const struct settings *settings = &caller->link.endpoint->settings;
    for (size_t i = 0; i < settings->service_count; i++) {
        const char *service = settings->services[i];
        uint16_t length = (uint16_t)strlen(service);
        if ((caller->asked[i] & ASKED_BY_INSTANCE &&
             !write_role(caller, &settings->broker_instance, service, length, true)) ||
            (caller->asked[i] & ASKED_WITHOUT &&
             !write_role(caller, &(struct guid){{0}}, service, length, true)))
            return false;
    }
    return true;
}

void callers_tell_role(struct shunt_endpoint *endpoint)
{
    LIST_EACH (member, &endpoint->callers)
        caller_of(member)->is_owed_roles = true;
}

static void take_message(struct caller *caller, const struct frame_message *message)
{
    struct shunt_endpoint *endpoint = caller->link.endpoint;
    /* Without a forwarder there is no other way to answer. */
    if (caller->way == DIALOGS_VIA && !endpoint->via.address)
        endpoint_log(endpoint, "ignored a message from %s, which did not ask to be answered there",
                     ip_endpoint_format(&caller->address).text);
    else if (!dialogs_receive(&endpoint->dialogs, message, caller->way))
        endpoint_log(endpoint, "ignored a message for \"%s\" at another broker instance, %s",
                     text_escape((const char *)(message + 1), message->to_service_length).text,
                     guid_format(&message->to_broker_instance).text);
}

static bool take_frame(struct connection *connection, const struct frame_header *frame)
{
    struct caller *caller = CONTAINER_OF(connection, struct caller, link.connection);
    if (frame_is_message(frame)) {
        take_message(caller, (const struct frame_message *)frame);
    } else if (frame->type == FRAME_ROLE_QUERY) {
        take_query(caller, (const struct frame_role *)frame);
    } else if (frame->type == FRAME_HELLO) {
        timer_cancel(&caller->link.timer);
        if (frame->flags & FRAME_HELLO_ANSWER_HERE)
            caller->way = ++caller->link.endpoint->last_way;
    }
    return frame->type != FRAME_ROLE;
}

void callers_read(struct shunt_endpoint *endpoint)
{
    struct error error;
    LIST_EACH (member, &endpoint->callers)
        if (!link_read(&caller_of(member)->link, take_frame, &error))
            dismiss(caller_of(member), error.text);
}

void callers_flush(struct shunt_endpoint *endpoint)
{
    struct error error;
    LIST_EACH (member, &endpoint->callers) {
        struct caller *caller = caller_of(member);
        caller->is_owed_roles = caller->is_owed_roles && !write_roles(caller);
        if (!link_flush(&caller->link, &error))
            dismiss(caller, error.text);
    }
}

struct connection *callers_find(struct shunt_endpoint *endpoint, uint64_t way)
{
    LIST_EACH (member, &endpoint->callers)
        if (caller_of(member)->way == way)
            return &caller_of(member)->link.connection;
    return NULL;
}

void callers_close(struct shunt_endpoint *endpoint)
{
    LIST_EACH (member, &endpoint->callers)
        dismiss(caller_of(member), "");
    if (endpoint->listener >= 0)
        close(endpoint->listener);
}

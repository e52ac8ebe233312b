/* An endpoint's life and its turn in the application's event loop. */
#include "client/endpoint.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"

enum {
    LOG_LINES_A_SECOND = 5,
    EVENTS_AT_ONCE = 64,
    SHORTEST_SLEEP_MS = 10, /* so that many distant timers do not mean many wake-ups */
    LONGEST_SLEEP_MS = 1000,
};

void endpoint_log(struct shunt_endpoint *endpoint, const char *format, ...)
{
    uint64_t second = endpoint->dialogs.timers.now / 1000;
    endpoint->log_count = second == endpoint->log_second ? endpoint->log_count + 1 : 1;
    endpoint->log_second = second;
    if (!endpoint->log || endpoint->log_count > LOG_LINES_A_SECOND)
        return;
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    endpoint->log(endpoint->log_context, line);
}

void endpoint_set_timer(struct shunt_endpoint *endpoint, struct timer *timer, uint64_t after_ms)
{
    timer_set(&endpoint->dialogs.timers, timer, endpoint->dialogs.timers.now + after_ms);
}

static bool poll_link(struct link *link, int operation, struct error *error)
{
    struct epoll_event event = {EPOLLIN | (link->awaits_writable ? EPOLLOUT : 0), {.ptr = link}};
    return epoll_ctl(link->endpoint->poll_set, operation, link->connection.socket, &event) == 0 ||
           error_set(error, "cannot poll the socket: %s", strerror(errno));
}

bool link_start(struct link *link, int socket, const char *host, struct error *error)
{
    struct settings *settings = &link->endpoint->settings;
    if (!settings_renew_tls(settings, error))
        endpoint_log(link->endpoint, "%s; going on with the files as they were", error->text);
    link->awaits_writable = true;
    return connection_start(&link->connection, socket, settings->tls, host,
                            host ? settings->database : NULL, error) &&
           poll_link(link, EPOLL_CTL_ADD, error);
}

bool link_read(struct link *link,
               bool (*take)(struct connection *connection, const struct frame_header *frame),
               struct error *error)
{
    if (!link->is_readable && !link->connection.has_more_input)
        return true;
    link->is_readable = false;
    if (!connection_read(&link->connection, take, error))
        return false;
    link->endpoint->is_busy |= link->connection.has_more_input;
    return true;
}

bool link_flush(struct link *link, struct error *error)
{
    size_t waiting = buffer_length(&link->connection.output);
    if (!connection_flush(&link->connection, error))
        return false;
    link->endpoint->is_busy |=
        link->endpoint->was_full && buffer_length(&link->connection.output) < waiting;
    if (link->awaits_writable == connection_is_backed_up(&link->connection))
        return true;
    link->awaits_writable = !link->awaits_writable;
    return poll_link(link, EPOLL_CTL_MOD, error);
}

/* Closing alone would leave the socket in the poll set while a forked child has a copy. */
void link_stop(struct link *link)
{
    if (link->connection.socket >= 0)
        (void)epoll_ctl(link->endpoint->poll_set, EPOLL_CTL_DEL, link->connection.socket, NULL);
    link->is_readable = false;
    timer_cancel(&link->timer);
    connection_close(&link->connection);
}

static void *reserve(struct dialogs *dialogs, uint64_t way, uint32_t length)
{
    struct shunt_endpoint *endpoint = CONTAINER_OF(dialogs, struct shunt_endpoint, dialogs);
    struct connection *connection =
        way == DIALOGS_VIA ? &endpoint->via.link.connection : callers_find(endpoint, way);
    /* A connection that has closed never comes back, so what is written for it is lost. */
    void *room = connection ? connection_reserve(connection, length) : endpoint->lost.bytes;
    endpoint->was_full |= !room;
    return room;
}

static bool start(struct shunt_endpoint *endpoint, const struct shunt_options *options,
                  struct error *error)
{
    struct dialogs *dialogs = &endpoint->dialogs;
    endpoint->log = options->log;
    endpoint->log_context = options->log_context;
    endpoint->epoch = options->epoch;
    endpoint->poll_set = endpoint->listener = endpoint->via.link.connection.socket = -1;
    list_init(&endpoint->callers);
    dialogs->capacity = DIALOGS_MAX;
    dialogs->is_principal = !options->is_mirror;
    dialogs->reserve = reserve;
    if (!dialogs_init(dialogs, clock_now_ms()))
        return error_set(error, "out of memory");
    if (!settings_read(&endpoint->settings, options, error))
        return false;
    dialogs->services = endpoint->settings.services;
    dialogs->broker_instance = endpoint->settings.broker_instance;
    if ((endpoint->poll_set = epoll_create1(EPOLL_CLOEXEC)) < 0)
        return error_set(error, "cannot make a poll set: %s", strerror(errno));
    if (!callers_listen(endpoint, error))
        return false;
    dialogs_advance(dialogs, clock_now_ms()); /* a name may have taken long to look up */
    via_start(endpoint);
    return true;
}

struct shunt_endpoint *shunt_open(const struct shunt_options *options, struct shunt_error *error)
{
    struct error cause = {"out of memory"};
    struct shunt_endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (endpoint && start(endpoint, options, &cause))
        return endpoint;
    shunt_close(endpoint);
    dialogs_export_error(error, &cause);
    return NULL;
}

static void flush(struct shunt_endpoint *endpoint)
{
    callers_flush(endpoint);
    via_flush(&endpoint->via);
}

static void write_out(struct shunt_endpoint *endpoint)
{
    endpoint->was_full = false;
    dialogs_write(&endpoint->dialogs);
    flush(endpoint);
}

void shunt_close(struct shunt_endpoint *endpoint)
{
    if (!endpoint)
        return;
    endpoint->log = NULL;
    write_out(endpoint);
    callers_close(endpoint);
    link_stop(&endpoint->via.link);
    if (endpoint->poll_set >= 0)
        close(endpoint->poll_set);
    dialogs_finish(&endpoint->dialogs);
    settings_clear(&endpoint->settings);
    free(endpoint);
}

int shunt_descriptor(const struct shunt_endpoint *endpoint)
{
    return endpoint->poll_set;
}

int shunt_timeout_ms(const struct shunt_endpoint *endpoint)
{
    const struct timer_wheel *timers = &endpoint->dialogs.timers;
    if (endpoint->is_busy || endpoint->dialogs.has_news)
        return 0;
    uint64_t due = timers->now + timer_wheel_idle_ms(timers, LONGEST_SLEEP_MS);
    due = MAX(due, timers->now + SHORTEST_SLEEP_MS);
    uint64_t now = clock_now_ms();
    return (int)(due - MIN(now, due));
}

static void read_in(struct shunt_endpoint *endpoint)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(endpoint->poll_set, events, EVENTS_AT_ONCE, 0);
    bool has_caller = false;
    for (int i = 0; i < count; i++) {
        struct link *link = events[i].data.ptr;
        if (link)
            link->is_readable = true;
        has_caller |= !link;
    }
    if (has_caller)
        callers_accept(endpoint);
    via_read(&endpoint->via);
    callers_read(endpoint);
}

void shunt_process(struct shunt_endpoint *endpoint)
{
    endpoint->is_busy = false;
    dialogs_advance(&endpoint->dialogs, clock_now_ms());
    write_out(endpoint);
    read_in(endpoint);
    /* After the application's turn, one ACK can tell both what was received and what was taken. */
    if (list_is_empty(&endpoint->dialogs.eventful))
        write_out(endpoint);
    else
        flush(endpoint);
}

void shunt_wait(struct shunt_endpoint *endpoint, int limit_ms)
{
    int timeout = shunt_timeout_ms(endpoint);
    (void)poll(&(struct pollfd){endpoint->poll_set, POLLIN, 0}, 1,
               limit_ms < 0 ? timeout : MIN(timeout, limit_ms));
    shunt_process(endpoint);
}

bool shunt_next(struct shunt_endpoint *endpoint, struct shunt_event *event)
{
    return dialogs_next(&endpoint->dialogs, event);
}

bool shunt_is_connected(const struct shunt_endpoint *endpoint)
{
    return endpoint->via.link.connection.is_greeted;
}

void shunt_set_role(struct shunt_endpoint *endpoint, bool is_principal, uint64_t epoch)
{
    if (is_principal == endpoint->dialogs.is_principal && epoch == endpoint->epoch)
        return;
    endpoint->epoch = epoch;
    dialogs_set_role(&endpoint->dialogs, is_principal);
    callers_tell_role(endpoint);
    endpoint->is_busy = true;
}

static struct shunt_dialog *begin(struct shunt_endpoint *endpoint,
                                  const struct shunt_dialog_options *options, bool is_ping,
                                  struct shunt_error *error)
{
    struct error cause;
    struct shunt_dialog *dialog = NULL;
    if (!endpoint->via.address)
        error_set(&cause, "an endpoint without a forwarder cannot begin a dialog");
    else if (guid_is_none(&endpoint->dialogs.broker_instance))
        error_set(&cause, "an endpoint without a broker instance cannot begin a dialog");
    else if (!endpoint->dialogs.is_principal)
        error_set(&cause, "a mirror cannot begin a dialog");
    else
        dialog = dialogs_begin(&endpoint->dialogs, options, is_ping, clock_now_ms(), &cause);
    if (!dialog)
        dialogs_export_error(error, &cause);
    return dialog;
}

struct shunt_dialog *shunt_begin(struct shunt_endpoint *endpoint,
                                 const struct shunt_dialog_options *options,
                                 struct shunt_error *error)
{
    return begin(endpoint, options, false, error);
}

struct shunt_dialog *shunt_ping(struct shunt_endpoint *endpoint,
                                const struct shunt_dialog_options *options,
                                struct shunt_error *error)
{
    return begin(endpoint, options, true, error);
}

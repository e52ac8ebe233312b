#include "control/metrics.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <unistd.h>

#include "base/text.h"
#include "control/metrics_text.h"
#include "control/views.h"

enum {
    MAX_CLIENTS = 64,
    MAX_REQUEST_BYTES = 8192,
    CLIENT_PATIENCE_SECONDS = 10,
};

struct metrics {
    struct control_state *state;
    struct evhttp *http;
    struct bufferevent *clients[MAX_CLIENTS]; /* the latest, whether or not they are done */
    unsigned next_client;

    /* The hops are gathered a page in each turn of the loop, once for all who ask meanwhile. */
    struct evhttp_request *scrapes[MAX_CLIENTS];
    unsigned scrape_count;
    struct event *turn;
    json_t *query;
    json_t *hops;
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static int listen_on(const union socket_address *address)
{
    int listener = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0 ||
        (evutil_make_listen_socket_reuseable(listener) == 0 &&
         bind(listener, &address->any, sizeof *address) == 0 && listen(listener, MAX_CLIENTS) == 0))
        return listener;
    int cause = errno;
    close(listener);
    errno = cause;
    return -1;
}

int metrics_listen(const char *given, struct error *error)
{
    const char *text = given ?: METRICS_DEFAULT_ADDRESS;
    union socket_address address = {0};
    if (evutil_parse_sockaddr_port(text, &address.any, &(int){sizeof address}) != 0 ||
        address.v4.sin_port == 0) {
        error_set(error, "--metrics %s: expected off, or an IP address and a port like %s",
                  text_escape_string(text).text, METRICS_DEFAULT_ADDRESS);
        return -1;
    }
    int listener = listen_on(&address);
    if (listener < 0 && !given && errno == EADDRINUSE) {
        address.v4.sin_port = 0;
        if ((listener = listen_on(&address)) >= 0)
            log_write(LOG_LEVEL_WARNING, "%s is taken, so metrics are on %s; --metrics sets a port",
                      text, metrics_address(listener).text);
    }
    if (listener < 0)
        error_set(error, "cannot serve metrics on %s: %s; --metrics takes another address, or off",
                  text, strerror(errno));
    return listener;
}

struct ip_text metrics_address(int listener)
{
    union socket_address bound = {0};
    getsockname(listener, &bound.any, &(socklen_t){sizeof bound});
    struct ip_endpoint endpoint = ip_endpoint_of_socket(&bound.any);
    return ip_endpoint_format(&endpoint);
}

static void answer_all(struct metrics *metrics, bool is_gathered)
{
    for (unsigned i = 0; i < metrics->scrape_count; i++) {
        struct evhttp_request *request = metrics->scrapes[i];
        struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
        evhttp_add_header(headers, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
        evhttp_add_header(headers, "Connection", "close");
        if (is_gathered)
            metrics_text_write(evhttp_request_get_output_buffer(request), metrics->state,
                               metrics->hops);
        evhttp_send_reply(request, is_gathered ? HTTP_OK : HTTP_SERVUNAVAIL, NULL, NULL);
    }
    metrics->scrape_count = 0;
    json_object_clear(metrics->query);
    json_object_clear(metrics->hops);
}

static void gather(int none UNUSED, short what UNUSED, void *argument)
{
    struct metrics *metrics = argument;
    json_t *page = view_hops(metrics->state, metrics->query, &(struct error){0});
    json_t *rows = json_object_get(page, "rows");
    json_t *cursor = json_object_get(page, "cursor");
    bool is_sound = json_object_set(metrics->query, "cursor", cursor) == 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        is_sound &= metrics_text_add_hop(metrics->hops, json_array_get(rows, i));
    if (is_sound && !json_is_null(cursor))
        event_add(metrics->turn, &(struct timeval){0});
    else
        answer_all(metrics, is_sound);
    json_decref(page);
}

static void on_scrape(struct evhttp_request *request, void *argument)
{
    struct metrics *metrics = argument;
    if (metrics->scrape_count == MAX_CLIENTS) {
        evhttp_send_error(request, HTTP_SERVUNAVAIL, NULL);
        return;
    }
    metrics->scrapes[metrics->scrape_count++] = request;
    event_add(metrics->turn, &(struct timeval){0});
}

static void dismiss(struct bufferevent *client)
{
    if (!client)
        return;
    shutdown(bufferevent_getfd(client), SHUT_RDWR);
    bufferevent_decref(client);
}

/* libevent has no limit on connections, so each new one ends the oldest. */
static struct bufferevent *admit(struct event_base *loop, void *argument)
{
    struct metrics *metrics = argument;
    struct bufferevent **slot = &metrics->clients[metrics->next_client++ % MAX_CLIENTS];
    dismiss(*slot);
    if ((*slot = bufferevent_socket_new(loop, -1, BEV_OPT_CLOSE_ON_FREE))) {
        bufferevent_setwatermark(*slot, EV_READ, 0, 2 * MAX_REQUEST_BYTES);
        bufferevent_incref(*slot);
    }
    return *slot;
}

struct metrics *metrics_create(struct event_base *loop, int listener, struct control_state *state)
{
    struct metrics *metrics = malloc(sizeof *metrics);
    if (!metrics)
        return NULL;
    *metrics = (struct metrics){.state = state,
                                .http = evhttp_new(loop),
                                .turn = evtimer_new(loop, gather, metrics),
                                .query = json_object(),
                                .hops = json_object()};
    struct evconnlistener *acceptor =
        metrics->http ? evconnlistener_new(loop, NULL, NULL, LEV_OPT_CLOSE_ON_EXEC, 0, listener)
                      : NULL;
    if (!acceptor || !evhttp_bind_listener(metrics->http, acceptor) || !metrics->turn ||
        !metrics->query || !metrics->hops ||
        evhttp_set_cb(metrics->http, "/metrics", on_scrape, metrics) != 0) {
        metrics_destroy(metrics);
        return NULL;
    }
    evhttp_set_bevcb(metrics->http, admit, metrics);
    evhttp_set_allowed_methods(metrics->http, EVHTTP_REQ_GET);
    evhttp_set_max_headers_size(metrics->http, MAX_REQUEST_BYTES);
    evhttp_set_max_body_size(metrics->http, 0);
    evhttp_set_timeout(metrics->http, CLIENT_PATIENCE_SECONDS);
    return metrics;
}

void metrics_destroy(struct metrics *metrics)
{
    if (!metrics)
        return;
    answer_all(metrics, false);
    if (metrics->http)
        evhttp_free(metrics->http);
    for (int i = 0; i < MAX_CLIENTS; i++)
        dismiss(metrics->clients[i]);
    if (metrics->turn)
        event_free(metrics->turn);
    json_decref(metrics->query);
    json_decref(metrics->hops);
    free(metrics);
}

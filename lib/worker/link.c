#include "worker/link.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    CHUNKS = 1024,
    /* Bounds the chunks that one link can hold, in each direction. */
    WINDOW = 128 << 10,
};

static struct link *link_of(struct tcp_conn *conn)
{
    return CONTAINER_OF(conn, struct link, conn);
}

static struct links *links_of(const struct link *link)
{
    return CONTAINER_OF(link->conn.stack, struct links, tcp);
}

static void announce(const struct link *link)
{
    atomic_store_explicit(&links_of(link)->has_news, true, memory_order_relaxed);
}

static void note_failure(struct tcp_conn *conn, const char *cause)
{
    struct link *link = link_of(conn);
    if (!link->failure[0])
        snprintf(link->failure, sizeof link->failure, "%s", cause);
    announce(link);
}

static void free_link(struct link *link)
{
    timer_cancel(&link->linger);
    list_remove(&link->member);
    pool_put(&links_of(link)->pool, link);
}

static const struct stream_handler handler;

static void established(struct tcp_conn *conn)
{
    struct link *link = link_of(conn);
    if (link->host[0] && stream_secure(links_of(link)->tls, conn, &handler, link->host))
        return;
    link->is_open = true;
    announce(link);
}

static uint32_t receive(struct tcp_conn *conn, uint8_t *bytes, uint32_t length, bool lasting UNUSED)
{
    struct link *link = link_of(conn);
    if (link->is_released)
        return length;
    if (!byte_queue_append(&link->inbox, &links_of(link)->chunks, bytes, length))
        return 0;
    tcp_withhold(conn, (uint32_t)link->inbox.length);
    announce(link);
    return length;
}

static void progress(struct tcp_conn *conn)
{
    stream_release(conn, stream_acknowledged(conn));
}

static void peer_finished(struct tcp_conn *conn)
{
    note_failure(conn, "connection closed by the peer");
}

static void ended(struct tcp_conn *conn, enum tcp_end end)
{
    struct link *link = link_of(conn);
    byte_queue_clear(&conn->send_queue, &links_of(link)->chunks);
    link->has_ended = true;
    note_failure(conn, tcp_end_text(end));
    if (link->is_released)
        free_link(link);
}

static const struct stream_handler handler = {
    .tcp = {established, receive, progress, peer_finished, ended},
    .failed = note_failure,
};

void links_init(struct links *links, struct arena *arena, struct net *net, struct tls_layer *tls)
{
    links->tls = tls;
    list_init(&links->all);
    pool_init(&links->pool, arena, sizeof(struct link), LINKS_MAX);
    pool_init(&links->chunks, arena, CHUNK_SIZE, CHUNKS);
    struct tcp_settings settings = {.net = net,
                                    .flows = &net->flows,
                                    .timers = net->timers,
                                    .counters = net->counters,
                                    .send_chunks = &links->chunks,
                                    .reassembly_chunks = &links->chunks};
    arc4random_buf(&settings.secret, sizeof settings.secret);
    tcp_stack_init(&links->tcp, &settings);
    links->tcp.receive_window = WINDOW;
}

void links_end_round(struct links *links)
{
    if (UNLIKELY(!list_is_empty(&links->tcp.owing)))
        tcp_flush(&links->tcp);
}

void links_abort(struct links *links)
{
    LIST_EACH (each, &links->all)
        tcp_abort(&CONTAINER_OF(each, struct link, member)->conn);
    tcp_flush(&links->tcp);
}

static void stop_lingering(struct timer *timer)
{
    tcp_abort(&CONTAINER_OF(timer, struct link, linger)->conn);
}

struct link *link_dial(struct links *links, const struct ip_endpoint *remote, const char *host)
{
    struct link *link = pool_get(&links->pool);
    if (!link)
        return NULL;
    *link = (struct link){.linger.expire = stop_lingering};
    snprintf(link->host, sizeof link->host, "%s", host ?: "");
    if (!tcp_connect(&links->tcp, &link->conn, &handler.tcp, remote)) {
        pool_put(&links->pool, link);
        return NULL;
    }
    list_append(&links->all, &link->member);
    return link;
}

size_t link_write(struct link *link, const void *bytes, size_t length)
{
    if (!link->is_open || link->conn.state != TCP_STATE_ESTABLISHED)
        return 0;
    uint32_t taken = (uint32_t)MIN(length, WINDOW - MIN(WINDOW, link->conn.send_queue.length));
    return taken > 0 && stream_write(&link->conn, bytes, taken) ? taken : 0;
}

size_t link_read(struct link *link, void *bytes, size_t room)
{
    uint32_t length = (uint32_t)MIN(room, link->inbox.length);
    if (length == 0)
        return 0;
    byte_queue_read(&link->inbox, 0, bytes, length);
    byte_queue_drop(&link->inbox, &links_of(link)->chunks, length);
    tcp_withhold(&link->conn, (uint32_t)link->inbox.length);
    if (link->inbox.length > 0)
        announce(link);
    return length;
}

void link_release(struct link *link)
{
    enum {
        LINGER_MS = 1000
    };
    struct links *links = links_of(link);
    byte_queue_clear(&link->inbox, &links->chunks);
    link->is_released = true;
    if (link->has_ended) {
        free_link(link);
        return;
    }
    timer_set(links->tcp.with.timers, &link->linger, links->tcp.with.timers->now + LINGER_MS);
    stream_shutdown(&link->conn);
}

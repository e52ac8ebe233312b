/*
 * Connections through the data ports that the control core uses, to ask peers for their roles and
 * for routes. A worker only carries their bytes. The owning worker only, except `has_news`.
 */
#pragma once

#include <stdatomic.h>

#include "net/net.h"
#include "stream/stream.h"

enum {
    LINKS_MAX = 4096,
};

struct links {
    struct tcp_stack tcp;
    struct tls_layer *tls;
    struct list all;
    struct pool pool;
    struct pool chunks;
    atomic_bool has_news; /* some link opened, received or ended; the control core clears it */
};

struct link {
    struct tcp_conn conn;
    struct byte_queue inbox;
    struct timer linger;
    struct list member;
    char host[256]; /* that its certificate must name; empty to do without TLS */
    bool is_open;
    bool is_released;
    bool has_ended;
    char failure[160]; /* empty until nothing more will come */
};

void links_init(struct links *links, struct arena *arena, struct net *net, struct tls_layer *tls);
void links_end_round(struct links *links);

/* Resets them all, released or not. */
void links_abort(struct links *links);

/* NULL if no port leads there, or LINKS_MAX are in use. Without `host` it does no TLS. */
struct link *link_dial(struct links *links, const struct ip_endpoint *remote, const char *host);

/* Both return how many bytes they moved. */
size_t link_write(struct link *link, const void *bytes, size_t length);
size_t link_read(struct link *link, void *bytes, size_t room);

/* Closes it, in good order if it can, and frees it afterwards. */
void link_release(struct link *link);

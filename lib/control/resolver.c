#include "control/resolver.h"

#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/list.h"
#include "base/log.h"
#include "base/text.h"

enum {
    MAX_LOOKUPS = 200, /* at once; each takes up to four of the usual 1,024 descriptors */
    PATIENCE_MS = 100, /* with a lookup, when there is an older answer */
};

struct resolver {
    struct event_base *loop;
    resolver_answer *answer;
    void *context;
    int family;  /* for getaddrinfo() */
    void *names; /* a tsearch() tree */
    struct list queue;
    unsigned lookup_count;
    int mailbox[2]; /* the threads send to [1] */
    struct event *mail;
};

struct name {
    char host[RELAY_MAX_HOST + 1]; /* first, so that a name compares as a string */
    struct resolver *resolver;
    struct relay_resolution known;
    struct event *patience;
    struct list link;
    bool is_looking; /* queued or running */
    bool is_awaited;
    bool is_stale;
};

/* A thread's own copy of all it needs, so that it may outlive the resolver. */
struct lookup {
    char host[RELAY_MAX_HOST + 1];
    struct name *name; /* for the control thread */
    struct relay_resolution found;
    int family;
    int mailbox;
};

/* Adds the first usable address of a family from `entry` on, and returns the entry after it. */
static const struct addrinfo *add_next(const struct addrinfo *entry, int family,
                                       struct relay_resolution *found)
{
    for (; entry && found->address_count < RELAY_MAX_ADDRESSES; entry = entry->ai_next) {
        struct ip_address address = ip_endpoint_of_socket(entry->ai_addr).address;
        if (entry->ai_family == family && ip_is_remote_unicast(&address) &&
            !ip_is_link_local(&address)) {
            found->addresses[found->address_count++] = address;
            return entry->ai_next;
        }
    }
    return NULL;
}

static void find_addresses(const char *host, int family, struct relay_resolution *found)
{
    /* No AI_ADDRCONFIG: the kernel's addresses say nothing about those of the ports. */
    const struct addrinfo hints = {.ai_family = family, .ai_socktype = SOCK_STREAM};
    struct addrinfo *entries;
    int status = getaddrinfo(host, NULL, &hints, &entries);
    if (status != 0) {
        found->failure = gai_strerror(status);
        return;
    }
    /* The families take turns (RFC 8305), so that neither can crowd out or long delay the other. */
    for (const struct addrinfo *v6 = entries, *v4 = entries; v6 || v4;) {
        v6 = add_next(v6, AF_INET6, found);
        v4 = add_next(v4, AF_INET, found);
    }
    freeaddrinfo(entries);
    if (found->address_count == 0)
        found->failure =
            "its address is loopback, link-local or multicast, which no port can reach";
}

static void *run_lookup(void *argument)
{
    struct lookup *lookup = argument;
    find_addresses(lookup->host, lookup->family, &lookup->found);
    /* Fails only once the resolver is gone. */
    (void)send(lookup->mailbox, lookup, sizeof *lookup, MSG_NOSIGNAL);
    close(lookup->mailbox);
    free(lookup);
    return NULL;
}

static bool start_lookup(struct name *name)
{
    struct lookup *lookup = calloc(1, sizeof *lookup);
    if (!lookup)
        return false;
    memcpy(lookup->host, name->host, sizeof lookup->host);
    lookup->name = name;
    lookup->family = name->resolver->family;
    lookup->mailbox = fcntl(name->resolver->mailbox[1], F_DUPFD_CLOEXEC, 0);

    pthread_t thread;
    if (lookup->mailbox >= 0 && pthread_create(&thread, NULL, run_lookup, lookup) == 0) {
        pthread_detach(thread);
        return true;
    }
    if (lookup->mailbox >= 0)
        close(lookup->mailbox);
    free(lookup);
    return false;
}

static void give_answer(struct name *name)
{
    if (!name->is_awaited)
        return;
    name->is_awaited = false;
    evtimer_del(name->patience);
    name->known.host = name->host;
    name->resolver->answer(&name->known, name->resolver->context);
}

static void finish_lookup(struct name *name, const struct relay_resolution *found)
{
    bool keep_old = found->failure && name->known.address_count > 0;
    if (!keep_old)
        name->known = *found;
    else if (!name->is_stale)
        log_write(LOG_LEVEL_WARNING, "cannot resolve %s: %s; keeping its last addresses",
                  text_escape_string(name->host).text, found->failure);
    name->is_stale = keep_old;
    name->is_looking = false;
    give_answer(name);
}

static void start_queued(struct resolver *resolver)
{
    static const struct relay_resolution no_thread = {.failure = "cannot start a lookup thread"};
    struct list *first;
    while (resolver->lookup_count < MAX_LOOKUPS && (first = list_take(&resolver->queue))) {
        struct name *name = CONTAINER_OF(first, struct name, link);
        if (start_lookup(name))
            resolver->lookup_count++;
        else
            finish_lookup(name, &no_thread);
    }
}

static void on_mail(int mailbox, short what UNUSED, void *argument)
{
    struct resolver *resolver = argument;
    struct lookup lookup;
    if (recv(mailbox, &lookup, sizeof lookup, MSG_DONTWAIT) != (ssize_t)sizeof lookup)
        return;
    resolver->lookup_count--;
    finish_lookup(lookup.name, &lookup.found);
    start_queued(resolver);
}

static void on_patience_ended(int none UNUSED, short what UNUSED, void *name)
{
    give_answer(name);
}

static int compare_hosts(const void *a, const void *b)
{
    return strcmp(a, b);
}

static void free_name(void *argument)
{
    struct name *name = argument;
    if (name->patience)
        event_free(name->patience);
    free(name);
}

static struct name *find_or_add(struct resolver *resolver, const char *host)
{
    struct name **found = tfind(host, &resolver->names, compare_hosts);
    if (found)
        return *found;

    struct name *name = calloc(1, sizeof *name);
    if (!name)
        return NULL;
    snprintf(name->host, sizeof name->host, "%s", host);
    name->resolver = resolver;
    name->patience = evtimer_new(resolver->loop, on_patience_ended, name);
    if (name->patience && tsearch(name, &resolver->names, compare_hosts))
        return name;
    free_name(name);
    return NULL;
}

void resolver_request(struct resolver *resolver, const char *host)
{
    struct name *name = find_or_add(resolver, host);
    if (!name) {
        resolver->answer(&(struct relay_resolution){.host = host, .failure = "out of memory"},
                         resolver->context);
        return;
    }
    if (!name->is_awaited && name->known.address_count > 0)
        evtimer_add(name->patience, &(struct timeval){.tv_usec = PATIENCE_MS * 1000});
    name->is_awaited = true;
    if (!name->is_looking) {
        name->is_looking = true;
        list_append(&resolver->queue, &name->link);
        start_queued(resolver);
    }
}

struct resolver *resolver_create(struct event_base *loop, const struct config *config,
                                 resolver_answer *answer, void *context)
{
    struct resolver *resolver = calloc(1, sizeof *resolver);
    if (!resolver)
        return NULL;
    *resolver = (struct resolver){.loop = loop, .answer = answer, .context = context};
    bool has_v6 = config_has_family(config, IP_V6);
    resolver->family = !has_v6 ? AF_INET : config_has_family(config, IP_V4) ? AF_UNSPEC : AF_INET6;
    list_init(&resolver->queue);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, resolver->mailbox) != 0) {
        free(resolver);
        return NULL;
    }
    resolver->mail = event_new(loop, resolver->mailbox[0], EV_READ | EV_PERSIST, on_mail, resolver);
    if (!resolver->mail || event_add(resolver->mail, NULL) != 0) {
        resolver_destroy(resolver);
        return NULL;
    }
    return resolver;
}

void resolver_destroy(struct resolver *resolver)
{
    if (!resolver)
        return;
    tdestroy(resolver->names, free_name);
    if (resolver->mail)
        event_free(resolver->mail);
    close(resolver->mailbox[0]);
    close(resolver->mailbox[1]);
    free(resolver);
}

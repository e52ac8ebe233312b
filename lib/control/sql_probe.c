#include "control/sql_probe.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/list.h"
#include "base/log.h"
#include "tds/session.h"

enum {
    PATIENCE_US = 60000,
};

/*
 * All that a thread touches, so that it may outlive its probe. A byte on the socket pair hands it
 * to the thread and another hands it back. Closing the probe's end ends the thread.
 */
struct errand {
    atomic_int owners;
    int socket;
    struct region strings;
    struct tds_session session;
    bool is_answered;
    struct tds_roles roles;
    struct error error;
};

struct probe {
    struct list link;
    struct sql_probes *probes;
    uint64_t address_hash;
    struct errand *errand;
    int socket; /* -1 until the thread runs */
    struct event *due, *overdue, *reply;
    bool is_out;
    bool is_dialing;
    uint64_t asked_us;
    uint64_t usual_us[2]; /* by is_dialing */
};

struct sql_probes {
    struct event_base *loop;
    sql_probes_report *report;
    void *owner;
    uint64_t interval_us;
    struct list all;
};

static void set_timer(struct event *timer, uint64_t us)
{
    struct timeval delay = {(time_t)(us / 1000000), (suseconds_t)(us % 1000000)};
    evtimer_add(timer, &delay);
}

static void release_errand(struct errand *errand)
{
    if (!errand || atomic_fetch_sub(&errand->owners, 1) > 1)
        return;
    tds_roles_clear(&errand->roles);
    region_free(&errand->strings);
    free(errand);
}

static void *run_errands(void *argument)
{
    struct errand *errand = argument;
    char byte;
    while (TEMP_FAILURE_RETRY(recv(errand->socket, &byte, 1, 0)) == 1) {
        tds_roles_clear(&errand->roles);
        errand->is_answered = tds_session_ask(&errand->session, &errand->roles, &errand->error);
        (void)send(errand->socket, &byte, 1, MSG_NOSIGNAL);
    }
    tds_session_end(&errand->session);
    close(errand->socket);
    release_errand(errand);
    return NULL;
}

static void tell(const struct probe *probe, struct sql_report report)
{
    report.address_hash = probe->address_hash;
    probe->probes->report(&report, probe->probes->owner);
}

static void schedule(struct probe *probe)
{
    uint64_t spent = clock_now_us() - probe->asked_us;
    uint64_t interval = probe->probes->interval_us;
    set_timer(probe->due, spent < interval ? interval - spent : 0);
}

static bool take_reply(struct probe *probe)
{
    char byte;
    if (recv(probe->socket, &byte, 1, MSG_DONTWAIT) != 1)
        return false;
    const struct errand *errand = probe->errand;
    probe->is_out = false;
    evtimer_del(probe->overdue);
    schedule(probe);
    if (errand->is_answered) {
        uint64_t took = clock_now_us() - probe->asked_us;
        uint64_t *usual = &probe->usual_us[probe->is_dialing];
        /* Capped, or one hiccup would slow the next failover. */
        *usual = *usual ? (7 * *usual + MIN(took, PATIENCE_US + 2 * *usual)) / 8 : took;
        tell(probe, (struct sql_report){.outcome = SQL_ANSWERED, .roles = errand->roles});
        return true;
    }
    /* A failover may be what broke the kept connection, so the new role cannot wait. */
    if (!probe->is_dialing && !errand->session.connection)
        set_timer(probe->due, 0);
    tell(probe, (struct sql_report){.outcome = SQL_FAILED, .failure = errand->error.text});
    return true;
}

static void on_reply(int socket UNUSED, short what UNUSED, void *probe)
{
    take_reply(probe);
}

static void on_overdue(int none UNUSED, short what UNUSED, void *probe)
{
    /* It may be this thread that was late. */
    if (!take_reply(probe))
        tell(probe, (struct sql_report){.outcome = SQL_OVERDUE});
}

static bool start_thread(struct probe *probe)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) != 0)
        return false;
    probe->reply = event_new(probe->probes->loop, pair[0], EV_READ | EV_PERSIST, on_reply, probe);
    probe->errand->socket = pair[1];
    probe->errand->owners = 2;
    pthread_t thread;
    if (probe->reply && event_add(probe->reply, NULL) == 0 &&
        pthread_create(&thread, NULL, run_errands, probe->errand) == 0) {
        pthread_detach(thread);
        probe->socket = pair[0];
        return true;
    }
    probe->errand->owners = 1;
    if (probe->reply)
        event_free(probe->reply);
    close(pair[0]);
    close(pair[1]);
    return false;
}

static void on_due(int none UNUSED, short what UNUSED, void *argument)
{
    struct probe *probe = argument;
    probe->asked_us = clock_now_us();
    probe->is_dialing = !probe->errand->session.connection;
    probe->is_out = (probe->socket >= 0 || start_thread(probe)) &&
                    send(probe->socket, "", 1, MSG_NOSIGNAL) == 1;
    if (probe->is_out) {
        set_timer(probe->overdue, PATIENCE_US + 2 * probe->usual_us[probe->is_dialing]);
        return;
    }
    schedule(probe);
    tell(probe, (struct sql_report){.outcome = SQL_FAILED,
                                    .failure = "out of threads, descriptors or memory"});
}

static void free_probe(struct probe *probe)
{
    if (!probe)
        return;
    list_remove(&probe->link);
    if (probe->due)
        event_free(probe->due);
    if (probe->overdue)
        event_free(probe->overdue);
    if (probe->socket >= 0) {
        event_free(probe->reply);
        close(probe->socket);
    }
    release_errand(probe->errand);
    free(probe);
}

static bool copy_text(struct errand *errand, const char **text)
{
    return !*text || (*text = region_copy_string(&errand->strings, *text));
}

static struct errand *create_errand(struct tds_target target)
{
    struct errand *errand = calloc(1, sizeof *errand);
    if (!errand)
        return NULL;
    errand->owners = 1;
    if (copy_text(errand, &target.address) && copy_text(errand, &target.user) &&
        copy_text(errand, &target.password_file) && copy_text(errand, &target.ca_file)) {
        errand->session.target = target;
        return errand;
    }
    release_errand(errand);
    return NULL;
}

static struct probe *create_probe(struct sql_probes *probes, const struct config_sql_server *server)
{
    struct probe *probe = malloc(sizeof *probe);
    if (!probe)
        return NULL;
    *probe = (struct probe){
        .probes = probes,
        .address_hash = server->address->hash,
        .errand = create_errand(config_tds_target(server)),
        .socket = -1,
        .due = evtimer_new(probes->loop, on_due, probe),
        .overdue = evtimer_new(probes->loop, on_overdue, probe),
    };
    if (probe->errand && probe->due && probe->overdue)
        return probe;
    free_probe(probe);
    return NULL;
}

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static struct probe *take_unchanged(struct list *old, const struct config_sql_server *server)
{
    LIST_EACH (member, old) {
        struct probe *probe = CONTAINER_OF(member, struct probe, link);
        const struct tds_target *target = &probe->errand->session.target;
        if (probe->address_hash == server->address->hash &&
            same_text(target->address, server->tds) && same_text(target->user, server->user) &&
            same_text(target->password_file, server->password_file) &&
            same_text(target->ca_file, server->ca)) {
            list_remove(member);
            return probe;
        }
    }
    return NULL;
}

static void free_all(struct list *probes)
{
    LIST_EACH (member, probes)
        free_probe(CONTAINER_OF(member, struct probe, link));
}

void sql_probes_configure(struct sql_probes *probes, const struct config *config,
                          uint32_t interval_ms)
{
    struct list old;
    list_init(&old);
    list_move_all(&old, &probes->all);
    probes->interval_us = (uint64_t)interval_ms * 1000;
    for (size_t i = 0; i < config->sql_server_count; i++) {
        const struct config_sql_server *server = &config->sql_servers[i];
        if (!server->tds)
            continue;
        struct probe *probe = take_unchanged(&old, server);
        if (!probe)
            probe = create_probe(probes, server);
        if (!probe) {
            log_write(LOG_LEVEL_ERROR, "%s: out of memory; not asked until a reload",
                      server->place);
            continue;
        }
        list_append(&probes->all, &probe->link);
        if (!probe->is_out)
            schedule(probe);
    }
    free_all(&old);
}

struct sql_probes *sql_probes_create(struct event_base *loop, sql_probes_report *report,
                                     void *owner)
{
    struct sql_probes *probes = malloc(sizeof *probes);
    if (!probes)
        return NULL;
    *probes = (struct sql_probes){.loop = loop, .report = report, .owner = owner};
    list_init(&probes->all);
    return probes;
}

void sql_probes_destroy(struct sql_probes *probes)
{
    if (!probes)
        return;
    free_all(&probes->all);
    free(probes);
}

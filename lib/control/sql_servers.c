#include "control/sql_servers.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    EXPECTED_SERVERS = 512,
    /* Rare, since a SQL Server may log each connection that sends it nothing. */
    PORT_CHECK_INTERVAL_MS = 2000,
    PORT_CHECK_LIMIT_MS = 1200, /* a lost SYN is sent again after a second */
};

void sql_servers_init(struct sql_servers *servers, struct arena *arena, struct mirrors *mirrors)
{
    *servers = (struct sql_servers){.mirrors = mirrors};
    key_table_init(&servers->by_address, arena, EXPECTED_SERVERS);
}

static void wake_after(struct sql_server *server, uint32_t ms)
{
    struct timer_wheel *timers = server->servers->mirrors->timers;
    timer_set(timers, &server->timer, timers->now + ms);
}

static void conclude(struct channel *channel, enum claim_kind doubt)
{
    struct sql_server *server = CONTAINER_OF(channel, struct sql_server, broker_port);
    channel_close(channel);
    mirrors_take_sql(server->servers->mirrors, server->entry.key, NULL, doubt);
    /* A claim once lost comes back only by an answer, so there is no more to check. */
    if (doubt == CLAIM_PRESUMED && mirrors_rely_on(server->servers->mirrors, server->entry.key))
        wake_after(server, PORT_CHECK_INTERVAL_MS);
    else
        timer_cancel(&server->timer);
}

static void on_opened(struct channel *channel)
{
    conclude(channel, CLAIM_PRESUMED);
}

static void on_failed(struct channel *channel, const char *cause UNUSED)
{
    conclude(channel, CLAIM_SILENT);
}

static void check_port(struct timer *timer)
{
    struct sql_server *server = CONTAINER_OF(timer, struct sql_server, timer);
    if (server->broker_port.session) {
        conclude(&server->broker_port, CLAIM_SILENT);
        return;
    }
    channel_open(&server->broker_port);
    wake_after(server, PORT_CHECK_LIMIT_MS);
}

static void stop_checking(struct sql_server *server)
{
    channel_close(&server->broker_port);
    timer_cancel(&server->timer);
}

static void take_failure(struct sql_server *server, const char *failure)
{
    struct mirrors *mirrors = server->servers->mirrors;
    forwarder_own_counts(mirrors->forwarder)[COUNT_FAILED_PROBES]++;
    if (!server->is_failing || strncmp(server->failure, failure, sizeof server->failure - 1) != 0)
        log_write(LOG_LEVEL_ERROR, "cannot ask SQL Server %s for its roles: %s",
                  route_address_format(&server->broker_port.peer.address).text, failure);
    snprintf(server->failure, sizeof server->failure, "%s", failure);
    mirrors_take_sql(mirrors, server->entry.key, NULL, CLAIM_PRESUMED);
    if (!server->is_failing && mirrors_rely_on(mirrors, server->entry.key))
        check_port(&server->timer);
    server->is_failing = true;
}

void sql_servers_take_report(struct sql_servers *servers, const struct sql_report *report)
{
    struct sql_server *server = key_table_find(&servers->by_address, report->address_hash);
    if (!server)
        return;
    if (report->outcome == SQL_FAILED) {
        take_failure(server, report->failure);
        return;
    }
    bool has_answered = report->outcome == SQL_ANSWERED;
    if (has_answered && server->is_failing) {
        log_write(LOG_LEVEL_INFO, "SQL Server %s answers again",
                  route_address_format(&server->broker_port.peer.address).text);
        server->is_failing = false;
        stop_checking(server);
    }
    mirrors_take_sql(servers->mirrors, report->address_hash, has_answered ? &report->roles : NULL,
                     CLAIM_OVERDUE);
}

static void keep(struct sql_servers *servers, const struct route_address *address)
{
    static const struct channel_handler handler = {.opened = on_opened, .failed = on_failed};
    struct sql_server *server = key_table_find(&servers->by_address, address->hash);
    if (!server && (server = calloc(1, sizeof *server))) {
        server->servers = servers;
        server->timer.expire = check_port;
        channel_init(&server->broker_port, servers->mirrors->peers->channels, address,
                     CHANNEL_NO_BYTES, &handler);
        key_table_add(&servers->by_address, &server->entry, address->hash);
    }
    if (server)
        server->is_configured = true;
}

void sql_servers_configure(struct sql_servers *servers, const struct config *config)
{
    for (size_t i = 0; config && i < config->sql_server_count; i++)
        keep(servers, config->sql_servers[i].address);
    LIST_EACH (link, &servers->by_address.entries) {
        struct sql_server *server = KEY_OWNER(link, struct sql_server);
        if (server->is_configured) {
            server->is_configured = false;
            continue;
        }
        stop_checking(server);
        key_table_remove(&servers->by_address, &server->entry);
        free(server);
    }
}

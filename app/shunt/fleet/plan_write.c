/* Writes a plan's configuration and scripts. */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "command.h"
#include "common/markup.h"
#include "config/config.h"
#include "import/tsql.h"
#include "plan.h"

static bool write_allow(FILE *out, const struct plan *plan, const struct plan_server *server,
                        struct error *error)
{
    markup_attribute(out, "allow", plan->allow);
    for (size_t i = 0; !plan->allow && i < server->caller_count; i++) {
        const struct plan_server *caller = server->callers[i];
        if (ip_is_none(&caller->ip))
            return error_set(error, "%s goes by name, so --allow must say who may connect",
                             caller->address.text);
        fprintf(out, "%s%s%s", i ? " " : " allow=\"", ip_format(&caller->ip).text,
                i + 1 == server->caller_count ? "\"" : "");
    }
    return true;
}

/* A listener's service only selects its route, so each is named after its destination. */
static bool write_config(FILE *out, const struct plan *plan, struct error *error)
{
    fputs("<shunt version=\"1\">\n", out);
    if (plan->device) {
        fputs("  <port", out);
        markup_attribute(out, "device", plan->device);
        markup_attribute(out, "address", plan->address);
        markup_attribute(out, "gateway", plan->gateway);
        fputs("/>\n", out);
    }
    for (const struct plan_server *server = plan->servers; server; server = server->next) {
        if (server->caller_count == 0)
            continue;
        fprintf(out, "  <passthrough address=\"%s\" service=\"%s\"",
                ip_endpoint_format(&server->listener).text, server->address.text);
        if (!write_allow(out, plan, server, error))
            return false;
        fputs("/>\n", out);
    }
    fputs("  <database name=\"msdb\">\n", out);
    for (const struct plan_server *server = plan->servers; server; server = server->next)
        if (server->caller_count > 0)
            fprintf(out, "    <route name=\"Via %s\" remote_service_name=\"%s\" address=\"%s\"/>\n",
                    ip_format(&server->listener.address).text, server->address.text,
                    server->address.text);
    fputs("  </database>\n</shunt>\n", out);
    return true;
}

static const char *new_address(const struct plan *plan, const char *old,
                               struct route_address_text *room)
{
    const struct plan_server *to = old ? dictionary_find(&plan->moves, old, "", 0) : NULL;
    if (to)
        snprintf(room->text, sizeof room->text, "tcp://%s", ip_endpoint_format(&to->listener).text);
    return to ? room->text : NULL;
}

static bool write_script(FILE *out, const struct plan *plan, const struct plan_server *server,
                         bool is_rollback, struct error *error)
{
    if (!tsql_write_preamble(out, server->catalog, error))
        return false;
    fprintf(out, "-- Run on %s to %s.\n", server->address.text,
            is_rollback ? "take its routes off Shunt" : "send its routes through Shunt");
    for (const struct catalog_table *table = server->catalog->tables; table; table = table->next) {
        bool is_used = false;
        for (const struct catalog_route *route = table->routes; route; route = route->next) {
            const struct route_definition *row = &route->row;
            struct route_address_text room[2];
            const char *address = new_address(plan, row->address, &room[0]);
            const char *mirror = new_address(plan, row->mirror_address, &room[1]);
            if (!address && !mirror)
                continue;
            if (!is_used)
                tsql_write_use(out, table->name);
            is_used = true;
            tsql_write_new_addresses(out, row->name,
                                     address && !is_rollback ? address : row->address,
                                     mirror && !is_rollback ? mirror : row->mirror_address);
        }
        fputs(is_used ? "GO\n" : "", out);
    }
    return true;
}

/* A NULL server stands for the configuration. The result is for free(). */
static char *path_of(const struct plan *plan, const struct plan_server *server, bool is_rollback)
{
    char *path;
    const char *ending = is_rollback ? ".rollback.sql" : ".sql";
    if (asprintf(&path, "%s/%s%s", plan->folder,
                 server ? server->address.text + strlen("tcp://") : "shunt.xml",
                 server ? ending : "") < 0)
        return command_need(NULL);
    /* The scripts are bound for Windows, where a name has no colon. */
    for (char *colon = path + strlen(plan->folder); (colon = strchr(colon, ':'));)
        *colon = '_';
    return path;
}

static bool check_absent(const struct plan *plan, const struct plan_server *server,
                         bool is_rollback, struct error *error)
{
    char *path = path_of(plan, server, is_rollback);
    bool is_absent = access(path, F_OK) != 0 ||
                     error_set(error, "%s exists, and may be in use; name another --output",
                               text_escape_string(path).text);
    free(path);
    return is_absent;
}

/* The configuration must then load. */
static bool write_file(const struct plan *plan, const struct plan_server *server, bool is_rollback,
                       struct error *error)
{
    char *path = path_of(plan, server, is_rollback);
    FILE *out = fopen(path, "wxe");
    bool is_done = out && (server ? write_script(out, plan, server, is_rollback, error)
                                  : write_config(out, plan, error));
    if (!out || (ferror(out) | fclose(out)))
        is_done = error_set(error, "%s: %s", text_escape_string(path).text, strerror(errno));
    if (is_done && !server) {
        struct config *config = config_load(path, error);
        is_done = config;
        config_free(config);
    }
    if (out && !is_done)
        unlink(path);
    free(path);
    return is_done;
}

static bool for_each_file(const struct plan *plan,
                          bool (*act)(const struct plan *plan, const struct plan_server *server,
                                      bool is_rollback, struct error *error),
                          struct error *error)
{
    if (!act(plan, NULL, false, error))
        return false;
    for (const struct plan_server *server = plan->servers; server; server = server->next)
        if (server->moved_routes > 0 &&
            (!act(plan, server, true, error) || !act(plan, server, false, error)))
            return false;
    return true;
}

/* All are checked first, so that no new file is left among those of another plan. */
bool plan_write(const struct plan *plan, struct error *error)
{
    if (mkdir(plan->folder, 0777) != 0 && errno != EEXIST)
        return error_set(error, "%s: %s", text_escape_string(plan->folder).text, strerror(errno));
    return for_each_file(plan, check_absent, error) && for_each_file(plan, write_file, error);
}

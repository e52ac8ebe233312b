/* shunt check: loads a configuration as shuntd would, and sums it up. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"
#include "command.h"
#include "config/config.h"
#include "probe.h"

static size_t count_expired(const struct router *router)
{
    int64_t now = time(NULL);
    size_t count = 0;
    for (size_t i = 0; i < router_route_count(router); i++)
        count += router_route(router, i)->expires <= now;
    return count;
}

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

/* Anyone may check a configuration, so a key that only shuntd may read is left unread. */
static bool check_certificates(struct config *config, struct error *error)
{
    enum {
        WARNING_DAYS = 30
    };
    const struct config_endpoint *endpoint = &config->endpoint;
    if (!endpoint->tls_files.key)
        return true;
    bool with_key = access(endpoint->tls_files.key, R_OK) == 0 || errno != EACCES;
    if (!config_load_tls(config, with_key, error))
        return false;
    if (!with_key)
        fprintf(stderr, "%s: warning: this user cannot read the key, so it is not checked\n",
                endpoint->place);
    int64_t days = tls_context_days_left(endpoint->tls);
    if (days <= WARNING_DAYS)
        fprintf(stderr, "%s: warning: the certificate %s\n", endpoint->place,
                days < 0 ? "has expired" : "expires within 30 days");
    return true;
}

static int print_text(const char *path, const struct config *config, const json_t *servers)
{
    size_t routes = router_route_count(config->router);
    size_t databases = router_database_count(config->router);
    size_t expired = count_expired(config->router);
    printf("%s is valid: %zu route%s", text_escape_string(path).text, routes, plural(routes));
    if (expired)
        printf(" (%zu expired)", expired);
    printf(" in %zu database%s, %zu port%s, ", databases, plural(databases), config->port_count,
           plural(config->port_count));
    if (config->listener_count > 0)
        printf("%zu passthrough listener%s, ", config->listener_count,
               plural(config->listener_count));
    if (config->has_endpoint)
        printf("endpoint %s\n", ip_endpoint_format(&config->endpoint.address).text);
    else
        puts("no endpoint");
    if (config->endpoint.tls)
        printf("Days left on the certificate: %" PRId64 "\n",
               tls_context_days_left(config->endpoint.tls));
    if (!(config->has_endpoint || config->has_passthrough) || config->port_count == 0)
        puts("It serves for 'shunt explain'; shuntd also needs a <port> and an <endpoint> or a "
             "<passthrough>.");
    if (servers)
        probe_print(servers);
    return EXIT_SUCCESS;
}

static int print_json(const struct config *config, json_t *servers)
{
    struct ip_text endpoint = ip_endpoint_format(&config->endpoint.address);
    return command_print_json(json_pack(
        "{sb sI sI sI sI ss? sI so* sO*}", "valid", true, "routes",
        (json_int_t)router_route_count(config->router), "expired_routes",
        (json_int_t)count_expired(config->router), "databases",
        (json_int_t)router_database_count(config->router), "ports", (json_int_t)config->port_count,
        "endpoint", config->has_endpoint ? endpoint.text : NULL, "passthrough_listeners",
        (json_int_t)config->listener_count, "certificate_days_left",
        config->endpoint.tls ? json_integer(tls_context_days_left(config->endpoint.tls)) : NULL,
        "sql_servers", servers));
}

int command_check(const struct command *command, int argc, char **argv)
{
    const char *path = NULL;
    bool json = false;
    bool probe = false;
    const struct command_option options[] = {
        {"config", "the configuration to check", "FILE", .value = &path, .required = true},
        {"probe", "also ask each <sql_server> for its roles", .flag = &probe},
        {"json", "print the result as JSON", .flag = &json},
        {0},
    };
    command_parse(command, options, argc, argv);

    struct error error;
    struct config *config = config_load(path, &error);
    if (!config || !check_certificates(config, &error)) {
        config_free(config);
        if (json)
            command_print_json(
                json_pack("{sb so?}", "valid", false, "error", json_string(error.text)));
        return command_fail(&error);
    }
    json_t *servers = probe ? probe_servers(config) : NULL;
    int status = json ? print_json(config, servers) : print_text(path, config, servers);
    if (probe && status == EXIT_SUCCESS)
        status = servers ? probe_status(servers) : command_fail(&(struct error){"out of memory"});
    json_decref(servers);
    config_free(config);
    return status;
}

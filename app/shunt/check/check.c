/* shunt check: loads configurations as shuntd would, sums them up and lists what looks wrong. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "audit.h"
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

static void print_text(const char *path, const struct config *config, const json_t *servers)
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
        printf("endpoint %s\n", ip_endpoints_format(&config->endpoint.address).text);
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
}

static json_t *describe(const struct config *config, json_t *servers)
{
    struct interface_text endpoint = ip_endpoints_format(&config->endpoint.address);
    return command_need(json_pack(
        "{sb sI sI sI sI ss? sI so* sO*}", "valid", true, "routes",
        (json_int_t)router_route_count(config->router), "expired_routes",
        (json_int_t)count_expired(config->router), "databases",
        (json_int_t)router_database_count(config->router), "ports", (json_int_t)config->port_count,
        "endpoint", config->has_endpoint ? endpoint.text : NULL, "passthrough_listeners",
        (json_int_t)config->listener_count, "certificate_days_left",
        config->endpoint.tls ? json_integer(tls_context_days_left(config->endpoint.tls)) : NULL,
        "sql_servers", servers));
}

struct request {
    struct command_list paths;
    struct command_list hosts;
    bool probe, strict, dot, json;
};

static void add_host(const struct command *command, struct audit *audit, const char *assignment)
{
    const char *equals = strchr(assignment, '=');
    struct ip_address *address =
        command_need(region_alloc(&audit->region, sizeof *address, alignof(struct ip_address)));
    if (!equals || !ip_parse(equals + 1, address))
        exit(command_usage_error(command, "--host takes NAME=IP"));
    *audit_enter(&audit->hosts, NULL, assignment, (size_t)(equals - assignment)) = address;
}

static bool load_all(struct audit *audit, const struct command_list *paths, struct error *error)
{
    audit->forwarders = command_need(
        region_alloc(&audit->region, paths->count * sizeof *audit->forwarders, alignof(void *)));
    for (size_t i = 0; i < paths->count; i++) {
        struct audit_forwarder *forwarder = &audit->forwarders[audit->forwarder_count++];
        forwarder->path = paths->values[i];
        forwarder->catalog = command_need(catalog_create(error));
        forwarder->config = config_load_with_text(forwarder->path, forwarder->catalog, error);
        if (!forwarder->config || !check_certificates(forwarder->config, error))
            return false;
    }
    return true;
}

static void print_findings(FILE *out, const struct audit *audit, size_t total)
{
    size_t i;
    json_t *finding;
    json_array_foreach (audit->findings, i, finding)
        fprintf(out, "%s:%lld: %s: %s [%s]\n", json_string_value(json_object_get(finding, "file")),
                json_integer_value(json_object_get(finding, "line")),
                json_string_value(json_object_get(finding, "severity")),
                json_string_value(json_object_get(finding, "message")),
                json_string_value(json_object_get(finding, "kind")));
    if (total > json_array_size(audit->findings))
        fprintf(out, "and %zu more of the same kinds\n", total - json_array_size(audit->findings));
}

/* Prints each file's summary, or adds it to `summaries`. Returns the status of the probes. */
static int sum_up(const struct audit *audit, const struct request *request, json_t *summaries)
{
    int status = EXIT_SUCCESS;
    for (size_t i = 0; i < audit->forwarder_count; i++) {
        const struct audit_forwarder *forwarder = &audit->forwarders[i];
        json_t *servers = request->probe ? command_need(probe_servers(forwarder->config)) : NULL;
        if (request->json)
            json_array_append_new(summaries, describe(forwarder->config, servers));
        else
            print_text(forwarder->path, forwarder->config, servers);
        if (servers && probe_status(servers) != EXIT_SUCCESS)
            status = EXIT_FAILURE;
        json_decref(servers);
    }
    return status;
}

static int report(const struct audit *audit, const struct request *request)
{
    size_t total = 0;
    for (enum audit_kind kind = 0; kind < AUDIT_KINDS; kind++)
        total += audit->counts[kind];
    size_t errors = audit->counts[AUDIT_LOOP];
    bool has_failed = errors > 0 || (request->strict && total > 0);

    json_t *summaries = command_need(json_array());
    int status = request->dot ? EXIT_SUCCESS : sum_up(audit, request, summaries);
    if (request->dot)
        audit_print_dot(audit);
    if (request->json) {
        json_t *result = audit->forwarder_count == 1 ? json_incref(json_array_get(summaries, 0))
                                                     : json_pack("{sO}", "files", summaries);
        json_object_update_new(result, json_pack("{sb sI sI sO}", "valid", !has_failed, "errors",
                                                 (json_int_t)errors, "warnings",
                                                 (json_int_t)(total - errors), "findings",
                                                 audit->findings));
        status |= command_print_json(result);
    } else {
        print_findings(request->dot ? stderr : stdout, audit, total);
    }
    json_decref(summaries);
    if (!has_failed)
        return status;
    struct error error;
    error_set(&error, "%zu error%s and %zu warning%s", errors, plural(errors), total - errors,
              plural(total - errors));
    (void)fflush(stdout);
    return command_fail(&error);
}

int command_check(const struct command *command, int argc, char **argv)
{
    struct request request = {0};
    const struct command_option options[] = {
        {"config", "a configuration; repeat it to check forwarders together", "FILE",
         .list = &request.paths, .required = true},
        {"host", "the address of a forwarder that routes name; may be repeated", "NAME=IP",
         .list = &request.hosts},
        {"strict", "fail on warnings too", .flag = &request.strict},
        {"dot", "print the topology for Graphviz", .flag = &request.dot},
        {"probe", "also ask each <sql_server> for its roles", .flag = &request.probe},
        {"json", "print the result as JSON", .flag = &request.json},
        {0},
    };
    command_parse(command, options, argc, argv);
    if (request.dot && (request.json || request.probe))
        exit(command_usage_error(command, "--dot goes with neither --json nor --probe"));
    struct audit audit = {.now = time(NULL), .hosts.ignores_case = true};
    for (size_t i = 0; i < request.hosts.count; i++)
        add_host(command, &audit, request.hosts.values[i]);

    struct error error;
    bool is_loaded = load_all(&audit, &request.paths, &error);
    if (is_loaded)
        audit_run(&audit);
    else if (request.json)
        command_print_json(json_pack("{sb so?}", "valid", false, "error", json_string(error.text)));
    int status = is_loaded ? report(&audit, &request) : command_fail(&error);
    audit_free(&audit);
    free(request.paths.values);
    free(request.hosts.values);
    return status;
}

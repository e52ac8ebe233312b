#include "audit.h"

#include <stdarg.h>

#include "base/text.h"
#include "command.h"

enum {
    MAX_LISTED = 100,
};

static const char *const kind_names[AUDIT_KINDS] = {
    "loop",     "dead_end", "no_return_route",   "expired", "never_matches", "unused_table",
    "loopback", "case",     "scattered_instance"};

void **audit_enter(struct dictionary *dictionary, const void *scope, const void *key, size_t size)
{
    return command_need(dictionary_enter(dictionary, scope, key, size));
}

void audit_report(struct audit *audit, enum audit_kind kind, const char *file, uint32_t line,
                  const char *format, ...)
{
    if (audit->counts[kind]++ >= MAX_LISTED)
        return;
    va_list arguments;
    va_start(arguments, format);
    json_t *message = json_vsprintf(format, arguments);
    va_end(arguments);
    json_array_append_new(
        audit->findings,
        command_need(json_pack("{ss ss ss sI so}", "severity",
                               kind == AUDIT_LOOP ? "error" : "warning", "kind", kind_names[kind],
                               "file", file, "line", (json_int_t)line, "message", message)));
}

void audit_report_route(struct audit *audit, enum audit_kind kind, const struct router *router,
                        const struct route *route, const char *format, ...)
{
    char cause[8 * sizeof(struct escaped_text)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    audit_report(audit, kind, router_source(router, route), route->line, "route \"%s\" %s",
                 text_escape_string(route->name).text, cause);
}

static struct ip_endpoint resolve(const struct audit *audit, const struct route_address *address)
{
    const struct ip_address *known =
        dictionary_find(&audit->hosts, NULL, address->host, strlen(address->host));
    return (struct ip_endpoint){known ? *known : address->endpoint.address, address->endpoint.port};
}

const struct audit_forwarder *audit_find_forwarder(const struct audit *audit,
                                                   const struct route_address *address)
{
    struct ip_endpoint endpoint = address ? resolve(audit, address) : (struct ip_endpoint){0};
    for (size_t i = 0; i < audit->forwarder_count; i++) {
        const struct config *config = audit->forwarders[i].config;
        if (ip_endpoints_contain(&config->endpoint.address, &endpoint))
            return &audit->forwarders[i];
    }
    return NULL;
}

const struct audit_forwarder *audit_find_listener(const struct audit *audit,
                                                  const struct route_address *address,
                                                  const struct config_listener **listener)
{
    struct ip_endpoint endpoint = address ? resolve(audit, address) : (struct ip_endpoint){0};
    for (size_t i = 0; i < audit->forwarder_count; i++)
        if ((*listener = config_find_listener(audit->forwarders[i].config, &endpoint)))
            return &audit->forwarders[i];
    return NULL;
}

void audit_run(struct audit *audit)
{
    audit->findings = command_need(json_array());
    audit_paths(audit);
    audit_tables(audit);
}

void audit_free(struct audit *audit)
{
    for (size_t i = 0; i < audit->forwarder_count; i++) {
        config_free(audit->forwarders[i].config);
        catalog_free(audit->forwarders[i].catalog);
    }
    json_decref(audit->findings);
    dictionary_free(&audit->hosts);
    dictionary_free(&audit->looping_routes);
    region_free(&audit->region);
}

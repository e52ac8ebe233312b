/* Draws forwarders, their tables and their next hops in Graphviz's language. */
#include <stdio.h>

#include "audit.h"
#include "base/text.h"

enum {
    MAX_EDGES = 3, /* from one table to one hop; one more stands for the rest */
};

/* text_escape() also escapes all that is special within DOT's quotes. */
static void print_nodes(const struct audit_forwarder *forwarder, size_t number)
{
    const struct config *config = forwarder->config;
    printf("  subgraph cluster_%zu {\n    label=\"%s\\n%s\";\n", number,
           text_escape_string(forwarder->path).text,
           ip_endpoints_format(&config->endpoint.address).text);
    for (uint16_t id = 1; id <= router_database_count(config->router); id++)
        printf("    t%zu_%u [shape=cylinder, label=\"%s\"];\n", number, id,
               text_escape_string(router_database_by_id(config->router, id)->name).text);
    for (size_t i = 0; i < config->listener_count; i++)
        printf("    \"tcp://%s\" [shape=cds];\n    \"tcp://%s\" -> t%zu_%d [label=\"%s\"];\n",
               ip_endpoint_format(&config->listeners[i].address).text,
               ip_endpoint_format(&config->listeners[i].address).text, number, ROUTE_MSDB_ID,
               text_escape_string(config->listeners[i].key.service).text);
    puts("  }");
}

static void print_edge(const struct audit *audit, size_t number, const struct route *route,
                       const struct route_address *hop, struct dictionary *drawn)
{
    static char counts[MAX_EDGES + 2];
    bool loops = dictionary_find(&audit->looping_routes, route, "", 0);
    void **slot = audit_enter(drawn, hop, &route->database_id, sizeof route->database_id);
    ptrdiff_t count = *slot ? (char *)*slot - counts : 0;
    if (count > MAX_EDGES && !loops)
        return;
    *slot = &counts[MIN(count, MAX_EDGES) + 1];

    const struct audit_forwarder *to = audit_find_forwarder(audit, hop);
    printf("  t%zu_%u -> ", number, route->database_id);
    if (to)
        printf("t%td_%d", to - audit->forwarders, ROUTE_MSDB_ID);
    else
        printf("\"%s\"", route_address_format(hop).text);
    printf(" [label=\"%s\"%s%s];\n",
           count == MAX_EDGES && !loops ? "(and more)"
           : route->service             ? text_escape(route->service, route->service_length).text
                                        : "(any)",
           hop == route->mirror_address ? ", style=dashed" : "", loops ? ", color=red" : "");
}

void audit_print_dot(const struct audit *audit)
{
    struct dictionary drawn = {0};
    puts("digraph shunt {\n  rankdir=LR;\n  node [shape=box];");
    for (size_t i = 0; i < audit->forwarder_count; i++)
        print_nodes(&audit->forwarders[i], i);
    for (size_t i = 0; i < audit->forwarder_count; i++) {
        const struct router *router = audit->forwarders[i].config->router;
        for (size_t n = 0; n < router_route_count(router); n++) {
            const struct route *route = router_route(router, n);
            if (route->address && route->expires > audit->now)
                print_edge(audit, i, route, route->address, &drawn);
            if (route->mirror_address && route->expires > audit->now)
                print_edge(audit, i, route, route->mirror_address, &drawn);
        }
    }
    puts("}");
    dictionary_free(&drawn);
}

/* shunt plan: gives each destination of a fleet's routes a passthrough listener. */
#include "plan.h"

#include <stdlib.h>

#include "base/text.h"
#include "base/timestamp.h"
#include "inputs.h"
#include "route/address.h"

struct planner {
    struct plan plan;
    struct inputs inputs;
    struct ip_prefix range;
    struct ip_prefix port; /* its address and the gateway's are not handed out */
    struct ip_address gateway;
    uint64_t next, end; /* of the range's free addresses */
    size_t listener_count;
    json_t *warnings;
};

static struct plan_server *enter_server(struct plan *plan, const struct route_address *address)
{
    struct route_address_text text = route_address_format(address);
    void **slot = command_need(dictionary_enter(&plan->index, NULL, text.text, strlen(text.text)));
    if (*slot)
        return *slot;
    struct plan_server *server =
        command_need(region_alloc(&plan->region, sizeof *server, alignof(void *)));
    *server = (struct plan_server){.address = text, .ip = address->endpoint.address};
    *(plan->servers ? &plan->last_server->next : &plan->servers) = server;
    return *slot = plan->last_server = server;
}

/* HOST[:PORT][/DATABASE]=FILE */
static bool read_operand(struct planner *planner, const char *operand, struct error *error)
{
    char *name = command_need(region_copy_string(&planner->plan.region, operand));
    name += strncasecmp(name, "tcp://", strlen("tcp://")) == 0 ? strlen("tcp://") : 0;
    char *path = strchr(name, '=');
    struct route_parsed_address parsed;
    if (!path || route_address_read_host(name, (size_t)(path - name), ROUTE_DEFAULT_PORT, &parsed))
        return error_set(error, "\"%s\" is not like HOST[:PORT][/DATABASE]=FILE",
                         text_escape_string(operand).text);
    *path++ = '\0';
    struct plan_server *server = enter_server(&planner->plan, &parsed.address);
    struct import import = planner->inputs.import;
    import.catalog = server->catalog = server->catalog ?: command_need(catalog_create(error));
    import.database =
        name[parsed.length] && name[parsed.length + 1] ? name + parsed.length + 1 : NULL;
    return import_file(&import, path, error);
}

static void take_listener(struct planner *planner, struct plan_server *server)
{
    struct ip_address *address = &server->listener.address;
    do
        *address = ip_from_v4(htonl((uint32_t)planner->next++));
    while (ip_equal(address, &planner->port.address) || ip_equal(address, &planner->gateway));
    server->listener.port = ROUTE_DEFAULT_PORT;
    planner->listener_count++;
}

/* Returns whether the address is moved. LOCAL and a server's own address stay as they are. */
static bool move(struct planner *planner, struct plan_server *from, const char *address)
{
    struct plan *plan = &planner->plan;
    struct route_parsed_address parsed;
    if (!address || route_address_read_whole(address, &parsed) ||
        route_address_is_loopback(&parsed.address))
        return false;
    struct plan_server *to = enter_server(plan, &parsed.address);
    if (to == from)
        return false;
    void **calls = command_need(dictionary_enter(&plan->index, from, &to, sizeof(void *)));
    if (!*calls) {
        if (to->caller_count == 0)
            take_listener(planner, to);
        to->callers = command_need(
            region_grow_array(&plan->region, to->callers, to->caller_count, sizeof(void *)));
        to->callers[to->caller_count++] = from;
    }
    *calls = *(void **)command_need(dictionary_enter(&plan->moves, address, "", 0)) = to;
    return true;
}

static void warn(struct planner *planner, const char *kind, const struct plan_server *from,
                 const char *to, const char *why)
{
    json_array_append_new(planner->warnings,
                          command_need(json_pack("{ss ss ss ss}", "kind", kind, "from",
                                                 from->address.text, "to", to, "message", why)));
}

static void move_routes(struct planner *planner, struct plan_server *server)
{
    for (const struct catalog_table *table = server->catalog->tables; table; table = table->next) {
        for (const struct catalog_route *route = table->routes; route; route = route->next) {
            const struct route_definition *row = &route->row;
            int64_t expires;
            if (row->lifetime && timestamp_parse(row->lifetime, &expires) &&
                expires <= planner->inputs.import.now)
                continue;
            if (strcasecmp(row->address, "TRANSPORT") == 0)
                warn(planner, "transport", server, "TRANSPORT",
                     "service names give the addresses, so this traffic stays off Shunt");
            bool is_moved = move(planner, server, row->address);
            server->moved_routes += move(planner, server, row->mirror_address) || is_moved;
        }
    }
}

static bool work_out(struct planner *planner, struct error *error)
{
    struct plan *plan = &planner->plan;
    for (size_t i = 0; i < planner->inputs.files.count; i++)
        if (!read_operand(planner, planner->inputs.files.values[i], error))
            return false;
    for (struct plan_server *server = plan->servers; server && server->catalog;
         server = server->next) {
        if (!catalog_check(server->catalog, error))
            return false;
        move_routes(planner, server);
    }
    if (planner->next > planner->end)
        return error_set(error, "the range is too small for %zu listeners",
                         planner->listener_count);
    for (struct plan_server *server = plan->servers; server; server = server->next) {
        if (ip_prefix_contains(&planner->range, &server->ip))
            return error_set(error,
                             "%s lies in the range, which must be free; plan from the routes "
                             "as they were before any move",
                             server->address.text);
        for (size_t i = 0; i < server->caller_count; i++)
            if (!dictionary_find(&plan->index, server, &server->callers[i], sizeof(void *)))
                warn(planner, "one_way", server->callers[i], server->address.text,
                     server->catalog
                         ? "one direction only: the second has no route to the first, as it is "
                           "spelled here"
                         : "one direction only: the routes of the second were not given");
    }
    return true;
}

static int report(const struct planner *planner, bool json)
{
    json_t *listeners = json_array();
    size_t routes = 0;
    for (const struct plan_server *server = planner->plan.servers; server; server = server->next) {
        routes += server->moved_routes;
        if (server->caller_count > 0)
            json_array_append_new(listeners, json_pack("{ss ss}", "address",
                                                       ip_endpoint_format(&server->listener).text,
                                                       "destination", server->address.text));
    }
    if (json)
        return command_print_json(json_pack("{sI so sO}", "moved_routes", (json_int_t)routes,
                                            "listeners", listeners, "warnings", planner->warnings));
    json_decref(listeners);
    printf("Wrote %s: listeners %zu, routes moved %zu.\n",
           text_escape_string(planner->plan.folder).text, planner->listener_count, routes);
    size_t i;
    json_t *warning;
    json_array_foreach (planner->warnings, i, warning)
        printf("warning: %s -> %s: %s\n", json_string_value(json_object_get(warning, "from")),
               json_string_value(json_object_get(warning, "to")),
               json_string_value(json_object_get(warning, "message")));
    return EXIT_SUCCESS;
}

/* The first and last addresses are left out, since they may be a subnet's own. */
static void read_network(const struct command *command, struct planner *planner, const char *range)
{
    const struct plan *plan = &planner->plan;
    if (!ip_prefix_parse(range, &planner->range) || !ip_is_v4(&planner->range.address))
        exit(command_usage_error(command, "--range takes an IPv4 subnet like 192.0.2.64/26"));
    if (!plan->device != !plan->address || (plan->gateway && !plan->device))
        exit(command_usage_error(command,
                                 "--device and --address go together, and --gateway with them"));
    if ((plan->address && !ip_prefix_parse(plan->address, &planner->port)) ||
        (plan->gateway && !ip_parse(plan->gateway, &planner->gateway)))
        exit(command_usage_error(command,
                                 "--address is like 192.0.2.10/24, and --gateway like 192.0.2.1"));
    uint64_t size = 1ULL << (128 - planner->range.length);
    uint64_t first = ntohl(ip_to_v4(&planner->range.address)) / size * size;
    planner->next = first + (size > 2);
    planner->end = first + size - (size > 2);
}

int command_plan(const struct command *command, int argc, char **argv)
{
    struct planner planner = {0};
    struct plan *plan = &planner.plan;
    const char *range = NULL;
    bool json = false;
    const struct command_option options[] = {
        {COMMAND_OPERANDS, "a server's routes; SERVER is HOST[:PORT][/DATABASE]", "SERVER=FILE",
         .list = &planner.inputs.files, .required = true},
        {"range", "free addresses for the listeners", "SUBNET", .value = &range, .required = true},
        {"output", "where to write the files", "FOLDER", .value = &plan->folder, .required = true},
        {"allow", "who may connect (default: the servers that do)", "LIST", .value = &plan->allow},
        {"device", "the <port>'s device", "NAME", .value = &plan->device},
        {"address", "its address", "IP/LENGTH", .value = &plan->address},
        {"gateway", "its gateway", "IP", .value = &plan->gateway},
        INPUTS_VARIABLE_OPTION(&planner.inputs),
        {"json", "print the result as JSON", .flag = &json},
        {0},
    };
    command_parse(command, options, argc, argv);
    read_network(command, &planner, range);
    inputs_begin(command, &planner.inputs);
    planner.warnings = command_need(json_array());

    struct error error;
    int status = work_out(&planner, &error) && plan_write(plan, &error) ? report(&planner, json)
                                                                        : command_fail(&error);
    for (struct plan_server *server = plan->servers; server; server = server->next)
        catalog_free(server->catalog);
    json_decref(planner.warnings);
    dictionary_free(&plan->index);
    dictionary_free(&plan->moves);
    region_free(&plan->region);
    inputs_free(&planner.inputs);
    return status;
}

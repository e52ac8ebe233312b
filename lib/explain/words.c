/* Puts a routing decision into words. */
#include "base/compiler.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "explain/internal.h"
#include "route/trace.h"

enum {
    MAX_LISTED = 10, /* routes that lost for one reason */
    VERDICT_COUNT = ROUTE_LOST_REPLICA + 1,
};

/* What the trace has reported about the table at hand. */
struct account {
    FILE *out;
    const struct router *router;
    bool has_begun;
    size_t counts[VERDICT_COUNT];
    const struct route *routes[VERDICT_COUNT][MAX_LISTED];
};

static const char *const step_words[] = {
    "this is a reply to a database here, so it needs no route",
    "routes name both this service and this broker instance",
    "routes name this service and no broker instance",
    "the message names no broker instance, so one is picked from this service's routes",
    "no route matches by name, but there is a configuration service to ask",
    "no route matches by name, so the routes for any service apply",
    "no route matches, but a database here has the service",
    "no route matches",
};

static const char *const verdict_words[VERDICT_COUNT] = {
    [ROUTE_CHOSEN] = "Chosen",
    [ROUTE_LOST_EXPIRED] = "Lost, having expired",
    [ROUTE_LOST_OTHER_INSTANCE] = "Lost, since the message names another broker instance",
    [ROUTE_LOST_INSTANCE_NOT_PICKED] = "Lost, since the conversation id picks another instance",
    [ROUTE_LOST_LATER_STEP] = "Lost, since the search ended at an earlier step",
    [ROUTE_LOST_NOT_LOCATED] = "Lost, since no database here has the service (and the broker "
                               "instance, if one is named)",
    [ROUTE_LOST_NO_TRANSPORT_ADDRESS] = "Lost, since the service name does not begin "
                                        "tcp://host:port/",
    [ROUTE_LOST_TRANSPORT_NOT_ALLOWED] = "Lost, since the host in the service name is not an IP "
                                         "address in transport_allow",
    [ROUTE_LOST_LOWER_CLASS] = "Lost to a better kind of route (mirrored, then LOCAL, then a "
                               "network address, then TRANSPORT)",
    [ROUTE_LOST_DUPLICATE] = "The same as the chosen route, and counted as one with it",
    [ROUTE_LOST_DOWN] = "Lost, since the next hop is down",
    [ROUTE_LOST_PICK] = "Lost, since the conversation id picks another address",
    [ROUTE_LOST_REPLICA] = "In one replica set with the chosen route",
};

static const char *const reason_words[] = {
    [ROUTE_NO_ROUTE] = "no route can take it",
    [ROUTE_FORWARDING_DISABLED] = "it comes from outside, and message_forwarding is disabled",
    [ROUTE_LOOP] = "the route leads back to this instance's own endpoint",
    [ROUTE_WRONG_PROTOCOL] = "the route leads to a <sql_server>, which cannot read Shunt's frames",
    [ROUTE_HOP_LIMIT] = "it has no hops left",
    [ROUTE_EXPIRED] = "its time to live has run out",
};

static void print_route(FILE *out, const struct router *router, const struct route *route)
{
    fprintf(out, "    \"%s\" ", text_escape_string(route->name).text);
    if (route->is_learned)
        fputs("(learned): ", out);
    else
        fprintf(out, "(%s:%u): ", router_source(router, route), route->line);
    if (route->service)
        fprintf(out, "\"%s\"", text_escape(route->service, route->service_length).text);
    else
        fprintf(out, "any service");
    if (!guid_is_none(&route->broker_instance))
        fprintf(out, " at %s", guid_format(&route->broker_instance).text);

    if (route->kind == ROUTE_NETWORK)
        fprintf(out, " -> %s", route_address_format(route->address).text);
    else
        fprintf(out, " -> %s", route->kind == ROUTE_LOCAL ? "LOCAL" : "TRANSPORT");
    if (route->mirror_address)
        fprintf(out, ", mirror %s", route_address_format(route->mirror_address).text);
    if (route->expires != ROUTE_NEVER_EXPIRES)
        fprintf(out, ", until %s", timestamp_format(route->expires).text);
    fputc('\n', out);
}

static void print_routes(struct account *account)
{
    FILE *out = account->out;
    for (int verdict = 0; verdict < VERDICT_COUNT; verdict++) {
        size_t count = account->counts[verdict];
        if (count > 0)
            fprintf(out, "  %s:\n", verdict_words[verdict]);
        for (size_t i = 0; i < MIN(count, MAX_LISTED); i++)
            print_route(out, account->router, account->routes[verdict][i]);
        if (count > MAX_LISTED)
            fprintf(out, "    and %zu more\n", count - MAX_LISTED);
        account->counts[verdict] = 0;
    }
}

static void on_matched(void *owner, const struct route_database *table, uint8_t step)
{
    struct account *account = owner;
    FILE *out = account->out;
    print_routes(account);
    if (account->has_begun)
        fputs("That is this instance's own endpoint, so it is routed again, as from outside.\n",
              out);
    account->has_begun = true;
    fprintf(out, "In the table of \"%s\", step %u: %s.\n", text_escape_string(table->name).text,
            step, step_words[step]);
}

/* Keeps the first few in the order of the file. */
static void on_judged(void *owner, const struct route *route, enum route_verdict verdict)
{
    struct account *account = owner;
    const struct route **listed = account->routes[verdict];
    size_t count = account->counts[verdict]++;
    for (size_t i = 0; i < MIN(count, MAX_LISTED); i++) {
        if (route->index < listed[i]->index) {
            const struct route *later = listed[i];
            listed[i] = route;
            route = later;
        }
    }
    if (count < MAX_LISTED)
        listed[count] = route;
}

static void print_message(FILE *out, const struct route_query *query)
{
    fprintf(out, "A %s for \"%s\"", query->from_target ? "reply" : "message",
            text_escape(query->service, query->service_length).text);
    if (!guid_is_none(query->broker_instance))
        fprintf(out, " at broker instance %s", guid_format(query->broker_instance).text);
    if (query->origin)
        fprintf(out, ", from database \"%s\".\n", text_escape_string(query->origin->name).text);
    else
        fputs(", from outside.\n", out);
}

static void print_destination(FILE *out, const struct route_decision *decision)
{
    struct route_transport_address room;
    const struct route_address *address = route_decision_address(decision, &room);
    if (decision->database)
        fprintf(out, "database \"%s\" at ", text_escape_string(decision->database->name).text);
    fprintf(out, "%s",
            address ? route_address_format(address).text : "an address that no route gives");
    if (decision->mirror_address)
        fprintf(out, " or %s, whichever is principal",
                route_address_format(decision->mirror_address).text);
}

static void print_result(FILE *out, const struct route_query *query,
                         const struct route_decision *decision)
{
    fprintf(out, "Result: %s", route_outcome_name(decision->outcome));
    if (decision->reason) {
        fprintf(out, " (%s): %s.\n", route_reason_name(decision->reason),
                reason_words[decision->reason]);
        if (decision->outcome == ROUTE_DELAY)
            fputs("It comes from a database, so it may wait for a route. That is no error.\n", out);
        return;
    }
    fprintf(out, decision->outcome == ROUTE_ASK ? " for a route; the request goes to " : " to ");
    print_destination(out, decision);
    fputs(".\n", out);
    if (decision->broker_instance && guid_is_none(query->broker_instance))
        fprintf(out, "Broker instance %s is written into the message.\n",
                guid_format(decision->broker_instance).text);
}

void explain_routes(FILE *out, const struct explain_scene *scene, const struct route_query *query,
                    struct route_decision *decision)
{
    struct account account = {.out = out, .router = scene->config->router};
    struct route_trace trace = {on_matched, on_judged, &account};
    route_trace(account.router, &scene->context, query, &trace, decision);
    print_routes(&account);
}

void explain_in_words(FILE *out, const struct explain_scene *scene, const struct route_query *query,
                      struct route_decision *decision)
{
    print_message(out, query);
    explain_routes(out, scene, query, decision);
    print_result(out, query, decision);
}

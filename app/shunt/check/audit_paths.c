/* Follows messages from forwarder to forwarder, by the routing decision itself. */
#include "audit.h"
#include "base/text.h"
#include "frame/frame.h"

/* Stands for any service that no route names; none can, since it is not UTF-8. */
#define OTHER_SERVICE "\xff"

struct message {
    struct guid broker_instance;
    char service[3 * ROUTE_MAX_SERVICE_UNITS + 1];
};

struct walk {
    struct audit *audit;
    struct dictionary visits;  /* within a forwarder: a message, to on_path or done */
    struct dictionary checked; /* within a database: those that it was found to reach */
};

static char on_path, done;

static struct message message_for(const char *service, size_t length, const struct guid *instance)
{
    struct message message;
    message.broker_instance = *instance;
    *(char *)mempcpy(message.service, service ?: OTHER_SERVICE, service ? length : 1) = '\0';
    return message;
}

static struct route_decision decide(const struct audit *audit, const struct audit_forwarder *at,
                                    const struct route_database *origin,
                                    const struct message *message, bool is_reply)
{
    struct route_query query = {
        .service = message->service,
        .service_length = (uint16_t)strlen(message->service),
        .broker_instance = &message->broker_instance,
        .conversation = &(struct guid){{0}},
        .origin = origin,
        .time_to_live_ms = UINT32_MAX,
        .hops_left = FRAME_INITIAL_HOPS,
        .from_target = is_reply,
        .already_asked = true,
    };
    struct route_decision decision;
    route_decide(at->config->router, &(struct route_context){.now = audit->now}, &query, &decision,
                 1);
    return decision;
}

static bool can_ask(const struct audit *audit, const struct audit_forwarder *at,
                    const struct route_database *origin)
{
    struct message message = {.service = ROUTE_CONFIGURATION_SERVICE};
    struct route_decision decision = decide(audit, at, origin, &message, false);
    return decision.route && decision.route->service;
}

static void report_loop(struct audit *audit, const struct router *router, const struct route *route,
                        const struct audit_forwarder *to, const char *service)
{
    void **is_reported = audit_enter(&audit->looping_routes, route, "", 0);
    bool is_named = strcmp(service, OTHER_SERVICE) != 0;
    if (!*is_reported)
        audit_report_route(audit, AUDIT_LOOP, router, route,
                           "closes a loop: it sends %s%s%s back to %s",
                           is_named ? "\"" : "any service that no route names",
                           is_named ? text_escape_string(service).text : "", is_named ? "\"" : "",
                           text_escape_string(to->path).text);
    *is_reported = audit;
}

/* Sends the message over `route`, and then over every route that might be picked for it. */
/* NOLINTNEXTLINE(misc-no-recursion): it visits each forwarder once */
static void follow(struct walk *walk, const struct router *from, const struct route *route,
                   const struct audit_forwarder *to, const struct message *message)
{
    struct audit *audit = walk->audit;
    if (!to || route->expires <= audit->now)
        return;
    void **visit =
        audit_enter(&walk->visits, to, message, sizeof(struct guid) + strlen(message->service));
    if (*visit == &on_path)
        report_loop(audit, from, route, to, message->service);
    if (*visit)
        return;
    *visit = &on_path;
    const struct router *router = to->config->router;
    struct route_decision decision = decide(audit, to, NULL, message, false);
    bool goes_on = decision.outcome == ROUTE_FORWARD || decision.reason == ROUTE_LOOP;
    if (!goes_on && decision.outcome == ROUTE_DROP && route->service && !can_ask(audit, to, NULL))
        audit_report_route(
            audit, AUDIT_DEAD_END, from, route, "leads to %s, which drops \"%s\" (%s)",
            text_escape_string(to->path).text, text_escape_string(message->service).text,
            route_reason_name(decision.reason));
    /* Step 3 writes in a broker instance, whose own route is followed in its turn. */
    for (const struct route *next =
             goes_on && decision.step != 3 ? router_first_alike(router, decision.route) : NULL;
         next; next = next->next) {
        if (!next->mirror_address != !decision.route->mirror_address)
            continue;
        follow(walk, router, next, audit_find_forwarder(audit, next->address), message);
        follow(walk, router, next, audit_find_forwarder(audit, next->mirror_address), message);
    }
    *visit = &done;
}

/* The last decision that is known, which is made at `*at`. */
static struct route_decision trace(const struct audit *audit, const struct audit_forwarder **at,
                                   const struct route_database *origin, struct message message,
                                   bool is_reply)
{
    for (size_t hops = 0;; hops++, origin = NULL) {
        struct route_decision decision = decide(audit, *at, origin, &message, is_reply);
        const struct audit_forwarder *next = decision.outcome == ROUTE_FORWARD
                                                 ? audit_find_forwarder(audit, decision.address)
                                                 : NULL;
        if (!decision.route && decision.outcome != ROUTE_DELIVER && can_ask(audit, *at, origin))
            decision.outcome = ROUTE_ASK;
        if (!next || hops > audit->forwarder_count)
            return decision;
        if (decision.broker_instance)
            message.broker_instance = *decision.broker_instance;
        *at = next;
    }
}

/* If `message` gets from `table` to another database, that one must be able to answer. */
static void check_replies(struct walk *walk, const struct audit_forwarder *home,
                          const struct catalog_table *table, const struct message *message)
{
    const struct route_database *source =
        router_find_database(home->config->router, table->name, strlen(table->name));
    const struct audit_forwarder *there = home;
    const struct route_database *target =
        trace(walk->audit, &there, source, *message, false).database;
    void **is_checked =
        target ? audit_enter(&walk->checked, source, &target, sizeof(void *)) : NULL;
    if (!target || target == source || *is_checked)
        return;
    *is_checked = walk;
    for (size_t i = 0; i < table->service_count; i++) {
        const char *service = table->services[i];
        const struct audit_forwarder *at = there;
        struct message reply = message_for(service, strlen(service), &source->broker_instance);
        uint8_t outcome = trace(walk->audit, &at, target, reply, true).outcome;
        if (outcome == ROUTE_DROP || outcome == ROUTE_DELAY)
            audit_report(walk->audit, AUDIT_NO_RETURN_ROUTE, table->file, table->line,
                         "service \"%s\" reaches database \"%s\", but has no return route: replies "
                         "stop at %s",
                         text_escape_string(service).text, text_escape_string(target->name).text,
                         text_escape_string(at->path).text);
    }
}

/* A database's services may begin dialogs with any service that any of the files hosts. */
static void check_initiator(struct walk *walk, const struct audit_forwarder *home,
                            const struct catalog_table *table)
{
    for (size_t i = 0; i < walk->audit->forwarder_count; i++) {
        const struct audit_forwarder *far = &walk->audit->forwarders[i];
        for (const struct catalog_table *host = far->catalog->tables; host; host = host->next) {
            if (far == home || host->service_count == 0)
                continue;
            const struct route_database *database =
                router_find_database(far->config->router, host->name, strlen(host->name));
            for (size_t n = 0; n < host->service_count; n++) {
                const char *service = host->services[n];
                struct message message =
                    message_for(service, strlen(service), &database->broker_instance);
                check_replies(walk, home, table, &message);
            }
        }
    }
}

static void check_responder(struct audit *audit, const struct audit_forwarder *home,
                            const struct catalog_table *table)
{
    for (const struct catalog_route *route = table->routes; route; route = route->next)
        if (strcasecmp(route->row.address, "LOCAL") != 0)
            return;
    struct message message =
        message_for(table->services[0], strlen(table->services[0]), &(struct guid){{0}});
    if (home->config->has_endpoint && decide(audit, home, NULL, &message, false).database)
        audit_report(audit, AUDIT_NO_RETURN_ROUTE, table->file, table->line,
                     "service \"%s\" takes messages from outside, but \"%s\" has no return route "
                     "that leaves this instance",
                     text_escape_string(message.service).text,
                     text_escape_string(table->name).text);
}

static void check_listener(struct audit *audit, const struct audit_forwarder *home,
                           const struct config_listener *start)
{
    const struct config_listener *listener = start;
    const struct audit_forwarder *at = home;
    for (unsigned hops = 0; at && hops < FRAME_INITIAL_HOPS; hops++) {
        const struct router *router = at->config->router;
        struct route_choice choice;
        if (!route_listener_choose(router, &(struct route_context){.now = audit->now},
                                   &listener->key, &(struct ip_address){{0}}, &choice))
            return;
        at = audit_find_listener(audit, choice.decision.address, &listener);
        if (listener == start) {
            report_loop(audit, router, choice.decision.route, home, start->key.service);
            return;
        }
    }
}

void audit_paths(struct audit *audit)
{
    struct walk walk = {.audit = audit};
    for (size_t i = 0; i < audit->forwarder_count; i++) {
        const struct audit_forwarder *at = &audit->forwarders[i];
        const struct router *router = at->config->router;
        for (size_t n = 0; n < router_route_count(router); n++) {
            const struct route *route = router_route(router, n);
            struct message message =
                message_for(route->service, route->service_length, &route->broker_instance);
            follow(&walk, router, route, audit_find_forwarder(audit, route->address), &message);
            follow(&walk, router, route, audit_find_forwarder(audit, route->mirror_address),
                   &message);
        }
        for (const struct catalog_table *table = at->catalog->tables; table; table = table->next) {
            if (table->service_count == 0)
                continue;
            check_initiator(&walk, at, table);
            check_responder(audit, at, table);
        }
        for (size_t n = 0; n < at->config->listener_count; n++)
            check_listener(audit, at, &at->config->listeners[n]);
    }
    dictionary_free(&walk.visits);
    dictionary_free(&walk.checked);
}

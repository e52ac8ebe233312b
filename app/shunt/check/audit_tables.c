/* What can be seen in the rows themselves, without following a message. */
#include "audit.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "command.h"
#include "route/address.h"

struct survey {
    struct audit *audit;
    struct dictionary spellings; /* a service in any case, to its first spelling */
    struct dictionary reported;  /* other spellings */
    struct dictionary hosted;    /* within a router: services */
    struct dictionary homes;     /* within a broker instance's first address: those related to it */
    struct dictionary instances; /* a broker instance, to its first address */
    struct dictionary ways;      /* within a list of alike routes: its addresses, to a route */
};

/* `service` lasts as long as the survey. */
static void check_spelling(struct survey *survey, const char *service, const char *file,
                           uint32_t line)
{
    void **first = audit_enter(&survey->spellings, NULL, service, strlen(service));
    *first = *first ?: (void *)service;
    if (strcmp(*first, service) == 0)
        return;
    void **reported = audit_enter(&survey->reported, NULL, service, strlen(service));
    if (!*reported)
        audit_report(survey->audit, AUDIT_CASE, file, line,
                     "services \"%s\" and \"%s\" differ only in case, and are not the same",
                     text_escape_string(service).text, text_escape_string(*first).text);
    *reported = survey;
}

static void check_table(struct survey *survey, const struct router *router,
                        const struct catalog_table *table)
{
    const struct route_database *database =
        router_find_database(router, table->name, strlen(table->name));
    if (database->id != ROUTE_MSDB_ID && table->routes && database->allow.count == 0)
        audit_report(survey->audit, AUDIT_UNUSED_TABLE, table->file, table->line,
                     "nothing consults the table of \"%s\": nobody may send as that database "
                     "(allow), and messages from outside use msdb",
                     text_escape_string(table->name).text);
    for (size_t i = 0; i < table->service_count; i++) {
        const char *service = table->services[i];
        check_spelling(survey, service, table->file, table->line);
        *audit_enter(&survey->hosted, router, service, strlen(service)) = survey;
    }
    for (const struct catalog_route *route = table->routes; route; route = route->next)
        if (route->row.service)
            check_spelling(survey, route->row.service, route->row.file, route->row.line);
}

/* Of the classes that the decision tries in turn, lowest first. LOCAL may or may not apply. */
static int class_of(const struct route *route)
{
    return route->mirror_address ? 2 : route->kind != ROUTE_TRANSPORT;
}

/* Judges all the routes that match the same messages as `first`. */
static void check_alike(struct survey *survey, const struct router *router,
                        const struct route *first)
{
    const struct route *best = NULL;
    for (const struct route *route = first; route; route = route->next)
        if (route->expires == ROUTE_NEVER_EXPIRES && route->kind != ROUTE_LOCAL &&
            (!best || class_of(route) > class_of(best)))
            best = route;
    for (const struct route *route = first; route && first->next; route = route->next) {
        if (route->expires <= survey->audit->now)
            continue;
        uintptr_t way[] = {route->kind, (uintptr_t)route->address,
                           (uintptr_t)route->mirror_address};
        void **twin = audit_enter(&survey->ways, first, way, sizeof way);
        const struct route *rival = best && class_of(route) < class_of(best) ? best : *twin;
        if (rival)
            audit_report_route(survey->audit, AUDIT_NEVER_MATCHES, router, route, "%s route \"%s\"",
                               rival == *twin ? "is the same as" : "always loses to",
                               text_escape_string(rival->name).text);
        *twin = (void *)route;
    }
}

static const char *why_idle(const struct survey *survey, const struct config *config,
                            const struct route *route)
{
    const struct router *router = config->router;
    if (route->kind == ROUTE_LOCAL && route->service &&
        !dictionary_find(&survey->hosted, router, route->service, route->service_length))
        return "is LOCAL, but no database here has its service";
    if (route->kind == ROUTE_TRANSPORT && !router_permits_transport(router))
        return "is TRANSPORT, but transport_allow permits no address";
    if (route->kind != ROUTE_LOCAL && route->database_id == ROUTE_MSDB_ID &&
        !router_is_forwarding(router) && !config->has_passthrough)
        return "is in msdb, but message_forwarding is disabled";
    if (route->service &&
        (route->service[0] == ' ' || route->service[route->service_length - 1] == ' '))
        return "matches only a service whose name has that space at its edge";
    return NULL;
}

/* Mirror partners are related, as are the <sql_server>s of a replica set. Forwarders are no home.
 */
static void check_home(struct survey *survey, const struct router *router,
                       const struct route *route)
{
    const struct config_listener *listener;
    if (audit_find_forwarder(survey->audit, route->address) ||
        audit_find_listener(survey->audit, route->address, &listener))
        return;
    void **slot =
        audit_enter(&survey->instances, NULL, &route->broker_instance, sizeof(struct guid));
    bool is_first = !*slot;
    const struct route_address *home = *slot = *slot ?: (void *)route->address;
    const struct route_address *pair[] = {route->address, route->mirror_address ?: route->address};
    bool is_related = is_first || (home->is_sql_server && route->address->is_sql_server);
    for (size_t i = 0; i < ARRAY_SIZE(pair); i++)
        is_related |=
            dictionary_find(&survey->homes, slot, &pair[i]->hash, sizeof(uint64_t)) != NULL;
    for (size_t i = 0; i < ARRAY_SIZE(pair); i++)
        *audit_enter(&survey->homes, slot, &pair[i]->hash, sizeof(uint64_t)) = survey;
    if (!is_related)
        audit_report_route(survey->audit, AUDIT_SCATTERED_INSTANCE, router, route,
                           "puts broker instance %s at %s, and another puts it at %s",
                           guid_format(&route->broker_instance).text,
                           route_address_format(route->address).text,
                           route_address_format(home).text);
}

static void check_route(struct survey *survey, const struct config *config,
                        const struct route *route)
{
    struct audit *audit = survey->audit;
    const struct router *router = config->router;
    if (router_first_alike(router, route) == route)
        check_alike(survey, router, route);
    if (route->expires <= audit->now) {
        audit_report_route(audit, AUDIT_EXPIRED, router, route, "expired at %s",
                           timestamp_format(route->expires).text);
        return;
    }
    const char *why = why_idle(survey, config, route);
    if (why)
        audit_report_route(audit, AUDIT_NEVER_MATCHES, router, route, "%s", why);
    const struct route_address *hops[] = {route->address, route->mirror_address};
    for (size_t i = 0; i < ARRAY_SIZE(hops); i++)
        if (hops[i] && route_address_is_loopback(hops[i]))
            audit_report_route(audit, AUDIT_LOOPBACK, router, route,
                               "leads to %s, a loopback address that no port can reach; if it was "
                               "imported, give its origin",
                               route_address_format(hops[i]).text);
}

static void check_homes(struct survey *survey, bool of_mirrored_routes)
{
    for (size_t i = 0; i < survey->audit->forwarder_count; i++) {
        const struct router *router = survey->audit->forwarders[i].config->router;
        for (size_t n = 0; n < router_route_count(router); n++) {
            const struct route *route = router_route(router, n);
            if (route->address && route->expires > survey->audit->now &&
                !guid_is_none(&route->broker_instance) &&
                (route->mirror_address != NULL) == of_mirrored_routes)
                check_home(survey, router, route);
        }
    }
}

void audit_tables(struct audit *audit)
{
    struct survey survey = {.audit = audit, .spellings.ignores_case = true};
    for (size_t i = 0; i < audit->forwarder_count; i++) {
        const struct audit_forwarder *forwarder = &audit->forwarders[i];
        const struct router *router = forwarder->config->router;
        for (struct catalog_table *table = forwarder->catalog->tables; table; table = table->next)
            check_table(&survey, router, table);
        for (size_t n = 0; n < router_route_count(router); n++)
            check_route(&survey, forwarder->config, router_route(router, n));
    }
    /* Mirrored routes go first, since they say which addresses belong together. */
    check_homes(&survey, true);
    check_homes(&survey, false);

    struct dictionary *all[] = {&survey.spellings, &survey.reported,  &survey.hosted,
                                &survey.homes,     &survey.instances, &survey.ways};
    for (size_t i = 0; i < ARRAY_SIZE(all); i++)
        dictionary_free(all[i]);
}

/*
 * The messages of the Broker Configuration contract (docs/dynamic-routing.md), written and read by
 * libxml2, so that any service name stays text. No DPDK. Any thread.
 */
#pragma once

#include "base/error.h"
#include "route/builder.h"

#define NOTICE_CONTRACT "http://schemas.microsoft.com/SQL/ServiceBroker/BrokerConfigurationNotice"
#define NOTICE_MISSING_ROUTE NOTICE_CONTRACT "/MissingRoute"
#define NOTICE_ROUTES "urn:shunt:routes"
#define NOTICE_SENDER "urn:shunt:forwarder" /* the service that requests come from */

/* A terminated string for free(). NULL if XML cannot hold the name, or memory runs out. */
char *notice_write_missing_route(const char *service, size_t length);

/*
 * Calls `take` for each <route> of an answer: a run of them, or one element around them. The
 * definition lasts until `take` returns.
 */
bool notice_read_routes(const char *xml, size_t length,
                        void (*take)(const struct route_definition *route, void *owner),
                        void *owner, struct error *error);

/* Whether a message type is MissingRoute, whose URI may begin with http or https. */
bool notice_is_missing_route(const char *uri);

/* The service that a request asks about, for free(). */
char *notice_read_missing_route(const char *xml, size_t length, struct error *error);

/* One <route> of an answer, for free(). NULL if XML cannot hold a value, or memory runs out. */
char *notice_write_route(const struct route_definition *route);

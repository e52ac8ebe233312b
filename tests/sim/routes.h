/*
 * The configuration, and where it should send each service. The second is written out by hand, so
 * that the router is not its own judge.
 */
#pragma once

#include <stdio.h>

#include "frame/frame.h"
#include "wire.h"

#define ROUTES_DATABASE "App"
#define ROUTES_HOST_NAME "hop-b.test"

enum service_id {
    SERVICE_FIXED,
    SERVICE_NAMED,  /* by a host name */
    SERVICE_BESIDE, /* at a partner, but not mirrored */
    SERVICE_LOCAL,
    SERVICE_BALANCED, /* two broker instances */
    SERVICE_SPARE,    /* two addresses of one broker instance */
    SERVICE_MOVING,   /* by reloads */
    SERVICE_EXPIRING,
    SERVICE_MIRRORED,
    SERVICE_LEARNED,
    SERVICE_TRANSPORT,
    SERVICE_UNKNOWN,
    SERVICE_COUNT,
};

struct service {
    const char *name;
    bool is_settled;     /* its messages are never held for a route, nor moved to another */
    bool may_lack_route; /* at times */
    bool names_instance;
};

/* The last bytes of the daemon's addresses. */
enum {
    ROUTES_ENDPOINT = 10,
    ROUTES_FIRST_LISTENER = 11,
};

enum listener_id {
    LISTENER_FIXED,
    LISTENER_MOVING,
    LISTENER_MIRRORED,
    LISTENER_COUNT,
};

extern const struct service services[SERVICE_COUNT];
/* Of the database that the SQL Servers mirror. */
extern const struct guid routes_sql_instance;

void routes_begin(void);
/* Chooses the next configuration. The last one lets everything through. */
void routes_change(bool is_last);
/* The same, with SERVICE_MOVING at that hop. */
void routes_move(enum host_id hop);
void routes_print(FILE *file);
/* Counts the changes. */
uint32_t routes_version(void);

/* The broker instance of a service at a host, or none. */
struct guid routes_instance(enum service_id service, enum host_id host);
struct frame_role *routes_role_query(union frame_role_room *room, enum service_id service);

/* Whether some route led there between the sending, under `version`, and now. */
bool routes_lead(enum service_id service, enum host_id host, uint32_t version, uint64_t sent_at);
bool routes_join(enum listener_id listener, enum host_id host, uint32_t version);

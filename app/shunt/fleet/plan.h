/* A fleet's move to passthrough listeners (docs/fleet.md). Main thread. */
#pragma once

#include "import/catalog.h"

/* A broker endpoint: a server whose routes were given, a destination, or both. */
struct plan_server {
    struct route_address_text address;
    struct ip_address ip;        /* none if it goes by name */
    struct catalog *catalog;     /* NULL if its routes were not given */
    struct ip_endpoint listener; /* none unless some route is moved to it */
    struct plan_server **callers;
    size_t caller_count;
    size_t moved_routes;
    struct plan_server *next;
};

struct plan {
    struct plan_server *servers, *last_server;
    struct dictionary index; /* addresses to servers; within a server, the servers that it calls */
    struct dictionary moves; /* within a route's address text: its server */
    const char *folder, *device, *address, *gateway, *allow;
    struct region region;
};

/* Makes the folder and fills it. No file is overwritten, since it may be a rollback in use. */
bool plan_write(const struct plan *plan, struct error *error);

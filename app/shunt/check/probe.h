/* shunt check --probe: asks each <sql_server> once, all at the same time. Main thread. */
#pragma once

#include <jansson.h>

#include "config/config.h"

/* An array as docs/sql-server.md describes it, or NULL when out of memory. */
json_t *probe_servers(const struct config *config);

void probe_print(const json_t *servers);

/* The exit status. It says on standard error if a server failed. */
int probe_status(const json_t *servers);

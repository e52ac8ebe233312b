/* What a SQL Server is to each of its databases (docs/sql-server.md). Any thread. */
#pragma once

#include <stddef.h>

#include "base/guid.h"
#include "tds/connection.h"

struct tds_role {
    struct guid broker_instance;
    bool is_principal;
    uint64_t epoch;    /* the mirroring role sequence, or 0 */
    const char *state; /* a fixed word, such as "mirror" */
    char *database;    /* as the server spells it; escape it to print it */
};

/* One row for each broker instance, sorted by it. */
struct tds_roles {
    struct tds_role *rows;
    size_t count;
};

/* Fills an empty `roles`, and leaves it empty on failure. */
bool tds_roles_ask(struct tds_connection *connection, struct tds_roles *roles, struct error *error);

const struct tds_role *tds_roles_find(const struct tds_roles *roles,
                                      const struct guid *broker_instance);

void tds_roles_clear(struct tds_roles *roles);

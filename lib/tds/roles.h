/* What a SQL Server is to each of its databases (docs/sql-server.md). Any thread. */
#pragma once

#include <stddef.h>

#include "base/guid.h"

struct tds_role {
    struct guid broker_instance;
    bool is_principal;
    uint64_t epoch; /* the mirroring role sequence, or 0 */
};

/* One row for each broker instance, sorted by it. */
struct tds_roles {
    struct tds_role *rows;
    size_t count;
};

const struct tds_role *tds_roles_find(const struct tds_roles *roles,
                                      const struct guid *broker_instance);

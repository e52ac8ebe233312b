/*
 * Asks each <sql_server> that has `tds` which databases it is the principal of. Every server has
 * one thread and one kept connection, so a slow one delays no other. Control thread, which also
 * gets the reports.
 */
#pragma once

#include <event2/event.h>

#include "config/config.h"
#include "tds/roles.h"

enum sql_outcome {
    SQL_ANSWERED,
    SQL_OVERDUE, /* once, when a query or dial has been out for 60 ms plus twice the usual time */
    SQL_FAILED,
};

/* Valid during the callback only. */
struct sql_report {
    uint64_t address_hash; /* route_address.hash of the <sql_server> */
    enum sql_outcome outcome;
    const char *failure;    /* printable; NULL unless SQL_FAILED */
    struct tds_roles roles; /* empty unless SQL_ANSWERED */
};

struct sql_probes;

/* Called from the event loop only. It must not configure or destroy the probes. */
typedef void sql_probes_report(const struct sql_report *report, void *owner);

/* NULL when out of memory. */
struct sql_probes *sql_probes_create(struct event_base *loop, sql_probes_report *report,
                                     void *owner);

/*
 * Copies what it needs. Unchanged servers keep their connections, and no report of a removed server
 * follows. Every dial reads the password file afresh; a bad one shows as SQL_FAILED.
 */
void sql_probes_configure(struct sql_probes *probes, const struct config *config,
                          uint32_t interval_ms);

/* Does not wait for a server. */
void sql_probes_destroy(struct sql_probes *probes);

/*
 * An encrypted connection to a SQL Server's `master`, through FreeTDS. Calls block. A connection
 * belongs to one thread at a time, and connections do not wait for each other.
 */
#pragma once

#include <stddef.h>

#include "base/error.h"
#include "tds/password.h"

enum {
    TDS_PORT = 1433,
    TDS_TIMEOUT_SECONDS = 5, /* of silence, in a dial or a query */
};

struct tds_target {
    const char *address; /* host[:port] */
    const char *user;
    const char *password_file;
    const char *ca_file; /* NULL accepts any certificate */
};

struct tds_connection;

/* `values` are UTF-8, or NULL for SQL's NULL, and last for the call. It must not use lib/tds. */
typedef bool tds_row_handler(const char *const *values, size_t count, void *context,
                             struct error *error);

/* `is_refused` tells whether the server turned the login down, which may count toward a lockout. */
struct tds_connection *tds_connect(const struct tds_target *target,
                                   const struct tds_password *password, bool *is_refused,
                                   struct error *error);

/* Runs one batch. Fails if the server reports any error, even after rows. */
bool tds_query(struct tds_connection *connection, const char *batch, tds_row_handler *handler,
               void *context, struct error *error);

/* After a query failed: whether the connection can take another. */
bool tds_is_usable(const struct tds_connection *connection);

void tds_close(struct tds_connection *connection);

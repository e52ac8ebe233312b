/*
 * Asks one server for its roles again and again: keeps the connection, dials when there is none,
 * and spaces out refused logins. Calls block. One thread at a time.
 */
#pragma once

#include "tds/roles.h"

/* Ready once `target` is set and the rest is zero. */
struct tds_session {
    struct tds_target target;
    struct tds_connection *connection;
    unsigned refusal_count; /* in a row, of one password */
    struct tds_password refused;
    struct error refusal;
    uint64_t retry_at; /* by clock_now_ms() */
};

/* Each dial reads the password file afresh. */
bool tds_session_ask(struct tds_session *session, struct tds_roles *roles, struct error *error);

void tds_session_end(struct tds_session *session);

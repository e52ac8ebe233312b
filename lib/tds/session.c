#include "tds/session.h"

#include "base/clock.h"
#include "base/compiler.h"

/*
 * Windows forgets failed logins only after a quiet spell, commonly 10 to 30 minutes. Doubling the
 * wait would reach a lockout first, so there are three tries and then one an hour.
 */
static uint64_t seconds_to_wait(unsigned refusal_count)
{
    static const uint64_t first[] = {10, 60};
    return refusal_count <= ARRAY_SIZE(first) ? first[refusal_count - 1] : 3600;
}

static bool dial(struct tds_session *session, const struct tds_password *password,
                 struct error *error)
{
    if (strcmp(password->text, session->refused.text) != 0)
        session->refusal_count = 0;
    bool is_touched = password->modified.tv_sec != session->refused.modified.tv_sec ||
                      password->modified.tv_nsec != session->refused.modified.tv_nsec;
    if (session->refusal_count > 0 && !is_touched && clock_now_ms() < session->retry_at) {
        *error = session->refusal;
        return false;
    }

    bool is_refused;
    session->connection = tds_connect(&session->target, password, &is_refused, error);
    if (session->connection) {
        session->refusal_count = 0;
    } else if (is_refused) {
        session->refused = *password;
        session->refusal = *error;
        session->retry_at = clock_now_ms() + 1000 * seconds_to_wait(++session->refusal_count);
    }
    return session->connection != NULL;
}

static bool ask_connected(struct tds_session *session, struct tds_roles *roles, struct error *error)
{
    bool ok = tds_roles_ask(session->connection, roles, error);
    if (!tds_is_usable(session->connection))
        tds_session_end(session);
    return ok;
}

bool tds_session_ask(struct tds_session *session, struct tds_roles *roles, struct error *error)
{
    if (session->connection)
        return ask_connected(session, roles, error);
    struct tds_password password;
    bool ok = tds_password_read(session->target.password_file, &password, error) &&
              dial(session, &password, error);
    explicit_bzero(&password, sizeof password);
    return ok && ask_connected(session, roles, error);
}

void tds_session_end(struct tds_session *session)
{
    tds_close(session->connection);
    session->connection = NULL;
    explicit_bzero(&session->refused, sizeof session->refused);
}

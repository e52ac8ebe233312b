#include "tds/connection.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "tds/library.h"

enum {
    MAX_COLUMNS = 64,
    BATCH_HEADERS = 8 + 22, /* the packet's header, and ALL_HEADERS */
};

struct tds_connection {
    DBPROCESS *process;
    bool is_usable;
};

static bool is_refusal(int server_number)
{
    switch (server_number) {
    case 18452: /* a domain login that cannot be verified */
    case 18456: /* wrong name or password */
    case 18470: /* disabled */
    case 18486: /* locked out */
    case 18487: /* password expired */
    case 18488: /* password must be changed */
        return true;
    default:
        return false;
    }
}

static uint64_t bytes_written(DBPROCESS *process)
{
    struct tcp_info info = {0};
    socklen_t size = sizeof info;
    (void)getsockopt(freetds.dbiordesc(process), IPPROTO_TCP, TCP_INFO, &info, &size);
    return info.tcpi_bytes_sent - info.tcpi_bytes_retrans + info.tcpi_notsent_bytes;
}

/*
 * Though told to require encryption, FreeTDS drops TLS after the login if the unprotected PRELOGIN
 * reply says ENCRYPT_OFF, and has no call that tells. What arrives can be forged, so this measures
 * what leaves: only under TLS does a batch take more bytes than its plain form.
 */
static bool check_encrypted(DBPROCESS *process, struct error *error)
{
    static const char batch[] = "SET NOCOUNT ON";
    uint64_t plain_end = bytes_written(process) + BATCH_HEADERS + 2 * strlen(batch);
    if (freetds.dbcmd(process, batch) != SUCCEED || freetds.dbsqlsend(process) != SUCCEED)
        return false;
    if (bytes_written(process) <= plain_end)
        return error_set(error, "the server encrypts only the login");
    RETCODE status = freetds.dbsqlok(process);
    while (status == SUCCEED)
        status = freetds.dbresults(process);
    return status == NO_MORE_RESULTS;
}

static DBPROCESS *log_in(const struct tds_target *target, const struct tds_password *password,
                         struct error *error)
{
    LOGINREC *login = freetds.dblogin();
    DBPROCESS *process = NULL;
    if (login && freetds.dbsetlname(login, target->user, DBSETUSER) &&
        freetds.dbsetlname(login, password->text, DBSETPWD) &&
        freetds.dbsetlname(login, "shunt", DBSETAPP) &&
        freetds.dbsetlname(login, "master", DBSETDBNAME) &&
        freetds.dbsetlname(login, "us_english", DBSETNATLANG) &&
        freetds.dbsetlname(login, "UTF-8", DBSETCHARSET))
        process = tds_library_open(login, target, error);
    freetds.dbloginfree(login);
    if (process && !check_encrypted(process, error)) {
        freetds.dbclose(process);
        return NULL;
    }
    return process;
}

struct tds_connection *tds_connect(const struct tds_target *target,
                                   const struct tds_password *password, bool *is_refused,
                                   struct error *error)
{
    *is_refused = false;
    error_set(error, "cannot log in"); /* for a failure that FreeTDS does not explain */
    struct tds_fault fault = {.error = error};
    struct tds_connection *connection = calloc(1, sizeof *connection);
    if (connection && tds_library_enter(&fault)) {
        connection->process = log_in(target, password, error);
        connection->is_usable = true;
        tds_library_leave();
    }
    if (connection && connection->process)
        return connection;

    free(connection);
    *is_refused = is_refusal(fault.server_number);
    if (fault.client_number == SYBEFCON)
        error_set(error, "no encrypted session: the server offers no TLS%s",
                  target->ca_file ? ", or its certificate is not from `ca` (a PEM file), has "
                                    "expired or does not name the host in `tds`"
                                  : " that FreeTDS accepts");
    return NULL;
}

static bool read_value(DBPROCESS *process, int column, char **value)
{
    const BYTE *data = freetds.dbdata(process, column);
    if (!data)
        return true;
    DBINT length = freetds.dbdatlen(process, column);
    /* Binary doubles as text, and no number or date takes 64 characters. */
    *value = calloc(2 * (size_t)length + 64, 1);
    if (!*value)
        return false;
    int type = freetds.dbcoltype(process, column);
    if (type != SYBCHAR && type != SYBTEXT)
        return freetds.dbconvert(process, type, data, length, SYBCHAR, (BYTE *)*value, -1) >= 0;
    memcpy(*value, data, (size_t)length); /* dbconvert() would trim trailing spaces */
    return true;
}

static bool read_row(DBPROCESS *process, tds_row_handler *handler, void *context,
                     struct error *error)
{
    char *values[MAX_COLUMNS] = {NULL};
    int count = freetds.dbnumcols(process);
    if (count > MAX_COLUMNS)
        return error_set(error, "the answer has over %d columns", MAX_COLUMNS);
    bool ok = true;
    for (int i = 0; ok && i < count; i++)
        ok = read_value(process, i + 1, &values[i]);
    ok = ok && handler((const char *const *)values, (size_t)count, context, error);
    for (int i = 0; i < count; i++)
        free(values[i]);
    return ok;
}

/* Returns whether the answer was read to its end. Errors in it show in the fault. */
static bool read_answer(DBPROCESS *process, tds_row_handler *handler, void *context,
                        struct error *error)
{
    RETCODE status;
    while ((status = freetds.dbresults(process)) == SUCCEED) {
        while ((status = freetds.dbnextrow(process)) == REG_ROW)
            if (!read_row(process, handler, context, error))
                return false;
        if (status != NO_MORE_ROWS)
            return false;
    }
    return status == NO_MORE_RESULTS;
}

bool tds_query(struct tds_connection *connection, const char *batch, tds_row_handler *handler,
               void *context, struct error *error)
{
    struct tds_fault fault = {.error = error};
    if (!tds_library_enter(&fault))
        return false;
    error_set(error, "cannot read the answer");
    DBPROCESS *process = connection->process;
    bool is_sent = freetds.dbcmd(process, batch) && freetds.dbsqlsend(process);
    /* A batch that failed still has an answer to read. */
    bool has_run = is_sent && freetds.dbsqlok(process);
    connection->is_usable =
        is_sent && !freetds.dbdead(process) && read_answer(process, handler, context, error);
    tds_library_leave();
    return has_run && connection->is_usable && !fault.is_set;
}

bool tds_is_usable(const struct tds_connection *connection)
{
    return connection->is_usable;
}

void tds_close(struct tds_connection *connection)
{
    struct error ignored;
    struct tds_fault fault = {.error = &ignored};
    if (connection && tds_library_enter(&fault)) {
        freetds.dbclose(connection->process);
        tds_library_leave();
    }
    free(connection);
}

/*
 * FreeTDS's DB-Library and all of its process-wide state. It is loaded at first use, because it
 * and its TLS and Kerberos libraries would slow every start of `shunt`. Private to lib/tds. Any
 * thread.
 */
#pragma once

#include <sybfront.h>

#include <sybdb.h>

#include "tds/connection.h"

/* clang-format off */
#define TDS_FUNCTIONS(X)                                                                           \
    X(dbclose) X(dbcmd) X(dbcoltype) X(dbconvert) X(dbdata) X(dbdatlen) X(dbdead) X(dberrhandle)   \
    X(dbinit) X(dbiordesc) X(dblogin) X(dbloginfree) X(dbmsghandle) X(dbnextrow) X(dbnumcols)      \
    X(dbresults) X(dbsetifile) X(dbsetlname) X(dbsetlogintime) X(dbsettime) X(dbsqlok)             \
    X(dbsqlsend) X(tdsdbopen)
/* clang-format on */

#define TDS_DECLARE(name) typeof(name) *(name);
extern struct tds_functions {
    TDS_FUNCTIONS(TDS_DECLARE)
} freetds;

/* The first thing that went wrong between tds_library_enter() and tds_library_leave(). */
struct tds_fault {
    struct error *error;
    bool is_set;
    int server_number; /* of the server's message, or 0 */
    int client_number; /* DB-Library's SYBE..., or 0 */
};

/* Every use of `freetds` stands between these two. After false, do not leave. */
bool tds_library_enter(struct tds_fault *fault);
void tds_library_leave(void);

/* Connects to `target` and no other, asking for encryption. */
DBPROCESS *tds_library_open(LOGINREC *login, const struct tds_target *target, struct error *error);

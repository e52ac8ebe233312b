/*
 * Follows a T-SQL script as far as it bears on routes, taking it that no statement fails. Private
 * to lib/import. One thread at a time.
 */
#pragma once

#include "import/lexer.h"

/* Comments by which a script that Shunt wrote reads back exactly. */
#define SCRIPT_LITERAL_NOTE "as written"
#define SCRIPT_EXPIRY_NOTE " seconds end at "

enum {
    SCRIPT_QUERY_COLUMNS = 5, /* of sys.routes, which conditions may test */
};

/* In this order, AND is the lesser of two and OR the greater. */
enum truth {
    TRUTH_NO,
    TRUTH_UNKNOWN,
    TRUTH_YES,
};

/* Whether statements run, and if that is unknown, the line that makes it so. */
struct reach {
    enum truth truth;
    uint32_t line;
};

enum frame_kind {
    FRAME_BATCH,
    FRAME_BLOCK,
    FRAME_TRY,
    FRAME_CATCH,
    /* The rest hold one statement. */
    FRAME_THEN,
    FRAME_BRANCH,
};

struct frame {
    enum frame_kind kind;
    enum truth condition;
    struct reach reach;
    struct place place;
    bool is_in_catch;
};

struct batch {
    struct frame frames[IMPORT_MAX_NESTING];
    unsigned depth;
    struct reach flow; /* RETURN and GOTO lower it */
    bool has_jumped;
    bool has_route_statement;
};

/* The lines of strings that may be dynamic SQL, or 0. */
struct route_strings {
    uint32_t mention;   /* has a route statement's first words, as prose might */
    uint32_t statement; /* can be nothing else */
};

struct script_literals {
    char text[4096];
    size_t length;
};

struct script {
    struct lexer lexer;
    struct import *import;
    struct batch batch;
    struct reach execution;   /* SET NOEXEC lowers it */
    const char *database;     /* NULL if it cannot be known... */
    struct error why_unknown; /* ...for this cause */
    const char *first_server;
    bool is_other_server;
    bool has_route_statement;
    uint32_t open_transactions;
    uint32_t uncommitted_line; /* of a route statement within a transaction, or 0 */
    size_t rows_scanned;
    struct dictionary indexes[SCRIPT_QUERY_COLUMNS];
    bool is_indexed[SCRIPT_QUERY_COLUMNS];
    struct route_strings stored; /* in variables or tables, for all that is known */
    struct buffer values;
};

static inline enum truth truth_not(enum truth truth)
{
    return (enum truth)(TRUTH_YES - truth);
}

/* script.c */
bool script_read(struct import *import, struct source *source, struct error *error);
struct reach script_reach(const struct script *script);
/* These two are always false. The second says that routes cannot be known, and what to do. */
bool script_fail(struct script *script, struct place place, const char *cause);
bool script_give_up(struct script *script, struct place place, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* The rest start at a statement's first token and stop after its last. */

/* script_route.c */
bool script_read_route_statement(struct script *script);
bool script_read_use(struct script *script);
bool script_read_drop_database(struct script *script);
/* With the default route, if the import implies one. NULL after a failure. */
struct catalog_table *script_enter_table(struct script *script, const char *name,
                                         struct place place);

/* script_condition.c */
enum truth script_read_condition(struct script *script);
/* Passes the token and returns a copy of its text, or NULL if it stands for something unknown. */
const char *script_take_literal(struct lexer *lexer, struct script_literals *room);

/* script_query.c. The first starts after the word EXISTS. */
enum truth script_read_exists(struct script *script);
/* Call it for each route that is created or altered. */
void script_index_route(struct script *script, const struct catalog_table *table,
                        const struct catalog_route *route);

/* script_other.c */
bool script_at_route_statement(const struct lexer *lexer);
bool script_at_module(const struct lexer *lexer);
bool script_at_block(const struct lexer *lexer);
/* It may pass over several statements, if none of them matters. */
void script_skip_statement(struct script *script);
void script_skip_module(struct script *script);
/* Stops at the last part of a name such as db.dbo.name. */
void script_skip_qualifiers(struct lexer *lexer);
/* A batch's first statement may call a procedure without the word EXEC. */
bool script_read_exec(struct script *script);
/* Whether the text has CREATE, ALTER or DROP ROUTE, before any procedure's definition. */
bool script_mentions_route(const char *text);

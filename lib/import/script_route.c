/* CREATE, ALTER and DROP ROUTE, and the statements that choose or remove their table. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/timestamp.h"
#include "import/script.h"
#include "import/tsql.h"

enum field {
    FIELD_DATABASE,
    FIELD_NAME,
    FIELD_SERVICE,
    FIELD_BROKER_INSTANCE,
    FIELD_LIFETIME,
    FIELD_ADDRESS,
    FIELD_MIRROR_ADDRESS,
    FIELD_COUNT,
};

static const char *const clauses[FIELD_COUNT] = {
    [FIELD_SERVICE] = "SERVICE_NAME",
    [FIELD_BROKER_INSTANCE] = "BROKER_INSTANCE",
    [FIELD_LIFETIME] = "LIFETIME",
    [FIELD_ADDRESS] = "ADDRESS",
    [FIELD_MIRROR_ADDRESS] = "MIRROR_ADDRESS",
};

struct statement {
    struct place place;
    char verb;                   /* its first letter */
    size_t offsets[FIELD_COUNT]; /* into script->values; 0 if absent */
    int64_t seconds;
    struct timestamp_text expiry; /* may be empty while there is a LIFETIME */
};

/* Whether the token stands for something that the script does not say. */
static bool is_unknown(const struct token *token, struct error *cause)
{
    if (sqlcmd_has_unset_variable(token->text, cause))
        return true;
    if (token->kind == TOKEN_WORD && *token->text == '@')
        return !error_set(cause, "a T-SQL variable stands for a value");
    bool is_literal = strcmp(token->note, SCRIPT_LITERAL_NOTE) == 0;
    if (token_is_any(token, "< { % $ #") || (!is_literal && tsql_is_template(token->text)))
        return !error_set(cause, "a template's parameter is not filled in");
    return false;
}

static bool keep(struct script *script, struct statement *statement, enum field field,
                 const char *text)
{
    struct buffer *values = &script->values;
    if (!buffer_append(values, &(char){(char)field}, 1))
        return script_fail(script, statement->place, "out of memory");
    statement->offsets[field] = values->length;
    return buffer_append(values, text, strlen(text) + 1) ||
           script_fail(script, statement->place, "out of memory");
}

static bool take_value(struct script *script, struct statement *statement, enum field field)
{
    const struct token *token = &script->lexer.token;
    struct error cause;
    if (is_unknown(token, &cause))
        return script_give_up(script, token->place, "%s", cause.text);
    if (field == FIELD_NAME ? !token_is_name(token) || token_is(token, "WITH")
                            : token->kind != TOKEN_STRING && token->kind != TOKEN_QUOTED)
        return field == FIELD_NAME
                   ? script_fail(script, statement->place, "the route's name is missing")
                   : sqlcmd_fail(&script->lexer.sqlcmd, token->place,
                                 "%s needs a string in straight single quotes", clauses[field]);
    /* It would go on to be quoted in an error, with whatever lines it has swallowed. */
    if (strchr(token->text, '\n') && strcmp(token->note, SCRIPT_LITERAL_NOTE) != 0)
        return script_fail(script, token->place, "a quote is not closed on this line");
    if (field == FIELD_SERVICE && !*token->text)
        return script_fail(script, token->place,
                           "SERVICE_NAME is empty; leave it out to match any service");
    if (!keep(script, statement, field, token->text))
        return false;
    lexer_advance(&script->lexer);
    return true;
}

static bool take_lifetime(struct script *script, struct statement *statement)
{
    struct lexer *lexer = &script->lexer;
    const struct token *token = &lexer->token;
    struct error cause;
    uint32_t seconds;
    bool is_negative = lexer_take(lexer, "-");
    if (is_unknown(token, &cause))
        return script_give_up(script, token->place, "%s", cause.text);
    if (token->kind != TOKEN_WORD ||
        !text_parse_number(token->text, strlen(token->text), UINT32_MAX, &seconds))
        return script_fail(script, token->place, "LIFETIME needs a whole number of seconds");
    statement->seconds = is_negative ? -(int64_t)seconds : seconds;

    /* The note holds only while the number is the one that it was written for. */
    char start[sizeof token->note];
    int length = snprintf(start, sizeof start, "%" PRId64 SCRIPT_EXPIRY_NOTE, statement->seconds);
    int64_t expires;
    if (strncmp(token->note, start, (size_t)length) == 0 &&
        timestamp_parse(token->note + length, &expires))
        statement->expiry = timestamp_format(expires);
    lexer_advance(lexer);
    return keep(script, statement, FIELD_LIFETIME, start);
}

static bool read_clauses(struct script *script, struct statement *statement)
{
    struct lexer *lexer = &script->lexer;
    const struct token *token = &lexer->token;
    if (lexer_take(lexer, "AUTHORIZATION"))
        lexer_advance(lexer);
    if (!lexer_take(lexer, "WITH"))
        return script_fail(script, statement->place, "WITH must follow the route's name");
    do {
        enum field field = FIELD_SERVICE;
        while (field < FIELD_COUNT && !token_is(token, clauses[field]))
            field++;
        if (field == FIELD_COUNT || !token_is(&lexer->next, "="))
            return script_fail(script, token_ends_batch(token) ? statement->place : token->place,
                               "expected SERVICE_NAME, BROKER_INSTANCE, LIFETIME, ADDRESS or "
                               "MIRROR_ADDRESS, and then \"=\"");
        if (statement->offsets[field])
            return sqlcmd_fail(&lexer->sqlcmd, token->place, "%s is given twice", clauses[field]);
        lexer_advance(lexer);
        lexer_advance(lexer);
        if (field == FIELD_LIFETIME ? !take_lifetime(script, statement)
                                    : !take_value(script, statement, field))
            return false;
        lexer_take(lexer, ",");
    } while (token_is(&lexer->next, "=") && !token_ends_batch(token));
    return true;
}

/* Anything but another statement here would be a part of this one that was not understood. */
static bool check_end(struct script *script)
{
    const struct token *token = &script->lexer.token;
    struct error cause;
    if (token_ends_batch(token) || token_is_verb(token) || token_is_any(token, "; ELSE GO") ||
        token_is(&script->lexer.next, ":"))
        return true;
    if (is_unknown(token, &cause))
        return script_give_up(script, token->place, "%s", cause.text);
    if (token_is(token, "+"))
        return script_give_up(script, token->place, "an expression stands for a value");
    return script_fail(script, token->place, "the route statement should have ended before this");
}

static bool parse(struct script *script, struct statement *statement)
{
    struct lexer *lexer = &script->lexer;
    script->values.length = 0;
    if (statement->verb == 'D' && lexer_take(lexer, "IF"))
        lexer_take(lexer, "EXISTS");
    return keep(script, statement, FIELD_DATABASE, script->database) &&
           take_value(script, statement, FIELD_NAME) &&
           (statement->verb == 'D' || read_clauses(script, statement)) && check_end(script);
}

/* A statement is known by its table, name and clauses, so moving it in a file changes nothing. */
static bool work_out_expiry(struct script *script, struct statement *statement)
{
    const struct import *import = script->import;
    const struct buffer *key = &script->values;
    const int64_t *earlier =
        import->earlier_lifetimes
            ? dictionary_find(&import->earlier_lifetimes->starts, NULL, key->bytes, key->length)
            : NULL;
    int64_t start = earlier ? *earlier : import->now;
    statement->expiry = timestamp_format(start + statement->seconds);
    if (!import->lifetimes)
        return true;
    struct dictionary *starts = &import->lifetimes->starts;
    void **slot = dictionary_enter(starts, NULL, key->bytes, key->length);
    if (!slot || !(*slot = region_alloc(&starts->region, sizeof start, alignof(int64_t))))
        return script_fail(script, statement->place, "out of memory");
    memcpy(*slot, &start, sizeof start);
    return true;
}

static bool imply_default_route(struct script *script, struct catalog_table *table,
                                struct place place, struct error *error)
{
    if (!script->import->implies_default_route)
        return true;
    struct route_definition row = {
        .name = CATALOG_DEFAULT_ROUTE, .address = "LOCAL", .file = place.file, .line = place.line};
    struct catalog_route *route = catalog_add_route(script->import->catalog, table, &row, error);
    if (route) {
        route->is_implied = true;
        route->origin = script->import->origin;
        script_index_route(script, table, route);
    }
    return route;
}

struct catalog_table *script_enter_table(struct script *script, const char *name,
                                         struct place place)
{
    struct catalog *catalog = script->import->catalog;
    struct catalog_table *table = catalog_find_table(catalog, name);
    struct error cause;
    if (table || ((table = catalog_enter_table(catalog, name, place.file, place.line, &cause)) &&
                  imply_default_route(script, table, place, &cause)))
        return table;
    script_fail(script, place, cause.text);
    return NULL;
}

static const char *value(const struct script *script, const struct statement *statement,
                         enum field field)
{
    return statement->offsets[field] ? script->values.bytes + statement->offsets[field] : NULL;
}

static bool apply(struct script *script, struct catalog_table *table,
                  const struct statement *statement, struct error *error)
{
    struct catalog *catalog = script->import->catalog;
    struct route_definition row = {
        .name = value(script, statement, FIELD_NAME),
        .service = value(script, statement, FIELD_SERVICE),
        .broker_instance = value(script, statement, FIELD_BROKER_INSTANCE),
        .lifetime = statement->offsets[FIELD_LIFETIME] ? statement->expiry.text : NULL,
        .address = value(script, statement, FIELD_ADDRESS),
        .mirror_address = value(script, statement, FIELD_MIRROR_ADDRESS),
        .file = statement->place.file,
        .line = statement->place.line,
    };
    struct catalog_route *route = statement->verb == 'C'
                                      ? catalog_add_route(catalog, table, &row, error)
                                      : catalog_find_route(catalog, table, row.name);
    if (statement->verb == 'D') {
        if (route)
            route->is_dropped = true;
        return true;
    }
    if (!route && statement->verb == 'A')
        return error_set(error,
                         "there is no route \"%s\" in %s to alter; name the base script that "
                         "creates it before this one",
                         text_escape_string(row.name).text, text_escape_string(table->name).text);
    if (route && (row.address || row.mirror_address))
        route->origin = script->import->origin;
    if (!route || (statement->verb == 'A' && !catalog_alter_route(catalog, route, &row, error)))
        return false;
    script_index_route(script, table, route);
    return true;
}

static struct catalog_table *touch_table(struct script *script, struct place place)
{
    struct catalog_table *table = script_enter_table(script, script->database, place);
    if (table)
        table->is_listed = table->is_scripted = true;
    script->has_route_statement = script->batch.has_route_statement = true;
    return table;
}

bool script_read_route_statement(struct script *script)
{
    struct lexer *lexer = &script->lexer;
    struct statement statement = {.place = lexer->token.place, .verb = lexer->token.keyword[0]};
    struct reach reach = script_reach(script);
    lexer_advance(lexer);
    if (reach.truth == TRUTH_NO) {
        if (!script->is_other_server && script->database)
            touch_table(script, statement.place);
        if (token_is(&lexer->next, "IF"))
            lexer_advance(lexer);
        script_skip_statement(script);
        return true;
    }
    lexer_advance(lexer);
    if (!script->database)
        return script_give_up(script, statement.place, "%s", script->why_unknown.text);
    struct catalog_table *table = touch_table(script, statement.place);
    if (!table || !parse(script, &statement))
        return false;

    const char *name = value(script, &statement, FIELD_NAME);
    if (statement.verb == 'D' && !catalog_find_route(script->import->catalog, table, name))
        return true;
    if (reach.truth == TRUTH_UNKNOWN)
        return script_give_up(script, statement.place,
                              "whether this runs depends on the condition or jump at line %u",
                              reach.line);
    if (script->open_transactions > 0)
        script->uncommitted_line = statement.place.line;
    if (statement.offsets[FIELD_LIFETIME] && !*statement.expiry.text &&
        !work_out_expiry(script, &statement))
        return false;
    struct error cause;
    return apply(script, table, &statement, &cause) ||
           script_fail(script, statement.place, cause.text);
}

bool script_read_use(struct script *script)
{
    struct lexer *lexer = &script->lexer;
    const struct token *token = &lexer->token;
    struct place place = token->place;
    struct reach reach = script_reach(script);
    lexer_advance(lexer);
    if (token_ends_batch(token))
        return script_fail(script, place, "USE needs a database");

    struct error *why = &script->why_unknown;
    if (reach.truth == TRUTH_NO) {
        /* The database stays. */
    } else if (is_unknown(token, why)) {
        script->database = NULL;
        error_prefix(why, "USE at line %u", place.line);
    } else if (!token_is_name(token) || !*token->text || strchr(token->text, '\n')) {
        return script_fail(script, place, "USE needs a database");
    } else if (reach.truth == TRUTH_UNKNOWN) {
        script->database = NULL;
        error_set(why, "the USE at line %u depends on a condition", place.line);
    } else if (!(script->database = region_copy_string(&lexer->sqlcmd.region, token->text))) {
        return script_fail(script, place, "out of memory");
    }
    lexer_advance(lexer);
    return true;
}

/* Only a table that scripts have touched is emptied: many begin by dropping their database. */
bool script_read_drop_database(struct script *script)
{
    struct lexer *lexer = &script->lexer;
    struct place place = lexer->token.place;
    struct reach reach = script_reach(script);
    lexer_advance(lexer);
    lexer_advance(lexer);
    if (lexer_take(lexer, "IF"))
        lexer_take(lexer, "EXISTS");
    for (bool has_more = true; has_more && token_is_name(&lexer->token);) {
        struct catalog_table *table =
            catalog_find_table(script->import->catalog, lexer->token.text);
        lexer_advance(lexer);
        has_more = lexer_take(lexer, ",");
        if (!table || !table->is_scripted || reach.truth == TRUTH_NO)
            continue;
        if (reach.truth == TRUTH_UNKNOWN)
            return script_give_up(script, place,
                                  "whether this drops a table depends on the condition at line %u",
                                  reach.line);
        for (struct catalog_route *route = table->routes; route; route = route->next)
            route->is_dropped = true;
        table->routes = NULL;
        table->is_listed = table->is_scripted = false;
        struct error cause;
        if (!imply_default_route(script, table, place, &cause))
            return script_fail(script, place, cause.text);
    }
    return true;
}

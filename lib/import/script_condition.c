/*
 * The conditions that can be answered without a server: EXISTS on sys.routes, a comparison of two
 * strings, which sqlcmd's variables fill in, and @@ERROR. Every other one is unknown.
 */
#include <stddef.h>

#include "import/script.h"
#include "import/tsql.h"

enum {
    MAX_TESTS = 8,
};

struct column {
    const char *name;
    size_t offset;
};

static const struct column columns[] = {
    {"name", offsetof(struct route_definition, name)},
    {"remote_service_name", offsetof(struct route_definition, service)},
    {"broker_instance", offsetof(struct route_definition, broker_instance)},
    {"address", offsetof(struct route_definition, address)},
    {"mirror_address", offsetof(struct route_definition, mirror_address)},
};

/* column = 'value', column <> 'value', or with a NULL value, column IS [NOT] NULL */
struct test {
    const struct column *column;
    const char *value;
    bool wants_equal;
};

struct query {
    struct catalog_table *table;
    struct test tests[MAX_TESTS];
    size_t test_count;
    char text[4096]; /* of the values */
    size_t text_length;
};

static bool is_named(const struct token *token, const char *name)
{
    return token_is_name(token) && strcasecmp(token->text, name) == 0;
}

static bool is_known(const struct token *token)
{
    struct error cause;
    return !sqlcmd_has_unset_variable(token->text, &cause) &&
           (!tsql_is_template(token->text) || strcmp(token->note, SCRIPT_LITERAL_NOTE) == 0);
}

static const char *keep_token(struct lexer *lexer, struct query *query)
{
    size_t size = strlen(lexer->token.text) + 1;
    if (token_ends_batch(&lexer->token) || !is_known(&lexer->token) ||
        size > sizeof query->text - query->text_length)
        return NULL;
    const char *kept = memcpy(query->text + query->text_length, lexer->token.text, size);
    query->text_length += size;
    lexer_advance(lexer);
    return kept;
}

/* Reads an operator and stops at the string after it. LIKE counts if it has no wildcard. */
static bool read_comparison(struct lexer *lexer, bool *wants_equal)
{
    bool is_negated = lexer_take(lexer, "NOT");
    bool is_like = token_is(&lexer->token, "LIKE");
    if (!is_like && (is_negated || !token_is_any(&lexer->token, "= <> !=")))
        return false;
    *wants_equal = is_like ? !is_negated : token_is(&lexer->token, "=");
    lexer_advance(lexer);
    return lexer->token.kind == TOKEN_STRING && is_known(&lexer->token) &&
           !(is_like && strpbrk(lexer->token.text, "%_["));
}

static bool read_test(struct lexer *lexer, struct query *query)
{
    if (query->test_count == MAX_TESTS)
        return false;
    struct test *test = &query->tests[query->test_count++];
    while (token_is_name(&lexer->token) && token_is(&lexer->next, ".")) {
        lexer_advance(lexer);
        lexer_advance(lexer);
    }
    test->column = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(columns); i++)
        if (is_named(&lexer->token, columns[i].name))
            test->column = &columns[i];
    if (!test->column)
        return false;
    lexer_advance(lexer);
    if (lexer_take(lexer, "IS")) {
        test->value = NULL;
        test->wants_equal = !lexer_take(lexer, "NOT");
        return lexer_take(lexer, "NULL");
    }
    return read_comparison(lexer, &test->wants_equal) && (test->value = keep_token(lexer, query));
}

/* Tests joined by AND, in which parentheses make no difference. */
static bool read_where(struct lexer *lexer, struct query *query)
{
    int outside = lexer->parentheses;
    do {
        while (lexer_take(lexer, "("))
            continue;
        if (!read_test(lexer, query))
            return false;
        while (lexer->parentheses > outside && lexer_take(lexer, ")"))
            continue;
    } while (lexer_take(lexer, "AND"));
    return lexer->parentheses == outside;
}

/* A function in the list might be COUNT, which makes a row out of none. */
static bool skip_select_list(struct lexer *lexer)
{
    if (!lexer_take(lexer, "SELECT"))
        return false;
    if (lexer_take(lexer, "TOP")) {
        bool has_parentheses = lexer_take(lexer, "(");
        if (!lexer_take(lexer, "1") || (has_parentheses && !lexer_take(lexer, ")")))
            return false;
    }
    while (!token_ends_batch(&lexer->token) && !token_is_any(&lexer->token, "FROM ( )"))
        lexer_advance(lexer);
    return lexer_take(lexer, "FROM");
}

static bool read_from(struct script *script, struct query *query)
{
    struct lexer *lexer = &script->lexer;
    const struct token *token = &lexer->token;
    const char *database = script->database;
    if (!is_named(token, "sys") &&
        (!token_is_name(token) || !(database = keep_token(lexer, query)) ||
         !lexer_take(lexer, ".") || !is_named(token, "sys")))
        return false;
    lexer_advance(lexer);
    if (!lexer_take(lexer, ".") || !is_named(token, "routes") || !database)
        return false;
    query->table = script_enter_table(script, database, token->place);
    lexer_advance(lexer);
    if (lexer_take(lexer, "AS") || (token_is_name(token) && !token_is_any(token, "WHERE WITH")))
        lexer_advance(lexer);
    lexer_take(lexer, "WITH");
    return query->table &&
           (!lexer_take(lexer, "(") || (lexer_take(lexer, "NOLOCK") && lexer_take(lexer, ")")));
}

/* Service names compare exactly; the other columns as in the usual collations. */
static bool passes(const struct route_definition *row, const struct test *test)
{
    const char *value = *(const char *const *)((const char *)row + test->column->offset);
    if (!test->value)
        return !value == test->wants_equal;
    if (!value)
        return false;
    bool is_exact = test->column->offset == offsetof(struct route_definition, service);
    return ((is_exact ? strcmp : strcasecmp)(value, test->value) == 0) == test->wants_equal;
}

static bool matches(const struct catalog_route *route, const struct query *query,
                    const struct test *passed)
{
    for (const struct test *test = query->tests; test < query->tests + query->test_count; test++)
        if (test != passed && !passes(&route->row, test))
            return false;
    return !route->is_dropped;
}

static bool run_query(struct script *script, const struct query *query)
{
    for (const struct test *test = query->tests; test < query->tests + query->test_count; test++) {
        if (test->column != columns || !test->value || !test->wants_equal)
            continue;
        const struct catalog_route *route =
            catalog_find_route(script->import->catalog, query->table, test->value);
        return route && matches(route, query, test);
    }
    for (const struct catalog_route *route = query->table->routes; route; route = route->next) {
        if (++script->rows_scanned > IMPORT_MAX_SCANNED_ROWS)
            return sqlcmd_fail(&script->lexer.sqlcmd, script->lexer.token.place,
                               "conditions that name no route have searched more than the limit "
                               "of %d rows; test name = '...' as well",
                               IMPORT_MAX_SCANNED_ROWS);
        if (matches(route, query, NULL))
            return true;
    }
    return false;
}

static enum truth read_exists(struct script *script)
{
    struct lexer *lexer = &script->lexer;
    struct query query;
    query.test_count = query.text_length = 0;
    if (script->is_other_server || !lexer_take(lexer, "(") || !skip_select_list(lexer) ||
        !read_from(script, &query) || (lexer_take(lexer, "WHERE") && !read_where(lexer, &query)) ||
        !lexer_take(lexer, ")"))
        return TRUTH_UNKNOWN;
    return run_query(script, &query) ? TRUTH_YES : TRUTH_NO;
}

/* Strings that differ only in case, accents or trailing spaces are left to the collation. */
static enum truth read_string_comparison(struct lexer *lexer)
{
    struct query room;
    room.text_length = 0;
    bool wants_equal;
    const char *left = keep_token(lexer, &room);
    const char *right =
        left && read_comparison(lexer, &wants_equal) ? keep_token(lexer, &room) : NULL;
    if (!right)
        return TRUTH_UNKNOWN;
    if (strcmp(left, right) == 0)
        return wants_equal ? TRUTH_YES : TRUTH_NO;
    while (*left && strncasecmp(left, right, 1) == 0) {
        left++;
        right++;
    }
    if ((*left | *right) & 0x80 || (!left[strspn(left, " ")] && !right[strspn(right, " ")]))
        return TRUTH_UNKNOWN;
    return wants_equal ? TRUTH_NO : TRUTH_YES;
}

static enum truth read_error_test(struct lexer *lexer)
{
    if (!token_is_any(&lexer->token, "= <> != >") || !token_is(&lexer->next, "0"))
        return TRUTH_UNKNOWN;
    enum truth truth = token_is(&lexer->token, "=") ? TRUTH_YES : TRUTH_NO;
    lexer_advance(lexer);
    lexer_advance(lexer);
    return truth;
}

/* Goes to the end of an operand that began within so many parentheses. False if it was there. */
static bool skip_operand(struct lexer *lexer, int parentheses)
{
    const struct token *token = &lexer->token;
    bool has_moved = false;
    for (size_t open_cases = 0; !token_ends_batch(token); has_moved = true) {
        if (lexer->parentheses <= parentheses && open_cases == 0 &&
            (token_is_any(token, "AND OR ) ;") || token_is_verb(token)))
            break;
        open_cases += token_is(token, "CASE");
        open_cases -= open_cases > 0 && token_is(token, "END");
        lexer_advance(lexer);
    }
    return has_moved;
}

/* NOLINTBEGIN(misc-no-recursion): IMPORT_MAX_NESTING bounds it */

static enum truth read_alternatives(struct script *script, unsigned depth);

static enum truth read_operand(struct script *script, unsigned depth)
{
    struct lexer *lexer = &script->lexer;
    int parentheses = lexer->parentheses;
    bool is_negated = false;
    while (lexer_take(lexer, "NOT"))
        is_negated = !is_negated;

    enum truth truth = TRUTH_UNKNOWN;
    if (lexer_take(lexer, "EXISTS")) {
        truth = read_exists(script);
    } else if (lexer_take(lexer, "@@ERROR")) {
        truth = read_error_test(lexer);
    } else if (lexer->token.kind == TOKEN_STRING) {
        truth = read_string_comparison(lexer);
    } else if (depth < IMPORT_MAX_NESTING && lexer_take(lexer, "(")) {
        truth = read_alternatives(script, depth + 1);
        lexer_take(lexer, ")");
    }
    if (skip_operand(lexer, parentheses))
        return TRUTH_UNKNOWN;
    return is_negated ? truth_not(truth) : truth;
}

static enum truth read_alternatives(struct script *script, unsigned depth)
{
    enum truth any = TRUTH_NO;
    do {
        enum truth all = TRUTH_YES;
        do {
            enum truth operand = read_operand(script, depth);
            all = MIN(all, operand);
        } while (lexer_take(&script->lexer, "AND"));
        any = MAX(any, all);
    } while (lexer_take(&script->lexer, "OR"));
    return any;
}

/* NOLINTEND(misc-no-recursion) */

enum truth script_read_condition(struct script *script)
{
    return read_alternatives(script, 0);
}

/* Answers EXISTS (SELECT ... FROM sys.routes WHERE ...) from the tables as they stand. */
#include <stddef.h>
#include <unicase.h>
#include <unistr.h>

#include "import/script.h"

enum {
    MAX_TESTS = 128,
    MAX_PARENTHESES = 16,
    NAME = 0,
    SERVICE = 1,
};

/* Those that tell routes apart best come first. */
static const struct {
    const char *name;
    size_t offset;
} columns[SCRIPT_QUERY_COLUMNS] = {
    [NAME] = {"name", offsetof(struct route_definition, name)},
    [SERVICE] = {"remote_service_name", offsetof(struct route_definition, service)},
    {"broker_instance", offsetof(struct route_definition, broker_instance)},
    {"address", offsetof(struct route_definition, address)},
    {"mirror_address", offsetof(struct route_definition, mirror_address)},
};

enum test_kind {
    TEST_AND,
    TEST_OR,
    TEST_NOT,
    TEST_NULL,
    TEST_EQUAL,
    TEST_LIKE,
};

struct test {
    enum test_kind kind;
    const struct test *left, *right;
    size_t column;
    const char *value;
};

struct query {
    struct lexer *lexer;
    struct catalog_table *table;
    struct test tests[MAX_TESTS];
    size_t test_count;
    struct script_literals literals;
};

/* A route that has, or once had, some value in a column. */
struct posting {
    const struct catalog_route *route;
    struct posting *next;
};

static bool is_named(const struct token *token, const char *name)
{
    return token_is_name(token) && strcasecmp(token->text, name) == 0;
}

/* Here and below, NULL stands for what cannot be followed. */
static const struct test *add(struct query *query, struct test test)
{
    bool is_whole = test.kind <= TEST_OR    ? test.left && test.right
                    : test.kind == TEST_NOT ? test.left != NULL
                                            : test.kind == TEST_NULL || test.value;
    if (!is_whole || query->test_count == MAX_TESTS)
        return NULL;
    query->tests[query->test_count] = test;
    return &query->tests[query->test_count++];
}

static const struct test *negate_if(struct query *query, bool is_negated, const struct test *test)
{
    return is_negated ? add(query, (struct test){TEST_NOT, .left = test}) : test;
}

static bool read_column(struct lexer *lexer, size_t *column)
{
    script_skip_qualifiers(lexer);
    for (*column = 0; *column < ARRAY_SIZE(columns); ++*column) {
        if (is_named(&lexer->token, columns[*column].name)) {
            lexer_advance(lexer);
            return true;
        }
    }
    return false;
}

static const char *read_string(struct query *query)
{
    return query->lexer->token.kind == TOKEN_STRING
               ? script_take_literal(query->lexer, &query->literals)
               : NULL;
}

static const struct test *read_value(struct query *query, enum test_kind kind, size_t column)
{
    const char *value = read_string(query);
    if (value && kind == TEST_LIKE && strchr(value, '['))
        return NULL;
    if (value && !strpbrk(value, "%_"))
        kind = TEST_EQUAL;
    return add(query, (struct test){kind, .column = column, .value = value});
}

static const struct test *read_list(struct query *query, size_t column)
{
    if (!lexer_take(query->lexer, "("))
        return NULL;
    const struct test *any = read_value(query, TEST_EQUAL, column);
    while (any && lexer_take(query->lexer, ","))
        any =
            add(query, (struct test){TEST_OR, any, .right = read_value(query, TEST_EQUAL, column)});
    return any && lexer_take(query->lexer, ")") ? any : NULL;
}

static const struct test *read_comparison(struct query *query)
{
    struct lexer *lexer = query->lexer;
    struct test test = {TEST_EQUAL, .value = read_string(query)};
    if (!test.value && !read_column(lexer, &test.column))
        return NULL;
    if (token_is_any(&lexer->token, "= <> !=")) {
        bool differs = !token_is(&lexer->token, "=");
        lexer_advance(lexer);
        if (test.value && !read_column(lexer, &test.column))
            return NULL;
        test.value = test.value ?: read_string(query);
        return negate_if(query, differs, add(query, test));
    }
    if (test.value)
        return NULL;
    bool is_null_test = lexer_take(lexer, "IS");
    bool is_negated = lexer_take(lexer, "NOT");
    const struct test *positive = NULL;
    if (is_null_test && lexer_take(lexer, "NULL"))
        positive = add(query, (struct test){TEST_NULL, .column = test.column});
    else if (lexer_take(lexer, "LIKE"))
        positive = read_value(query, TEST_LIKE, test.column);
    else if (lexer_take(lexer, "IN"))
        positive = read_list(query, test.column);
    return negate_if(query, is_negated, positive);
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
        (!token_is_name(token) || !(database = script_take_literal(lexer, &query->literals)) ||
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

static const char *value_of(const struct catalog_route *route, size_t column)
{
    return *(const char *const *)((const char *)&route->row + columns[column].offset);
}

/* SQL's comparisons ignore spaces at the end. */
static struct span unpadded(const char *text)
{
    struct span span = {text, strchr(text, '\0')};
    while (span.end > text && span.end[-1] == ' ')
        span.end--;
    return span;
}

/* Service names compare exactly; the other columns as in the usual collations. */
static ucs4_t take_character(struct span *text, size_t column)
{
    ucs4_t character;
    text->start += u8_mbtouc(&character, (const uint8_t *)text->start, span_length(*text));
    return column == SERVICE ? character : uc_tolower(character);
}

static bool is_match(const struct test *test, struct span text)
{
    struct span pattern = unpadded(test->value);
    const char *after_star = NULL;
    struct span retry = text;
    bool is_like = test->kind == TEST_LIKE;
    while (text.start < text.end || pattern.start < pattern.end) {
        ucs4_t wanted = pattern.start < pattern.end ? take_character(&pattern, test->column) : 0;
        ucs4_t found = text.start < text.end && !(is_like && wanted == '%')
                           ? take_character(&text, test->column)
                           : 0;
        if (is_like && wanted == '%') {
            after_star = pattern.start;
            retry = text;
        } else if (found != wanted && !(is_like && wanted == '_' && found)) {
            if (!after_star || retry.start == retry.end)
                return false;
            take_character(&retry, test->column);
            text = retry;
            pattern.start = after_star;
        }
    }
    return true;
}

/* NOLINTBEGIN(misc-no-recursion): MAX_PARENTHESES and MAX_TESTS bound it */

static const struct test *read_tests(struct query *query, enum test_kind joiner, unsigned depth);

static const struct test *read_operand(struct query *query, unsigned depth)
{
    bool is_negated = lexer_take(query->lexer, "NOT");
    if (depth == MAX_PARENTHESES || !lexer_take(query->lexer, "("))
        return negate_if(query, is_negated, read_comparison(query));
    const struct test *inside = read_tests(query, TEST_OR, depth + 1);
    return inside && lexer_take(query->lexer, ")") ? negate_if(query, is_negated, inside) : NULL;
}

static const struct test *read_tests(struct query *query, enum test_kind joiner, unsigned depth)
{
    const struct test *all = NULL;
    do {
        const struct test *next =
            joiner == TEST_OR ? read_tests(query, TEST_AND, depth) : read_operand(query, depth);
        all = all ? add(query, (struct test){joiner, all, .right = next}) : next;
    } while (all && lexer_take(query->lexer, joiner == TEST_OR ? "OR" : "AND"));
    return all;
}

/* Unknown is SQL's own third value here: a comparison with NULL. */
static enum truth evaluate(const struct test *test, const struct catalog_route *route)
{
    if (test->kind == TEST_NOT)
        return truth_not(evaluate(test->left, route));
    if (test->kind <= TEST_OR) {
        enum truth left = evaluate(test->left, route);
        enum truth right = evaluate(test->right, route);
        return test->kind == TEST_AND ? MIN(left, right) : MAX(left, right);
    }
    const char *value = value_of(route, test->column);
    if (test->kind == TEST_NULL)
        return value ? TRUTH_NO : TRUTH_YES;
    return !value ? TRUTH_UNKNOWN : is_match(test, unpadded(value)) ? TRUTH_YES : TRUTH_NO;
}

/* The best equality that every matching row must meet, or NULL. */
static const struct test *find_key(const struct test *test)
{
    if (!test || test->kind != TEST_AND)
        return test && test->kind == TEST_EQUAL ? test : NULL;
    const struct test *left = find_key(test->left);
    const struct test *right = find_key(test->right);
    return !left || (right && right->column < left->column) ? right : left;
}

/* NOLINTEND(misc-no-recursion) */

static bool post(struct script *script, size_t column, const struct catalog_table *table,
                 const struct catalog_route *route)
{
    struct dictionary *index = &script->indexes[column];
    if (!value_of(route, column))
        return true;
    struct span value = unpadded(value_of(route, column));
    void **first = dictionary_enter(index, table, value.start, span_length(value));
    struct posting *posting = region_alloc(&index->region, sizeof *posting, alignof(void *));
    if (!first || !posting)
        return script_fail(script, script->lexer.token.place, "out of memory");
    *posting = (struct posting){route, *first};
    *first = posting;
    return true;
}

void script_index_route(struct script *script, const struct catalog_table *table,
                        const struct catalog_route *route)
{
    for (size_t column = 0; column < ARRAY_SIZE(columns); column++)
        if (script->is_indexed[column])
            post(script, column, table, route);
}

/* A column is indexed from its first use, so that a test before each route takes linear time. */
static const struct posting *look_up(struct script *script, const struct catalog_table *table,
                                     const struct test *key)
{
    struct dictionary *index = &script->indexes[key->column];
    if (!script->is_indexed[key->column]) {
        script->is_indexed[key->column] = index->ignores_case = true;
        for (struct catalog_table *each = script->import->catalog->tables; each; each = each->next)
            for (const struct catalog_route *route = each->routes; route; route = route->next)
                post(script, key->column, each, route);
    }
    struct span value = unpadded(key->value);
    return dictionary_find(index, table, value.start, span_length(value));
}

/* After a failure it says yes, which ends the search. */
static bool passes(struct script *script, const struct test *where,
                   const struct catalog_route *route)
{
    if (++script->rows_scanned > IMPORT_MAX_SCANNED_ROWS)
        return !sqlcmd_fail(&script->lexer.sqlcmd, script->lexer.token.place,
                            "conditions have searched more than the limit of %d rows; test "
                            "name = '...' as well",
                            IMPORT_MAX_SCANNED_ROWS);
    return !route->is_dropped && (!where || evaluate(where, route) == TRUTH_YES);
}

static bool has_row(struct script *script, const struct catalog_table *table,
                    const struct test *where)
{
    const struct test *key = find_key(where);
    for (const struct posting *at = key ? look_up(script, table, key) : NULL; at; at = at->next)
        if (passes(script, where, at->route))
            return true;
    for (const struct catalog_route *route = key ? NULL : table->routes; route; route = route->next)
        if (passes(script, where, route))
            return true;
    return false;
}

enum truth script_read_exists(struct script *script)
{
    struct lexer *lexer = &script->lexer;
    struct query query;
    query.lexer = lexer;
    query.test_count = query.literals.length = 0;
    if (script->is_other_server || !lexer_take(lexer, "(") || !skip_select_list(lexer))
        return TRUTH_UNKNOWN;
    /* SSDT's scripts note their failures there. */
    if (lexer_take(lexer, "#TMPERRORS"))
        return lexer_take(lexer, ")") ? TRUTH_NO : TRUTH_UNKNOWN;
    const struct test *where = NULL;
    if (!read_from(script, &query) ||
        (lexer_take(lexer, "WHERE") && !(where = read_tests(&query, TEST_OR, 0))) ||
        !lexer_take(lexer, ")"))
        return TRUTH_UNKNOWN;
    return has_row(script, query.table, where) ? TRUTH_YES : TRUTH_NO;
}

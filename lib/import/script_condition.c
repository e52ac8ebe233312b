/*
 * The conditions that can be answered without a server: EXISTS on sys.routes, a comparison of two
 * strings, which sqlcmd's variables fill in, @@ERROR and @@TRANCOUNT. Every other one is unknown.
 */
#include "import/script.h"
#include "import/tsql.h"

static bool is_known(const struct token *token)
{
    struct error cause;
    return !sqlcmd_has_unset_variable(token->text, &cause) &&
           (!tsql_is_template(token->text) || strcmp(token->note, SCRIPT_LITERAL_NOTE) == 0);
}

const char *script_take_literal(struct lexer *lexer, struct script_literals *room)
{
    size_t size = strlen(lexer->token.text) + 1;
    if (token_ends_batch(&lexer->token) || !is_known(&lexer->token) ||
        size > sizeof room->text - room->length)
        return NULL;
    const char *kept = memcpy(room->text + room->length, lexer->token.text, size);
    room->length += size;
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

/* Strings that differ only in case, accents or trailing spaces are left to the collation. */
static enum truth read_string_comparison(struct lexer *lexer)
{
    struct script_literals room;
    room.length = 0;
    bool wants_equal;
    const char *left = script_take_literal(lexer, &room);
    const char *right =
        left && read_comparison(lexer, &wants_equal) ? script_take_literal(lexer, &room) : NULL;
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

static enum truth read_zero_test(struct lexer *lexer, bool is_zero)
{
    if (!token_is_any(&lexer->token, "= <> != >") || !token_is(&lexer->next, "0"))
        return TRUTH_UNKNOWN;
    enum truth truth = token_is(&lexer->token, "=") == is_zero ? TRUTH_YES : TRUTH_NO;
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
        truth = script_read_exists(script);
    } else if (lexer_take(lexer, "@@ERROR")) {
        truth = read_zero_test(lexer, true);
    } else if (lexer_take(lexer, "@@TRANCOUNT")) {
        truth = read_zero_test(lexer, script->open_transactions == 0);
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

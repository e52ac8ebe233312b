/* Statements that are not about routes: where they end, and whether they hide one that is. */
#include <ctype.h>

#include "import/script.h"

bool script_at_route_statement(const struct lexer *lexer)
{
    return token_is(&lexer->next, "ROUTE") && token_is_any(&lexer->token, "CREATE ALTER DROP");
}

bool script_at_module(const struct lexer *lexer)
{
    return token_is_any(&lexer->token, "CREATE ALTER") &&
           token_is_any(&lexer->next, "PROC PROCEDURE FUNCTION TRIGGER");
}

bool script_at_block(const struct lexer *lexer)
{
    if (token_is(&lexer->token, "END"))
        return !token_is(&lexer->next, "CONVERSATION");
    return token_is(&lexer->token, "BEGIN") &&
           !token_is_any(&lexer->next, "TRAN TRANSACTION DISTRIBUTED DIALOG CONVERSATION");
}

static bool is_word_character(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

static bool starts_with_word(const char *text, const char *word)
{
    size_t length = strlen(word);
    return strncasecmp(text, word, length) == 0 && !is_word_character(text[length]);
}

bool script_mentions_route(const char *text)
{
    for (bool follows_verb = false; *text;) {
        if (!is_word_character(*text)) {
            follows_verb &= isspace((unsigned char)*text++) != 0;
            continue;
        }
        if (follows_verb && starts_with_word(text, "ROUTE"))
            return true;
        follows_verb = starts_with_word(text, "CREATE") || starts_with_word(text, "ALTER");
        const char *object = text + strlen("ALTER") + (tolower((unsigned char)*text) == 'c');
        if (follows_verb && strncasecmp(object + strspn(object, " \t\n"), "PROC", 4) == 0)
            return false;
        follows_verb |= starts_with_word(text, "DROP");
        while (is_word_character(*text))
            text++;
    }
    return false;
}

/* The verb may come from elsewhere, as in @verb + ' ROUTE x'. */
static bool at_route_string(const struct lexer *lexer)
{
    const char *next = lexer->next.text;
    if (token_is(&lexer->token, "+") && lexer->next.kind == TOKEN_STRING)
        return starts_with_word(next + strspn(next, " \t\n"), "ROUTE");
    return (lexer->token.kind == TOKEN_STRING || lexer->token.kind == TOKEN_QUOTED) &&
           script_mentions_route(lexer->token.text);
}

static bool at_statement_that_matters(const struct lexer *lexer)
{
    const struct token *token = &lexer->token;
    const struct token *next = &lexer->next;
    if (token_is(token, "USE"))
        return !token_is_any(next, "HINT PLAN");
    if (token_is(token, "ROLLBACK"))
        return !token_is_any(next, "IMMEDIATE AFTER");
    if (token_is(token, "SET"))
        return token_is_any(next, "NOEXEC PARSEONLY");
    if (token_is_any(token, "EXEC EXECUTE"))
        return !token_is(next, "AS");
    return token_is_any(token, "; IF WHILE BEGIN END ELSE RETURN GOTO COMMIT") ||
           (token_is(token, "DROP") && token_is(next, "DATABASE")) ||
           script_at_route_statement(lexer) || script_at_module(lexer);
}

/* GRANT CREATE ROUTE names a permission. */
static void skip_permissions(struct lexer *lexer)
{
    while (!token_ends_batch(&lexer->next) && !token_is_any(&lexer->token, "TO FROM ;"))
        lexer_advance(lexer);
}

void script_skip_statement(struct script *script)
{
    struct lexer *lexer = &script->lexer;
    const struct token *token = &lexer->token;
    struct error cause;
    size_t open_cases = 0;
    bool is_message = false;
    do {
        if (token_is_verb(token))
            is_message = token_is_any(token, "PRINT RAISERROR THROW");
        if (token_is_any(token, "GRANT DENY REVOKE") && !token_is(&lexer->next, "OPTION"))
            skip_permissions(lexer);
        if (!is_message && !script->batch.dynamic_route_line && at_route_string(lexer))
            script->batch.dynamic_route_line = token->place.line;
        if (token_is(&lexer->next, "ROUTE") && sqlcmd_has_unset_variable(token->text, &cause))
            script_give_up(script, token->place, "%s", cause.text);
        open_cases += token_is(token, "CASE");
        open_cases -= open_cases > 0 && token_is(token, "END");
        lexer_advance(lexer);
    } while (!token_ends_batch(token) && ((open_cases > 0 && token_is_any(token, "ELSE END")) ||
                                          !at_statement_that_matters(lexer)));
}

/* Stops at the last part of a name such as db.dbo.name. */
static void skip_qualifiers(struct lexer *lexer)
{
    while (token_is(&lexer->token, ".") ||
           (token_is_name(&lexer->token) && token_is(&lexer->next, ".")))
        lexer_advance(lexer);
}

/* A procedure, function or trigger takes the rest of its batch. */
void script_skip_module(struct script *script)
{
    struct lexer *lexer = &script->lexer;
    lexer_advance(lexer);
    lexer_advance(lexer);
    skip_qualifiers(lexer);
    void **has_routes = dictionary_enter(&script->route_procedures, NULL, lexer->token.text,
                                         strlen(lexer->token.text));
    if (!has_routes) {
        script_fail(script, lexer->token.place, "out of memory");
        return;
    }
    *has_routes = NULL;
    for (; !token_ends_batch(&lexer->token); lexer_advance(lexer))
        if (script_at_route_statement(lexer) || at_route_string(lexer))
            *has_routes = script;
}

/* Passes over EXEC's arguments. Returns the line of a route statement that they may hold, or 0. */
static uint32_t skip_arguments(struct script *script)
{
    struct lexer *lexer = &script->lexer;
    const struct token *token = &lexer->token;
    uint32_t line = 0;
    for (; !token_ends_batch(token) && !token_is_verb(token) && !token_is_any(token, "; ELSE");
         lexer_advance(lexer)) {
        if (at_route_string(lexer))
            line = token->place.line;
        if (!line && token->kind == TOKEN_WORD && *token->text == '@' &&
            !token_is(&lexer->next, "="))
            line = script->batch.dynamic_route_line;
    }
    return line;
}

bool script_read_exec(struct script *script)
{
    struct lexer *lexer = &script->lexer;
    const struct token *token = &lexer->token;
    struct place place = token->place;
    lexer_advance(lexer);
    if (token_is(&lexer->next, "=")) { /* EXEC @status = name */
        lexer_advance(lexer);
        lexer_advance(lexer);
    }
    skip_qualifiers(lexer);
    bool is_dynamic = !token_is_name(token) || strcasecmp(token->text, "sp_executesql") == 0 ||
                      strcasecmp(token->text, "sp_sqlexec") == 0 ||
                      strncasecmp(token->text, "sp_MSforeach", strlen("sp_MSforeach")) == 0;
    bool calls_routes =
        dictionary_find(&script->route_procedures, NULL, token->text, strlen(token->text));
    uint32_t line = skip_arguments(script);

    if (script_reach(script).truth == TRUTH_NO)
        return true;
    if (calls_routes)
        return script_give_up(script, place,
                              "this calls a procedure that changes routes, and those are not run");
    return !is_dynamic || !line ||
           script_give_up(script, place, "dynamic SQL runs the route statement at line %u", line);
}

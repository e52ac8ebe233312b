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

/* Past white space and comments. One that is never closed takes the rest. */
static const char *skip_space(const char *text)
{
    for (;;) {
        text += strspn(text, " \t\n");
        bool is_block = strncmp(text, "/*", 2) == 0;
        if (!is_block && strncmp(text, "--", 2) != 0)
            return text;
        const char *end = is_block ? "*/" : "\n";
        const char *found = strstr(text + 2, end);
        text = found ? found + strlen(end) : strchr(text, '\0');
    }
}

bool script_mentions_route(const char *text)
{
    while (*text) {
        bool is_verb = starts_with_word(text, "CREATE") || starts_with_word(text, "ALTER") ||
                       starts_with_word(text, "DROP");
        bool defines = is_verb && tolower((unsigned char)*text) != 'd';
        if (!is_word_character(*text++))
            continue;
        while (is_word_character(*text))
            text++;
        if (is_verb && starts_with_word(text = skip_space(text), "ROUTE"))
            return true;
        if (defines && strncasecmp(text, "PROC", strlen("PROC")) == 0)
            return false;
    }
    return false;
}

/* Whether ROUTE is followed by ADDRESS =, whatever stands for the verb. */
static bool has_route_clause(const char *text)
{
    bool follows_route = false;
    for (const char *at = text; *at; at++) {
        if (at > text && is_word_character(at[-1]))
            continue;
        if (starts_with_word(at, "PROC") || starts_with_word(at, "PROCEDURE"))
            return false;
        follows_route |= starts_with_word(at, "ROUTE");
        if (follows_route && starts_with_word(at, "ADDRESS") &&
            at[strlen("ADDRESS") + strspn(at + strlen("ADDRESS"), " \t\n")] == '=')
            return true;
    }
    return false;
}

/* The verb may come from elsewhere, as in @verb + ' ROUTE x' or CONCAT(@verb, ' ROUTE x'). */
static void note_route_string(const struct lexer *lexer, struct route_strings *found)
{
    const struct token *token = &lexer->token;
    const char *next = lexer->next.text;
    if (lexer->next.kind == TOKEN_STRING &&
        (token_is(token, "+") || (token_is(token, ",") && *next == ' ')) &&
        starts_with_word(skip_space(next), "ROUTE"))
        found->mention = token->place.line;
    if (token->kind != TOKEN_STRING && token->kind != TOKEN_QUOTED)
        return;
    bool is_mention = script_mentions_route(token->text);
    if (has_route_clause(token->text) ||
        (is_mention && starts_with_word(skip_space(token->text), "DROP")))
        found->statement = found->mention = token->place.line;
    else if (is_mention)
        found->mention = token->place.line;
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
        if (!is_message)
            note_route_string(lexer, &script->stored);
        if (token_is(&lexer->next, "ROUTE") && sqlcmd_has_unset_variable(token->text, &cause))
            script_give_up(script, token->place, "%s", cause.text);
        open_cases += token_is(token, "CASE");
        open_cases -= open_cases > 0 && token_is(token, "END");
        lexer_advance(lexer);
    } while (!token_ends_batch(token) && ((open_cases > 0 && token_is_any(token, "ELSE END")) ||
                                          !at_statement_that_matters(lexer)));
}

void script_skip_qualifiers(struct lexer *lexer)
{
    while (token_is(&lexer->token, ".") ||
           (token_is_name(&lexer->token) && token_is(&lexer->next, ".")))
        lexer_advance(lexer);
}

static bool names_route_procedure(const struct script *script)
{
    const struct token *token = &script->lexer.token;
    return token_is_name(token) && dictionary_find(&script->import->catalog->route_procedures, NULL,
                                                   token->text, strlen(token->text));
}

/* A procedure, function or trigger takes the rest of its batch. */
void script_skip_module(struct script *script)
{
    struct lexer *lexer = &script->lexer;
    lexer_advance(lexer);
    lexer_advance(lexer);
    script_skip_qualifiers(lexer);
    void **has_routes = dictionary_enter(&script->import->catalog->route_procedures, NULL,
                                         lexer->token.text, strlen(lexer->token.text));
    if (!has_routes) {
        script_fail(script, lexer->token.place, "out of memory");
        return;
    }
    *has_routes = NULL;
    for (struct route_strings strings = {0}; !token_ends_batch(&lexer->token);
         lexer_advance(lexer)) {
        note_route_string(lexer, &strings);
        if (strings.mention || script_at_route_statement(lexer) || names_route_procedure(script))
            *has_routes = has_routes;
    }
}

/* Passes over EXEC's arguments. A variable among them may hold any string met so far. */
static struct route_strings skip_arguments(struct script *script)
{
    struct lexer *lexer = &script->lexer;
    const struct token *token = &lexer->token;
    struct route_strings found = {0};
    for (; !token_ends_batch(token) && !token_is_verb(token) && !token_is_any(token, "; ELSE");
         lexer_advance(lexer)) {
        note_route_string(lexer, &found);
        if (token->kind == TOKEN_WORD && *token->text == '@' && !token_is(&lexer->next, "=")) {
            found.mention = found.mention ?: script->stored.mention;
            found.statement = found.statement ?: script->stored.statement;
        }
    }
    return found;
}

static bool is_procedure(const struct token *token, const char *prefix)
{
    return strncasecmp(token->text, prefix, strlen(prefix)) == 0;
}

bool script_read_exec(struct script *script)
{
    struct lexer *lexer = &script->lexer;
    const struct token *token = &lexer->token;
    struct place place = token->place;
    if (token_is_any(token, "EXEC EXECUTE"))
        lexer_advance(lexer);
    if (token_is(&lexer->next, "=")) { /* EXEC @status = name */
        lexer_advance(lexer);
        lexer_advance(lexer);
    }
    script_skip_qualifiers(lexer);
    bool is_dynamic = !token_is_name(token) || is_procedure(token, "sp_executesql") ||
                      is_procedure(token, "sp_sqlexec") || is_procedure(token, "sp_MSforeach") ||
                      is_procedure(token, "xp_cmdshell");
    /* A job's step is kept for later, like a procedure's body. Any other callee may run its text.
     */
    bool is_job = is_procedure(token, "sp_add_jobstep") || is_procedure(token, "sp_update_jobstep");
    bool calls_routes = names_route_procedure(script);
    struct route_strings found = skip_arguments(script);
    uint32_t line = is_dynamic ? found.mention : is_job ? 0 : found.statement;

    if (script_reach(script).truth == TRUTH_NO)
        return true;
    if (calls_routes)
        return script_give_up(script, place,
                              "this calls a procedure that changes routes, and those are not run");
    return !line ||
           script_give_up(script, place, "dynamic SQL runs the route statement at line %u", line);
}

/* The flow of control: batches, servers, blocks, branches and transactions. */
#include "import/script.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

bool script_fail(struct script *script, struct place place, const char *cause)
{
    return sqlcmd_fail(&script->lexer.sqlcmd, place, "%s", cause);
}

bool script_give_up(struct script *script, struct place place, const char *format, ...)
{
    struct error cause;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause.text, sizeof cause.text, format, arguments);
    va_end(arguments);
    return sqlcmd_fail(&script->lexer.sqlcmd, place,
                       "%s, so the routes cannot be known; import an export of sys.routes instead",
                       cause.text);
}

static struct reach lesser(struct reach a, struct reach b)
{
    return a.truth <= b.truth ? a : b;
}

static struct frame *top(struct script *script)
{
    return &script->batch.frames[script->batch.depth];
}

struct reach script_reach(const struct script *script)
{
    const struct batch *batch = &script->batch;
    if (script->is_other_server)
        return (struct reach){TRUTH_NO, 0};
    return lesser(batch->frames[batch->depth].reach, lesser(batch->flow, script->execution));
}

static void push(struct script *script, enum frame_kind kind, enum truth condition,
                 struct place place)
{
    if (script->batch.depth + 1 == IMPORT_MAX_NESTING) {
        sqlcmd_fail(&script->lexer.sqlcmd, place, "statements nest deeper than the limit of %d",
                    IMPORT_MAX_NESTING);
        return;
    }
    struct frame *outer = top(script);
    script->batch.frames[++script->batch.depth] = (struct frame){
        .kind = kind,
        .condition = condition,
        .reach = lesser(outer->reach, (struct reach){condition, place.line}),
        .place = place,
        .is_in_catch = outer->is_in_catch || kind == FRAME_CATCH,
    };
}

/* Leaves the branches that the statement just read was the body of. */
static void end_statement(struct script *script)
{
    while (lexer_take(&script->lexer, ";"))
        continue;
    while (top(script)->kind >= FRAME_THEN) {
        struct frame ended = *top(script);
        script->batch.depth--;
        if (ended.kind == FRAME_THEN && lexer_take(&script->lexer, "ELSE")) {
            push(script, FRAME_BRANCH, truth_not(ended.condition), ended.place);
            return;
        }
    }
}

static void read_branch(struct script *script)
{
    struct lexer *lexer = &script->lexer;
    struct place place = lexer->token.place;
    bool is_loop = token_is(&lexer->token, "WHILE");
    lexer_advance(lexer);
    /* DROP TABLE IF EXISTS name */
    if (token_is(&lexer->token, "EXISTS") && !token_is(&lexer->next, "(")) {
        script_skip_statement(script);
        end_statement(script);
        return;
    }
    enum truth condition = script_read_condition(script);
    if (token_ends_batch(&lexer->token))
        script_fail(script, place, "no statement follows this condition");
    else if (is_loop)
        push(script, FRAME_BRANCH, MIN(condition, TRUTH_UNKNOWN), place);
    else
        push(script, FRAME_THEN, condition, place);
}

static void read_block_edge(struct script *script)
{
    struct lexer *lexer = &script->lexer;
    struct place place = lexer->token.place;
    bool is_begin = token_is(&lexer->token, "BEGIN");
    lexer_advance(lexer);
    enum frame_kind kind = lexer_take(lexer, "TRY")     ? FRAME_TRY
                           : lexer_take(lexer, "CATCH") ? FRAME_CATCH
                                                        : FRAME_BLOCK;
    if (is_begin) {
        push(script, kind, kind == FRAME_CATCH ? TRUTH_UNKNOWN : TRUTH_YES, place);
    } else if (top(script)->kind == kind) {
        script->batch.depth--;
        if (kind != FRAME_TRY)
            end_statement(script);
    } else {
        script->batch.flow = (struct reach){TRUTH_UNKNOWN, place.line};
    }
}

/* RETURN and GOTO. What a CATCH block does is left out, since nothing is taken to fail. */
static void note_jump(struct script *script)
{
    struct batch *batch = &script->batch;
    const struct token *token = &script->lexer.token;
    enum truth taken = top(script)->reach.truth;
    if (taken == TRUTH_NO || batch->flow.truth == TRUTH_NO || batch->has_jumped ||
        top(script)->is_in_catch)
        return;
    batch->has_jumped = token_is(token, "GOTO");
    enum truth goes_on = batch->has_jumped ? TRUTH_UNKNOWN : truth_not(taken);
    batch->flow = lesser(batch->flow, (struct reach){goes_on, token->place.line});
}

static void read_noexec(struct script *script)
{
    struct lexer *lexer = &script->lexer;
    enum truth taken = MIN(top(script)->reach.truth, script->batch.flow.truth);
    uint32_t line = lexer->token.place.line;
    lexer_advance(lexer);
    lexer_advance(lexer);
    if (lexer_take(lexer, "OFF") && taken > script->execution.truth)
        script->execution = (struct reach){taken, line};
    else if (lexer_take(lexer, "ON") && !top(script)->is_in_catch)
        script->execution = lesser(script->execution, (struct reach){truth_not(taken), line});
}

static void note_transaction(struct script *script)
{
    const struct token *token = &script->lexer.token;
    enum truth truth = script_reach(script).truth;
    if (token_is(token, "BEGIN")) {
        script->open_transactions += truth != TRUTH_NO;
    } else if (token_is(token, "COMMIT")) {
        if (truth != TRUTH_NO && script->open_transactions > 0 && --script->open_transactions == 0)
            script->uncommitted_line = 0;
    } else if (truth != TRUTH_NO && !top(script)->is_in_catch) {
        if (script->uncommitted_line)
            script_give_up(script, token->place,
                           "this ROLLBACK may undo the route statement at line %u",
                           script->uncommitted_line);
        if (truth == TRUTH_YES)
            script->open_transactions = 0;
    }
}

static void read_simple_statement(struct script *script)
{
    const struct lexer *lexer = &script->lexer;
    const struct token *token = &lexer->token;
    struct error cause;
    if (script_at_route_statement(lexer)) {
        script_read_route_statement(script);
    } else if (script_at_module(lexer)) {
        script_skip_module(script);
    } else if (token_is(token, "USE")) {
        script_read_use(script);
    } else if (token_is(token, "DROP") && token_is(&lexer->next, "DATABASE")) {
        script_read_drop_database(script);
    } else if (token_is_any(token, "EXEC EXECUTE")) {
        script_read_exec(script);
    } else if (token_is(token, "SET") && token_is_any(&lexer->next, "NOEXEC PARSEONLY")) {
        read_noexec(script);
    } else if (token->kind == TOKEN_WORD && script_reach(script).truth != TRUTH_NO &&
               sqlcmd_has_unset_variable(token->text, &cause)) {
        script_give_up(script, token->place, "%s", cause.text);
    } else {
        if (token_is_any(token, "RETURN GOTO"))
            note_jump(script);
        /* Under a condition it is a failure like any other, and is taken not to happen. */
        if (token_is(token, "THROW") && script_reach(script).truth == TRUTH_YES)
            script->batch.flow = (struct reach){TRUTH_UNKNOWN, token->place.line};
        if (token_is_any(token, "COMMIT ROLLBACK") ||
            (token_is(token, "BEGIN") && token_is_any(&lexer->next, "TRAN TRANSACTION")))
            note_transaction(script);
        script_skip_statement(script);
    }
    end_statement(script);
}

static bool is_bare_call(const struct lexer *lexer)
{
    const struct token *token = &lexer->token;
    return token_is_name(token) && !token_is_verb(token) && !token_is(&lexer->next, ":") &&
           !strchr(token->text, SQLCMD_UNSET_START);
}

static void read_batch(struct script *script)
{
    struct lexer *lexer = &script->lexer;
    struct batch *batch = &script->batch;
    batch->depth = 0;
    batch->has_jumped = batch->has_route_statement = false;
    batch->flow = batch->frames[0].reach = (struct reach){TRUTH_YES, 0};

    if (is_bare_call(lexer))
        script_read_exec(script);
    while (!token_ends_batch(&lexer->token) && !lexer->sqlcmd.has_failed) {
        struct place place = lexer->token.place;
        if (lexer_take(lexer, ";"))
            continue;
        if (lexer_take(lexer, "ELSE")) /* of an IF whose body was taken for two statements */
            push(script, FRAME_BRANCH, TRUTH_UNKNOWN, place);
        else if (token_is_any(&lexer->token, "IF WHILE"))
            read_branch(script);
        else if (script_at_block(lexer))
            read_block_edge(script);
        else
            read_simple_statement(script);
    }
    if (batch->depth > 0 && batch->has_route_statement)
        script_fail(script, top(script)->place, "the batch ends before this block does");
}

static bool read_connect(struct script *script)
{
    struct import *import = script->import;
    const struct token *token = &script->lexer.token;
    struct error cause;
    if (script->batch.has_route_statement)
        return script_give_up(script, token->place,
                              "no GO parts this :connect from the route statement before it");
    if (script->has_route_statement && !script->first_server)
        return script_give_up(script, token->place,
                              "the route statements before this :connect name no server");
    bool must_be_known = import->connect || script->first_server;
    if (must_be_known && (sqlcmd_has_unset_variable(script->first_server ?: "", &cause) ||
                          sqlcmd_has_unset_variable(token->text, &cause)))
        return script_give_up(script, token->place, "%s", cause.text);
    if (!script->first_server &&
        !(script->first_server = region_copy_string(&script->lexer.sqlcmd.region, token->text)))
        return script_fail(script, token->place, "out of memory");
    if (!import->connect && strcasecmp(script->first_server, token->text) != 0)
        return sqlcmd_fail(&script->lexer.sqlcmd, token->place,
                           "the script connects to \"%s\" and to \"%s\"; pick one with --connect, "
                           "or with connect= on <include>",
                           text_escape_string(script->first_server).text,
                           text_escape_string(token->text).text);

    script->is_other_server = import->connect && strcasecmp(import->connect, token->text) != 0;
    import->has_met_connect |= !script->is_other_server;
    script->database = import->database ?: "msdb";
    script->execution = (struct reach){TRUTH_YES, 0};
    return true;
}

bool script_read(struct import *import, struct source *source, struct error *error)
{
    struct script *script = calloc(1, sizeof *script);
    if (!script)
        return error_set(error, "out of memory");
    script->import = import;
    script->database = import->database ?: "msdb";
    script->execution.truth = TRUTH_YES;

    struct lexer *lexer = &script->lexer;
    for (lexer_start(lexer, import, source, error); lexer->token.kind != TOKEN_END;
         lexer_advance(lexer)) {
        read_batch(script);
        if (lexer->token.kind == TOKEN_CONNECT)
            read_connect(script);
    }
    bool is_read = !lexer->sqlcmd.has_failed;
    lexer_stop(lexer);
    for (size_t i = 0; i < ARRAY_SIZE(script->indexes); i++)
        dictionary_free(&script->indexes[i]);
    free(script->values.bytes);
    free(script);
    return is_read;
}

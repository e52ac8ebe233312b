/* Cuts T-SQL into tokens, and looks one ahead. Private to lib/import. One thread at a time. */
#pragma once

#include "import/sqlcmd.h"

enum token_kind {
    TOKEN_WORD,   /* also a number or an @variable */
    TOKEN_QUOTED, /* [name] or "name" */
    TOKEN_STRING,
    TOKEN_SYMBOL,
    /* The rest end a batch. */
    TOKEN_GO,
    TOKEN_CONNECT, /* its text is the server */
    TOKEN_END,     /* also after a failure */
};

struct token {
    enum token_kind kind;
    struct place place;
    const char *text; /* without quotes or escapes */
    char keyword[16]; /* a short word in upper case, or a symbol; else empty */
    char note[64];    /* a short comment that stands just before it, without its marks */
    struct buffer buffer;
};

struct lexer {
    struct sqlcmd sqlcmd;
    struct token token, next;
    int parentheses; /* opened and not closed, before `token` */
    const char *at, *end;
};

void lexer_start(struct lexer *lexer, const struct import *import, struct source *source,
                 struct error *error);
void lexer_stop(struct lexer *lexer);

void lexer_advance(struct lexer *lexer);

static inline bool token_is(const struct token *token, const char *keyword)
{
    return strcmp(token->keyword, keyword) == 0;
}

static inline bool token_ends_batch(const struct token *token)
{
    return token->kind >= TOKEN_GO;
}

static inline bool token_is_name(const struct token *token)
{
    return token->kind == TOKEN_QUOTED || (token->kind == TOKEN_WORD && *token->text != '@');
}

/* `keywords` has a space between each two. */
bool token_is_any(const struct token *token, const char *keywords);

/* Whether a statement can begin with it. */
bool token_is_verb(const struct token *token);

/* Advances if the token is this keyword. */
bool lexer_take(struct lexer *lexer, const char *keyword);

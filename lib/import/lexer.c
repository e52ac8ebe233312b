#include "import/lexer.h"

#include <stdio.h>
#include <stdlib.h>

static bool read_on(struct lexer *lexer, struct place opened, const char *what)
{
    if (sqlcmd_read_line(&lexer->sqlcmd, true) != SQLCMD_TEXT)
        return sqlcmd_fail(&lexer->sqlcmd, opened, "%s that starts here is never closed", what);
    lexer->at = lexer->sqlcmd.line.start;
    lexer->end = lexer->sqlcmd.line.end;
    return true;
}

static bool append(struct lexer *lexer, const char *bytes, size_t length)
{
    return buffer_append(&lexer->next.buffer, bytes, length) ||
           sqlcmd_fail(&lexer->sqlcmd, lexer->sqlcmd.place, "out of memory");
}

/* Text pasted from the web brings no-break and zero-width spaces, in UTF-8 or a code page. */
static size_t space_length(const char *text, bool follows_high_byte)
{
    const unsigned char *at = (const unsigned char *)text;
    if (at[0] < 0x80)
        return at[0] <= ' ' && at[0] != SQLCMD_UNSET_START && at[0] != SQLCMD_UNSET_END;
    if (at[0] == 0xa0)
        return !follows_high_byte;
    if (at[0] == 0xc2 && at[1] == 0xa0)
        return 2;
    bool is_typographic =
        at[0] == 0xe2 && at[1] == 0x80 && ((at[2] >= 0x80 && at[2] <= 0x8b) || at[2] == 0xaf);
    return is_typographic || strncmp(text, "\xe3\x80\x80", 3) == 0 ||
                   strncmp(text, "\xef\xbb\xbf", 3) == 0
               ? 3
               : 0;
}

static bool is_word_byte(const char *at, bool follows_high_byte)
{
    unsigned char byte = (unsigned char)*at;
    if (byte >= 0x80)
        return space_length(at, follows_high_byte) == 0;
    return ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z') || (byte >= '0' && byte <= '9') ||
           byte == '_' || byte == '@' || byte == '#' || byte == '$' || byte == SQLCMD_UNSET_START ||
           byte == SQLCMD_UNSET_END;
}

static bool skip_block_comment(struct lexer *lexer)
{
    struct place opened = lexer->sqlcmd.place;
    const char *start = lexer->at += 2;
    for (size_t depth = 1; depth > 0;) {
        if (lexer->at == lexer->end) {
            start = NULL;
            if (!read_on(lexer, opened, "the comment"))
                return false;
        } else if (lexer->at[0] == '/' && lexer->at[1] == '*') {
            depth++;
            lexer->at += 2;
        } else if (lexer->at[0] == '*' && lexer->at[1] == '/') {
            depth--;
            lexer->at += 2;
        } else {
            lexer->at++;
        }
    }
    struct span note = start ? span_trim((struct span){start, lexer->at - 2}) : (struct span){0};
    if (start && span_length(note) < sizeof lexer->next.note)
        *(char *)mempcpy(lexer->next.note, note.start, span_length(note)) = '\0';
    return true;
}

/* The closing quote is written twice to stand for itself. */
static bool read_quoted(struct lexer *lexer, char quote)
{
    struct buffer *text = &lexer->next.buffer;
    for (lexer->at++;;) {
        const char *close = memchr(lexer->at, quote, (size_t)(lexer->end - lexer->at));
        if (!append(lexer, lexer->at, (size_t)((close ?: lexer->end) - lexer->at)))
            return false;
        if (close) {
            lexer->at = close + 1;
            if (*lexer->at != quote)
                return true;
            append(lexer, lexer->at++, 1);
            continue;
        }
        /* A backslash at the end of a line joins a string's lines. */
        if (quote == '\'' && lexer->end > lexer->at && lexer->end[-1] == '\\')
            text->bytes[--text->length] = '\0';
        else
            append(lexer, "\n", 1);
        if (!read_on(lexer, lexer->next.place, quote == '\'' ? "the string" : "the quoted name"))
            return false;
    }
}

static enum token_kind read_word_or_symbol(struct lexer *lexer)
{
    const char *start = lexer->at++;
    bool is_word = is_word_byte(start, false);
    while (is_word && is_word_byte(lexer->at, lexer->at[-1] & 0x80))
        lexer->at++;
    if ((*start == '<' && *lexer->at == '>') || (strchr("<>!", *start) && *lexer->at == '='))
        lexer->at++;

    size_t length = (size_t)(lexer->at - start);
    char *keyword = lexer->next.keyword;
    for (size_t i = 0; i < length && length < sizeof lexer->next.keyword; i++)
        *keyword++ = (char)(start[i] >= 'a' && start[i] <= 'z' ? start[i] - 'a' + 'A' : start[i]);
    *keyword = '\0';
    append(lexer, start, length);
    return is_word ? TOKEN_WORD : TOKEN_SYMBOL;
}

static enum token_kind read_token(struct lexer *lexer)
{
    if ((lexer->at[0] == 'N' || lexer->at[0] == 'n') && lexer->at[1] == '\'')
        lexer->at++;
    switch (*lexer->at) {
    case '\'':
        return read_quoted(lexer, '\'') ? TOKEN_STRING : TOKEN_END;
    case '"':
        return read_quoted(lexer, '"') ? TOKEN_QUOTED : TOKEN_END;
    case '[':
        return read_quoted(lexer, ']') ? TOKEN_QUOTED : TOKEN_END;
    default:
        return read_word_or_symbol(lexer);
    }
}

static enum token_kind scan(struct lexer *lexer)
{
    struct sqlcmd *sqlcmd = &lexer->sqlcmd;
    while (!sqlcmd->has_failed) {
        if (lexer->at == lexer->end) {
            enum sqlcmd_line kind = sqlcmd_read_line(sqlcmd, false);
            lexer->next.place = sqlcmd->place;
            if (kind == SQLCMD_CONNECT)
                append(lexer, sqlcmd->line.start, span_length(sqlcmd->line));
            if (kind != SQLCMD_TEXT)
                return kind == SQLCMD_GO        ? TOKEN_GO
                       : kind == SQLCMD_CONNECT ? TOKEN_CONNECT
                                                : TOKEN_END;
            lexer->at = sqlcmd->line.start;
            lexer->end = sqlcmd->line.end;
        } else if (space_length(lexer->at, false)) {
            lexer->at += space_length(lexer->at, false);
        } else if (lexer->at[0] == '-' && lexer->at[1] == '-') {
            lexer->at = lexer->end;
        } else if (lexer->at[0] == '/' && lexer->at[1] == '*') {
            skip_block_comment(lexer);
        } else {
            lexer->next.place = sqlcmd->place;
            return read_token(lexer);
        }
    }
    return TOKEN_END;
}

void lexer_advance(struct lexer *lexer)
{
    lexer->parentheses += token_is(&lexer->token, "(") - token_is(&lexer->token, ")");
    struct buffer spare = lexer->token.buffer;
    struct token *next = &lexer->next;
    lexer->token = *next;
    next->buffer = (struct buffer){spare.bytes, 0, spare.size};
    next->keyword[0] = next->note[0] = '\0';
    next->kind = scan(lexer);
    next->text = next->buffer.length ? next->buffer.bytes : "";
}

bool lexer_take(struct lexer *lexer, const char *keyword)
{
    if (!token_is(&lexer->token, keyword))
        return false;
    lexer_advance(lexer);
    return true;
}

bool token_is_any(const struct token *token, const char *keywords)
{
    size_t length = strlen(token->keyword);
    for (const char *at = keywords; length && (at = strstr(at, token->keyword)); at++)
        if ((at == keywords || at[-1] == ' ') && (at[length] == ' ' || at[length] == '\0'))
            return true;
    return false;
}

bool token_is_verb(const struct token *token)
{
    return token_is_any(
        token, "ADD ALTER BACKUP BEGIN BREAK BULK CHECKPOINT CLOSE COMMIT CONTINUE CREATE DBCC "
               "DEALLOCATE DECLARE DELETE DENY DISABLE DROP ENABLE END EXEC EXECUTE FETCH GET "
               "GOTO GRANT IF INSERT KILL MERGE MOVE OPEN PRINT RAISERROR RECEIVE RECONFIGURE "
               "RESTORE RETURN REVERT REVOKE ROLLBACK SAVE SELECT SEND SET SETUSER SHUTDOWN THROW "
               "TRUNCATE UPDATE USE WAITFOR WHILE WITH");
}

void lexer_start(struct lexer *lexer, const struct import *import, struct source *source,
                 struct error *error)
{
    *lexer = (struct lexer){0};
    sqlcmd_start(&lexer->sqlcmd, import, source, error);
    lexer->next.place = lexer->sqlcmd.place;
    lexer_advance(lexer);
    lexer_advance(lexer);
}

void lexer_stop(struct lexer *lexer)
{
    free(lexer->token.buffer.bytes);
    free(lexer->next.buffer.bytes);
    sqlcmd_stop(&lexer->sqlcmd);
}

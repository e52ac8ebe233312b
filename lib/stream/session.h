/* What the files of lib/stream need of each other. The owning worker only. */
#pragma once

#include "stream/stream.h"

/* session.c */
void session_fail(struct tls_session *session, const char *cause);

/* records.c */
bool records_write_to_tcp(struct tls_pipe *pipe, const void *bytes, size_t length);
/* Returns how many of the bytes it took. */
uint32_t records_read(struct tls_session *session, const uint8_t *bytes, uint32_t length);
/* Reads what has had to wait, and passes on a FIN once nothing does. */
void records_catch_up(struct tls_session *session);
/* Returns whether all that was written is in records now. */
bool records_seal(struct tls_session *session, bool short_ones_too);
void records_take_acknowledged(struct tls_session *session);

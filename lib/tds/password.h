/* A login's password, from its file. No error quotes it. Any thread. */
#pragma once

#include <time.h>

#include "base/error.h"

enum {
    TDS_MAX_PASSWORD = 128, /* bytes of UTF-8; FreeTDS takes no more */
};

/* Wipe it with explicit_bzero() after use. */
struct tds_password {
    char text[TDS_MAX_PASSWORD + 1];
    struct timespec modified; /* of the file */
};

/* Takes one line of UTF-8. A byte order mark and the line ends after it are ignored. */
bool tds_password_read(const char *path, struct tds_password *password, struct error *error);

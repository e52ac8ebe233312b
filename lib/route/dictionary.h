/*
 * Finds a pointer by a key, for the code that reads and examines whole tables. A key is some bytes
 * within a scope, which is any pointer or NULL. An all-zero dictionary is empty, and one that is in
 * use must not move. One thread may add; any may read a dictionary that nobody is adding to.
 */
#pragma once

#include "route/index.h"

struct dictionary {
    bool ignores_case; /* then keys are UTF-8; set it before the first is added */
    struct index index;
    struct index_secret secret;
    struct region region;
};

/* NULL if there is none. */
void *dictionary_find(const struct dictionary *dictionary, const void *scope, const void *key,
                      size_t length);

/* Where the key's value is kept, which is NULL for a new key. Returns NULL if memory runs out. */
void **dictionary_enter(struct dictionary *dictionary, const void *scope, const void *key,
                        size_t length);

void dictionary_free(struct dictionary *dictionary);

#include "stream/heap.h"

#include <malloc.h>
#include <openssl/crypto.h>
#include <stdlib.h>

#include "base/compiler.h"

static _Thread_local int64_t balance;

static void *resize(void *block, size_t size, const char *file UNUSED, int line UNUSED)
{
    int64_t before = (int64_t)malloc_usable_size(block);
    void *resized = realloc(block, MAX(size, 1));
    if (resized)
        balance += (int64_t)malloc_usable_size(resized) - before;
    return resized;
}

static void *allocate(size_t size, const char *file, int line)
{
    return resize(NULL, size, file, line);
}

static void release(void *block, const char *file UNUSED, int line UNUSED)
{
    balance -= (int64_t)malloc_usable_size(block);
    free(block);
}

/* OpenSSL takes these only before its first allocation. */
__attribute__((constructor)) static void install(void)
{
    if (!CRYPTO_set_mem_functions(allocate, resize, release))
        abort();
}

int64_t tls_heap_balance(void)
{
    return balance;
}

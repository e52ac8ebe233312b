/* Follows what OpenSSL takes from the ordinary heap, so that it can be limited. Any thread. */
#pragma once

#include <stdint.h>

/* The bytes that OpenSSL has allocated on this thread, less those that it has freed on it. */
int64_t tls_heap_balance(void);

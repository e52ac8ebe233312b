/* Hints to the compiler, for code that does not include DPDK. Any thread. */
#pragma once

#include <stddef.h>
#include <sys/param.h> /* MIN, MAX, roundup, howmany */

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define UNUSED __attribute__((unused))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NOT_INLINE __attribute__((noinline))
#define COLD __attribute__((cold, noinline))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

/* For a structure that lies over received bytes, at any alignment. */
#define WIRE_LAYOUT __attribute__((packed, may_alias))

#define CACHE_LINE 64

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

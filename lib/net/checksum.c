#include "net/checksum.h"

enum {
    VECTOR_SIZE = 32,
};

typedef uint32_t vector __attribute__((vector_size(VECTOR_SIZE), aligned(1), may_alias));

static uint64_t sum_short(const uint8_t *bytes, uint32_t length)
{
    uint64_t sum = 0;
    for (; length >= 4; bytes += 4, length -= 4) {
        uint32_t word;
        memcpy(&word, bytes, sizeof word);
        sum += word;
    }
    for (uint32_t i = 0; i < length; i++)
        sum += (uint32_t)bytes[i] << (8 * i);
    return sum;
}

/*
 * Each lane adds whole words, wrapping, and their upper halves apart. The sum of the lower halves
 * follows from those two at the end, which saves masking them in the loop.
 */
static ALWAYS_INLINE uint64_t sum_long(const uint8_t *bytes, uint32_t length)
{
    static const uint64_t tail_masks[] = {0, 0, 0, 0, ~0ULL, ~0ULL, ~0ULL, ~0ULL};
    uint32_t even_length = length & ~1U;
    const uint8_t *end = bytes + even_length;

    /* The last vector overlaps the others, so that no branch depends on the tail's length. */
    vector words = *(const vector *)(end - VECTOR_SIZE) &
                   *(const vector *)((const uint8_t *)tail_masks + even_length % VECTOR_SIZE);
    vector highs = words >> 16;
    const vector *next = (const vector *)bytes;
    uint32_t left = even_length / VECTOR_SIZE;
    for (; left >= 4; left -= 4, next += 4) {
        words += (next[0] + next[1]) + (next[2] + next[3]);
        highs += ((next[0] >> 16) + (next[1] >> 16)) + ((next[2] >> 16) + (next[3] >> 16));
    }
    for (; left > 0; left--, next++) {
        words += *next;
        highs += *next >> 16;
    }

    vector halves = words - (highs << 16) + highs;
    uint32_t sum = length & 1 ? *end : 0;
    for (int lane = 0; lane < VECTOR_SIZE / 4; lane++)
        sum += halves[lane];
    return sum;
}

#ifdef __x86_64__
/* The generic tuning would split each unaligned load in two. */
__attribute__((target("avx2,tune=haswell"))) static uint64_t sum_long_avx2(const uint8_t *bytes,
                                                                           uint32_t length)
{
    return sum_long(bytes, length);
}
#endif

uint64_t checksum_sum(const void *bytes, uint32_t length)
{
    if (length < VECTOR_SIZE)
        return sum_short(bytes, length);
#ifdef __x86_64__
    if (LIKELY(__builtin_cpu_supports("avx2")))
        return sum_long_avx2(bytes, length);
#endif
    return sum_long(bytes, length);
}

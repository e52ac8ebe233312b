#include "net/checksum.h"

#ifdef __x86_64__
/* The generic tuning would split each unaligned load in two. */
#define WITH_AVX2 __attribute__((target("avx2,tune=haswell")))
#define HAS_AVX2 __builtin_cpu_supports("avx2")
#else
#define WITH_AVX2
#define HAS_AVX2 false
#endif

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
static ALWAYS_INLINE uint64_t sum_long(uint8_t *copy, const uint8_t *bytes, uint32_t length,
                                       bool copies)
{
    static const uint64_t tail_masks[] = {0, 0, 0, 0, ~0ULL, ~0ULL, ~0ULL, ~0ULL};
    size_t even_length = length & ~1U;
    size_t tail = even_length % VECTOR_SIZE;

    /* The last vector overlaps the others, so that no branch depends on the tail's length. */
    vector words = *(const vector *)(bytes + even_length - VECTOR_SIZE) &
                   *(const vector *)((const uint8_t *)tail_masks + tail);
    vector highs = words >> 16;
    const vector *from = (const vector *)bytes;
    const vector *end = from + even_length / VECTOR_SIZE;
    vector *to = (vector *)copy;
    for (; end - from >= 4; from += 4) {
        vector a = from[0], b = from[1], c = from[2], d = from[3];
        if (copies)
            *to++ = a, *to++ = b, *to++ = c, *to++ = d;
        words += (a + b) + (c + d);
        highs += ((a >> 16) + (b >> 16)) + ((c >> 16) + (d >> 16));
    }
    for (; from < end; from++) {
        if (copies)
            *to++ = *from;
        words += *from;
        highs += *from >> 16;
    }
    if (copies)
        *(vector *)(copy + length - VECTOR_SIZE) = *(const vector *)(bytes + length - VECTOR_SIZE);

    vector halves = words - (highs << 16) + highs;
    uint32_t sum = bytes[length - 1] * (length & 1);
    for (int lane = 0; lane < VECTOR_SIZE / 4; lane++)
        sum += halves[lane];
    return sum;
}

WITH_AVX2 static uint64_t sum_avx2(const uint8_t *bytes, uint32_t length)
{
    return sum_long(NULL, bytes, length, false);
}

WITH_AVX2 static uint64_t copy_avx2(uint8_t *copy, const uint8_t *bytes, uint32_t length)
{
    return sum_long(copy, bytes, length, true);
}

uint64_t checksum_sum(const void *bytes, uint32_t length)
{
    if (length < VECTOR_SIZE)
        return sum_short(bytes, length);
    return LIKELY(HAS_AVX2) ? sum_avx2(bytes, length) : sum_long(NULL, bytes, length, false);
}

uint64_t checksum_copy(void *copy, const void *bytes, uint32_t length)
{
    if (UNLIKELY(length < VECTOR_SIZE))
        return sum_short(memcpy(copy, bytes, length), length);
    return LIKELY(HAS_AVX2) ? copy_avx2(copy, bytes, length) : sum_long(copy, bytes, length, true);
}

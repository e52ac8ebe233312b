#include "net/checksum.h"

#ifdef __x86_64__
#include <immintrin.h>

/* VBMI2 marks the processors that keep their clock rate on 512-bit vectors. */
#define HAS_AVX512 __builtin_cpu_supports("avx512vbmi2")
#define WITH_AVX512 __attribute__((target("avx512bw,bmi2")))
/* The generic tuning would split each unaligned load in two. */
#define WITH_AVX2 __attribute__((target("avx2,tune=haswell")))
#define HAS_AVX2 __builtin_cpu_supports("avx2")
#else
#define WITH_AVX2
#define HAS_AVX2 false
#endif

enum {
    VECTOR_SIZE = 32,
    LEAST_FOR_AVX512 = 3 * CACHE_LINE,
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

#ifdef __x86_64__
/*
 * The same sums, over more than a cache line. Masks cut both ends, so that each vector is one line
 * of the copy, or else of the bytes.
 */
WITH_AVX512 static ALWAYS_INLINE uint64_t sum_lines(uint8_t *copy, const uint8_t *bytes,
                                                    uint32_t length, bool copies)
{
    ptrdiff_t skew = (ptrdiff_t)((uintptr_t)(copies ? copy : bytes) % CACHE_LINE);
    ptrdiff_t last = ((skew + length - 1) & -CACHE_LINE) - skew;
    uint64_t first_mask = UINT64_MAX << skew;
    uint64_t last_mask = UINT64_MAX >> (last + CACHE_LINE - length);
    __m512i first_line = _mm512_maskz_loadu_epi8(first_mask, bytes - skew);
    __m512i last_line = _mm512_maskz_loadu_epi8(last_mask, bytes + last);
    __m512i words = _mm512_add_epi32(first_line, last_line);
    __m512i highs =
        _mm512_add_epi32(_mm512_srli_epi32(first_line, 16), _mm512_srli_epi32(last_line, 16));
    if (copies) {
        _mm512_mask_storeu_epi8(copy - skew, first_mask, first_line);
        _mm512_mask_storeu_epi8(copy + last, last_mask, last_line);
    }
    for (ptrdiff_t at = CACHE_LINE - skew; at < last; at += CACHE_LINE) {
        __m512i line = _mm512_loadu_si512(bytes + at);
        if (copies)
            _mm512_store_si512(copy + at, line);
        words = _mm512_add_epi32(words, line);
        highs = _mm512_add_epi32(highs, _mm512_srli_epi32(line, 16));
    }
    __m512i lows = _mm512_sub_epi32(words, _mm512_slli_epi32(highs, 16));
    return checksum_at_offset((uint32_t)_mm512_reduce_add_epi32(_mm512_add_epi32(lows, highs)),
                              (uint32_t)skew);
}

WITH_AVX512 static uint64_t sum_avx512(const uint8_t *bytes, uint32_t length)
{
    return sum_lines(NULL, bytes, length, false);
}

WITH_AVX512 static uint64_t copy_avx512(uint8_t *copy, const uint8_t *bytes, uint32_t length)
{
    return sum_lines(copy, bytes, length, true);
}
#endif

uint64_t checksum_sum(const void *bytes, uint32_t length)
{
#ifdef __x86_64__
    if (HAS_AVX512 && length >= LEAST_FOR_AVX512)
        return sum_avx512(bytes, length);
#endif
    if (length < VECTOR_SIZE)
        return sum_short(bytes, length);
    return LIKELY(HAS_AVX2) ? sum_avx2(bytes, length) : sum_long(NULL, bytes, length, false);
}

uint64_t checksum_copy(void *copy, const void *bytes, uint32_t length)
{
#ifdef __x86_64__
    if (HAS_AVX512 && length >= LEAST_FOR_AVX512)
        return copy_avx512(copy, bytes, length);
#endif
    if (UNLIKELY(length < VECTOR_SIZE))
        return sum_short(memcpy(copy, bytes, length), length);
    return LIKELY(HAS_AVX2) ? copy_avx2(copy, bytes, length) : sum_long(copy, bytes, length, true);
}

/* Time and chance, for the simulator and the product alike. */
#include <rte_cycles.h>
#include <rte_random.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

#include "sim.h"

enum {
    FIRST_DATE = 1900000000,
    SEQUENCE_TICKS_PER_MS = 250, /* RFC 6528 */
};

struct sim sim;
int sim_verbosity;
uint64_t sim_sights[SIGHT_COUNT];
uint8_t sim_noise[SIM_NOISE_LENGTH];

void sim_begin(uint64_t seed)
{
    sim = (struct sim){.seed = seed};
    memset(sim_sights, 0, sizeof sim_sights);
    /* The product draws source ports from the same stream. */
    rte_srand(XXH3_64bits(&seed, sizeof seed));
}

uint32_t sim_below(uint32_t bound)
{
    return (uint32_t)rte_rand_max(bound);
}

void sim_fill(void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)rte_rand();
}

uint32_t sim_scale(uint32_t most)
{
    uint32_t bound = most >> sim_below(32 - (uint32_t)__builtin_clz(most));
    return bound - sim_below(howmany(bound, 2));
}

int64_t sim_date(uint64_t at)
{
    return FIRST_DATE + (int64_t)((at - sim.began_at) / MS_PER_S);
}

void sim_digest(const void *bytes, size_t length)
{
    sim.digest = XXH3_64bits_withSeed(bytes, length, sim.digest + sim.now);
}

static PRINTF_LIKE(1, 0) void print(const char *format, va_list arguments)
{
    printf("%7" PRIu64 " ms: ", sim.now - sim.began_at);
    vprintf(format, arguments);
    putchar('\n');
}

void sim_tell(const char *format, ...)
{
    if (sim_verbosity == 0)
        return;
    va_list arguments;
    va_start(arguments, format);
    print(format, arguments);
    va_end(arguments);
}

void sim_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("seed %" PRIu64 " failed at ", sim.seed);
    print(format, arguments);
    va_end(arguments);
    fflush(stdout);
    _exit(1);
}

uint64_t __wrap_clock_cycles(void)
{
    return sim.now * (rte_get_timer_hz() / MS_PER_S);
}

time_t __wrap_time(time_t *out)
{
    time_t date = sim_date(sim.now);
    return out ? *out = date : date;
}

void __wrap_arc4random_buf(void *bytes, size_t length)
{
    sim_fill(bytes, length);
}

int __real_crypto_shorthash_siphash24(uint8_t *out, const uint8_t *in, unsigned long long length,
                                      const uint8_t *key);

/*
 * TCP adds its clock to this hash for a connection's first sequence number and timestamp. By luck
 * alone, one connection in 100,000 would wrap. The input ends in all ones unless it is a cookie's.
 */
int __wrap_crypto_shorthash_siphash24(uint8_t *out, const uint8_t *in, unsigned long long length,
                                      const uint8_t *key)
{
    int result = __real_crypto_shorthash_siphash24(out, in, length, key);
    if (!sim.wraps_sequences || memcmp(in + length - 4, "\xff\xff\xff\xff", 4) != 0)
        return result;
    uint32_t offsets[2];
    memcpy(offsets, out, sizeof offsets);
    /* With the same numbers twice, late copies of a connection's packets would open it again. */
    uint32_t uses = sim.sequence_uses[offsets[0] % ARRAY_SIZE(sim.sequence_uses)]++;
    offsets[0] =
        (uint32_t)(-sim.now * SEQUENCE_TICKS_PER_MS - (offsets[0] % 65536 >> out[2] % 16)) - uses;
    offsets[1] = (uint32_t)(-sim.began_at - offsets[1] % 2048);
    memcpy(out, offsets, sizeof offsets);
    return result;
}

/* Linked in place of the C library's arc4random_buf, so that an input replays. */
#include "fuzz.h"

static uint64_t state;

void fuzz_restart_random(void)
{
    state = 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
void arc4random_buf(void *buffer, size_t size)
{
    for (uint8_t *byte = buffer; size > 0; size--) {
        state = state * 6364136223846793005U + 1;
        *byte++ = (uint8_t)(state >> 56);
    }
}

/* What the fuzz targets share: libFuzzer's entry points, a check, and a reader of the input. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"

/* NOLINTBEGIN(readability-identifier-naming): libFuzzer's names */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
/* NOLINTEND(readability-identifier-naming) */

#define REQUIRE(condition)                                                                         \
    ((condition)                                                                                   \
         ? (void)0                                                                                 \
         : (fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), abort()))

/* Random bytes follow one fixed series, which this starts again. */
void fuzz_restart_random(void);

struct input {
    const uint8_t *bytes;
    size_t size;
};

/* As many of the next `size` bytes as there are. */
static inline struct input input_take(struct input *input, size_t size)
{
    struct input piece = {input->bytes, MIN(size, input->size)};
    input->bytes += piece.size;
    input->size -= piece.size;
    return piece;
}

/* Little-endian. Past the end, all bytes are zero. */
static inline uint32_t input_number(struct input *input, size_t size)
{
    uint32_t number = 0;
    struct input piece = input_take(input, size);
    memcpy(&number, piece.bytes, piece.size);
    return number;
}

/* A copy for free(), with no room to spare, so that ASan sees a read past its end. */
static inline void *input_copy(struct input input)
{
    void *copy = malloc(input.size ?: 1);
    REQUIRE(copy);
    return memcpy(copy, input.bytes, input.size);
}

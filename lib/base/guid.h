/* Broker instances and conversation ids. All zero means none. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* In the order that the digits are printed. */
struct guid {
    uint8_t bytes[16];
};

struct guid_text {
    char text[37];
};

static inline bool guid_equal(const struct guid *a, const struct guid *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

static inline bool guid_is_none(const struct guid *guid)
{
    uint64_t halves[2];
    memcpy(halves, guid, sizeof halves);
    return (halves[0] | halves[1]) == 0;
}

/* Takes 8-4-4-4-12 hexadecimal digits in either case. */
bool guid_parse(const char *text, struct guid *guid);

/* Lower case. */
struct guid_text guid_format(const struct guid *guid);

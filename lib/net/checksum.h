/* The Internet checksum (RFC 1071). Sums are in memory byte order, like the fields. Any thread. */
#pragma once

#include <netinet/in.h>
#include <stdint.h>

#include "net/flow.h"

/* An unfolded sum of at most 65,535 bytes. Sums of ranges at even offsets may be added. */
uint64_t checksum_sum(const void *bytes, uint32_t length);

/* The same for a TCP header, which is nearly always 32 bytes long. */
static inline uint64_t checksum_header(const void *header, uint32_t length)
{
    typedef uint32_t word __attribute__((aligned(1), may_alias));
    const word *words = header;
    uint64_t sum = (uint64_t)words[0] + words[1] + words[2] + words[3] + words[4];
    if (LIKELY(length == 32))
        return sum + words[5] + words[6] + words[7];
    return sum + checksum_sum(words + 5, length - 20);
}

/* The same, while copying the bytes. */
uint64_t checksum_copy(void *copy, const void *bytes, uint32_t length);

/* A range's sum as it counts from `offset`: a shift by a byte moves it to an odd one. */
static inline uint64_t checksum_at_offset(uint64_t sum, uint32_t offset)
{
    return sum << offset % 2 * 8;
}

/* The value to store in a header. It is zero for data whose checksum is right. */
static inline uint16_t checksum_finish(uint64_t sum)
{
    uint32_t low = (uint32_t)sum;
    uint32_t folded = low + (uint32_t)(sum >> 32);
    folded += folded < low;
    folded += (folded << 16) | (folded >> 16);
    return (uint16_t) ~(folded >> 16);
}

static inline uint64_t checksum_pseudo_header(const struct flow_key *key, uint8_t protocol,
                                              uint32_t length)
{
    uint64_t sum = (uint64_t)key->remote.words[3] + key->local.words[3] + htonl(protocol + length);
    if (UNLIKELY(flow_is_v6(key)))
        for (int i = 0; i < 3; i++)
            sum += (uint64_t)key->remote.words[i] + key->local.words[i];
    return sum;
}

static inline uint64_t checksum_tcp_pseudo_header(const struct flow_key *key, uint32_t length)
{
    return checksum_pseudo_header(key, IPPROTO_TCP, length);
}

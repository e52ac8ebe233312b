/* TCP options (RFC 9293, 7323, 2018), read and written. No shared state. */
#pragma once

#include "net/segment.h"
#include "tcp/scoreboard.h"

enum {
    TCP_MAX_SACK_BLOCKS = 4,
    TCP_TIMESTAMPS_LENGTH = 12,
    /* Two NOPs, kind and length: how nearly every sender lays out timestamps. */
    TCP_TIMESTAMPS_PREFIX = 0x0101080a,
};

struct tcp_options {
    uint32_t ts_value;
    uint32_t ts_echo;
    uint16_t mss;       /* 0 for none */
    uint8_t mss_offset; /* of its value, among the options that were read */
    uint8_t scale;
    uint8_t sack_count;
    bool has_timestamps;
    bool has_scale;
    bool permits_sack;
    struct seq_range sacks[TCP_MAX_SACK_BLOCKS];
};

struct WIRE_LAYOUT tcp_timestamps {
    uint32_t prefix;
    uint32_t value;
    uint32_t echo;
};

/* Unknown options are skipped, and one of a wrong length ends the list. */
void tcp_options_parse_any(const uint8_t *bytes, uint32_t length, struct tcp_options *options);

/* Sets only the timestamps' fields. False unless the header has no other option. */
static ALWAYS_INLINE bool tcp_options_parse_usual(const struct tcp_header *header,
                                                  struct tcp_options *options)
{
    const struct tcp_timestamps *stamps = (const void *)(header + 1);
    uint32_t length = tcp_header_length(header) - (uint32_t)sizeof *header;
    options->has_timestamps = false;
    options->ts_value = options->ts_echo = 0;
    if (LIKELY(length == sizeof *stamps && stamps->prefix == htonl(TCP_TIMESTAMPS_PREFIX))) {
        options->has_timestamps = true;
        options->ts_value = ntohl(stamps->value);
        options->ts_echo = ntohl(stamps->echo);
        return true;
    }
    return length == 0;
}

static inline void tcp_options_parse(const struct tcp_header *header, struct tcp_options *options)
{
    memset(options, 0, offsetof(struct tcp_options, sacks));
    if (!tcp_options_parse_usual(header, options))
        tcp_options_parse_any((const uint8_t *)(header + 1),
                              tcp_header_length(header) - (uint32_t)sizeof *header, options);
}

/* Writes all but the timestamps, and returns the length, a multiple of four. */
uint32_t tcp_options_write_rare(uint8_t *out, const struct tcp_options *options);

/* The caller sees to it that they fit in 40 bytes. */
static inline uint32_t tcp_options_write(uint8_t *out, const struct tcp_options *options)
{
    uint32_t length = 0;
    if (options->has_timestamps) {
        *(struct tcp_timestamps *)out = (struct tcp_timestamps){
            htonl(TCP_TIMESTAMPS_PREFIX), htonl(options->ts_value), htonl(options->ts_echo)};
        length = TCP_TIMESTAMPS_LENGTH;
    }
    if (UNLIKELY(options->mss != 0 || options->sack_count != 0))
        length += tcp_options_write_rare(out + length, options);
    return length;
}

#include "tcp/options.h"

enum option_kind {
    OPTION_END,
    OPTION_NOP,
    OPTION_MSS,
    OPTION_SCALE,
    OPTION_SACK_PERMITTED,
    OPTION_SACK,
    OPTION_TIMESTAMPS = 8,
};

enum {
    MAX_SCALE = 14,
};

static uint32_t read_word(const uint8_t *bytes)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return ntohl(word);
}

static uint8_t *write_word(uint8_t *out, uint32_t word)
{
    return mempcpy(out, &(uint32_t){htonl(word)}, sizeof word);
}

static void parse_one(uint8_t kind, const uint8_t *value, uint32_t length,
                      struct tcp_options *options)
{
    if (kind == OPTION_MSS && length == 2) {
        options->mss = (uint16_t)(value[0] << 8 | value[1]);
    } else if (kind == OPTION_SCALE && length == 1) {
        options->has_scale = true;
        options->scale = MIN(value[0], MAX_SCALE);
    } else if (kind == OPTION_SACK_PERMITTED && length == 0) {
        options->permits_sack = true;
    } else if (kind == OPTION_TIMESTAMPS && length == 8) {
        options->has_timestamps = true;
        options->ts_value = read_word(value);
        options->ts_echo = read_word(value + 4);
    } else if (kind == OPTION_SACK && length % 8 == 0) {
        options->sack_count = (uint8_t)MIN(length / 8, TCP_MAX_SACK_BLOCKS);
        for (unsigned i = 0; i < options->sack_count; i++, value += 8)
            options->sacks[i] = (struct seq_range){read_word(value), read_word(value + 4)};
    }
}

void tcp_options_parse_any(const uint8_t *bytes, uint32_t length, struct tcp_options *options)
{
    for (uint32_t at = 0; at < length && bytes[at] != OPTION_END;) {
        if (bytes[at] == OPTION_NOP) {
            at++;
            continue;
        }
        if (length - at < 2 || bytes[at + 1] < 2 || bytes[at + 1] > length - at)
            return;
        if (bytes[at] == OPTION_MSS && bytes[at + 1] == 4)
            options->mss_offset = (uint8_t)(at + 2);
        parse_one(bytes[at], bytes + at + 2, bytes[at + 1] - 2U, options);
        at += bytes[at + 1];
    }
}

static uint32_t word_of(uint32_t first, uint32_t second, uint32_t third, uint32_t fourth)
{
    return first << 24 | second << 16 | third << 8 | fourth;
}

uint32_t tcp_options_write_rare(uint8_t *out, const struct tcp_options *options)
{
    uint8_t *next = out;
    if (options->mss != 0)
        next = write_word(next, word_of(OPTION_MSS, 4, 0, 0) | options->mss);
    if (options->has_scale)
        next = write_word(next, word_of(OPTION_NOP, OPTION_SCALE, 3, options->scale));
    if (options->permits_sack)
        next = write_word(next, word_of(OPTION_NOP, OPTION_NOP, OPTION_SACK_PERMITTED, 2));
    if (options->sack_count != 0)
        next = write_word(
            next, word_of(OPTION_NOP, OPTION_NOP, OPTION_SACK, 2U + 8U * options->sack_count));
    for (unsigned i = 0; i < options->sack_count; i++)
        next = write_word(write_word(next, options->sacks[i].start), options->sacks[i].end);
    return (uint32_t)(next - out);
}

#include "net/merge.h"

#include "net/checksum.h"

enum {
    TCP_USUAL_HEADER = 32, /* with timestamps */
};

/* Plain data whose header differs from the first's in nothing but sequence number and PSH. */
static ALWAYS_INLINE bool continues(const struct tcp_header *first, uint32_t header_length,
                                    const struct segment *segment, uint32_t sequence)
{
    const struct tcp_header *header = segment->header;
    if (ntohl(header->sequence) != sequence || header->acknowledgement != first->acknowledgement ||
        header->data_offset != first->data_offset || (header->flags & ~TCP_PSH) != TCP_ACK ||
        header->window != first->window || segment->length == header_length)
        return false;
    return LIKELY(header_length == TCP_USUAL_HEADER)
               ? memcmp(header + 1, first + 1, TCP_USUAL_HEADER - sizeof *header) == 0
               : header_length == sizeof *header;
}

unsigned merge_segments(struct merged *merged, const struct segment *segments, unsigned count)
{
    const struct tcp_header *first = segments->header;
    uint32_t header_length = tcp_header_length(first);
    uint32_t start = ntohl(first->sequence) - header_length;
    uint32_t length = header_length;
    unsigned joined = 0;
    for (; joined < count; joined++) {
        const struct segment *segment = &segments[joined];
        const uint8_t *payload = (const uint8_t *)segment->header + header_length;
        uint32_t payload_length = segment->length - header_length;
        if (!continues(first, header_length, segment, start + length) ||
            length + payload_length > MERGE_ROOM)
            break;
        uint64_t sum = checksum_copy(merged->bytes + length, payload, payload_length) +
                       checksum_header(segment->header, header_length) +
                       checksum_tcp_pseudo_header(&segment->key, segment->length);
        if (UNLIKELY(checksum_finish(sum) != 0))
            break;
        length += payload_length;
    }
    memcpy(merged->bytes, first, header_length);
    merged->segment = *segments;
    merged->segment.header = (struct tcp_header *)merged->bytes;
    merged->segment.length = (uint16_t)length;
    return joined;
}

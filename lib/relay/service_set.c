#include "relay/service_set.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint32_t service_set_bit(const struct frame_message *frame)
{
    return XXH3_64bits(frame->names, frame->to_service_length) % (SERVICE_SET_WORDS * 64);
}

#include "frame/frame.h"

static const char hello_magic[4] = {'S', 'H', 'N', 'T'};

const char *frame_fault_text(enum frame_fault fault)
{
    static const char *const texts[] = {
        [FRAME_OK] = "no fault",
        [FRAME_NOT_HELLO] = "the first frame is no HELLO; SQL Server needs a passthrough listener",
        [FRAME_BAD_LENGTH] = "a frame is shorter than its type needs or longer than 65536 bytes",
        [FRAME_UNKNOWN_TYPE] = "unknown frame type",
        [FRAME_RESERVED_SET] = "byte 7 of a frame is not zero",
        [FRAME_BAD_NAME_LENGTH] = "a name is missing, over 768 bytes or longer than its frame",
        [FRAME_BAD_VERSION] = "HELLO offers version 0",
        [FRAME_OUT_OF_PLACE] = "a frame of a type that this side may not send here",
    };
    return texts[fault];
}

enum frame_fault frame_check_hello(const struct frame_hello *hello)
{
    if (hello->header.type != FRAME_HELLO || hello->header.length < sizeof *hello ||
        memcmp(hello->magic, hello_magic, sizeof hello_magic) != 0)
        return FRAME_NOT_HELLO;
    if (hello->version == 0)
        return FRAME_BAD_VERSION;
    if (hello->database_length > hello->header.length - sizeof *hello)
        return FRAME_BAD_NAME_LENGTH;
    return FRAME_OK;
}

enum frame_fault frame_check_role(const struct frame_role *role)
{
    if (role->header.length < sizeof *role)
        return FRAME_BAD_LENGTH;
    return role->header.length - sizeof *role > FRAME_MAX_NAME ? FRAME_BAD_NAME_LENGTH : FRAME_OK;
}

struct frame_hello frame_make_hello(uint8_t flags, uint16_t database_length)
{
    struct frame_hello hello = {
        .header = {.length = (uint32_t)sizeof hello + database_length,
                   .type = FRAME_HELLO,
                   .flags = flags},
        .version = FRAME_VERSION,
        .database_length = database_length,
    };
    memcpy(hello.magic, hello_magic, sizeof hello_magic);
    return hello;
}

struct frame_role *frame_make_role_query(union frame_role_room *room,
                                         const struct guid *broker_instance, const char *service,
                                         uint16_t service_length)
{
    room->frame.header = (struct frame_header){
        .length = (uint32_t)sizeof room->frame + service_length, .type = FRAME_ROLE_QUERY};
    room->frame.broker_instance = *broker_instance;
    room->frame.epoch = 0;
    memcpy(room->bytes + sizeof room->frame, service, service_length);
    return &room->frame;
}

struct frame_message *frame_make_message(union frame_message_room *room, enum frame_type type,
                                         const char *const names[4], const void *body,
                                         size_t body_length)
{
    room->frame =
        (struct frame_message){.header = {.type = (uint8_t)type, .hops_left = FRAME_INITIAL_HOPS},
                               .to_service_length = (uint16_t)strlen(names[0]),
                               .from_service_length = (uint16_t)strlen(names[1]),
                               .contract_length = (uint16_t)strlen(names[2]),
                               .message_type_length = (uint16_t)strlen(names[3])};
    assert(frame_body_offset(&room->frame) + body_length <= FRAME_MAX_LENGTH);
    char *end = room->bytes + sizeof room->frame;
    for (int i = 0; i < 4; i++)
        end = mempcpy(end, names[i], strlen(names[i]));
    end = mempcpy(end, body, body_length);
    room->frame.header.length = (uint32_t)(end - room->bytes);
    return &room->frame;
}

#include "client/inbox.h"

/* The type and the body follow, each with a terminator. */
struct WIRE_LAYOUT record {
    uint32_t body_length;
    uint16_t type_length;
};

static size_t size_of(const struct record *record)
{
    return sizeof *record + record->type_length + 1 + record->body_length + 1;
}

static bool begin_message(struct inbox *inbox, const struct frame_message *frame)
{
    struct record record = {wire_body_length(frame), frame->message_type_length};
    char *room = buffer_extend(&inbox->messages, size_of(&record));
    if (!room)
        return false;
    room = mempcpy(room, &record, sizeof record);
    room = mempcpy(room, wire_body(frame) - record.type_length, record.type_length);
    *room++ = '\0';
    *(char *)mempcpy(room, wire_body(frame), record.body_length) = '\0';
    inbox->unfinished = size_of(&record);
    return true;
}

static struct record *unfinished_record(const struct inbox *inbox)
{
    return (struct record *)(buffer_front(&inbox->messages) + inbox_waiting(inbox));
}

static bool continue_message(struct inbox *inbox, const struct frame_message *frame)
{
    uint32_t length = wire_body_length(frame);
    char *room = buffer_extend(&inbox->messages, length);
    if (!room)
        return false;
    *(char *)mempcpy(room - 1, wire_body(frame), length) = '\0';
    inbox->unfinished += length;
    unfinished_record(inbox)->body_length += length;
    return true;
}

bool inbox_add(struct inbox *inbox, const struct frame_message *frame)
{
    bool is_first = frame->fragment == 0;
    if (!is_first &&
        unfinished_record(inbox)->body_length + wire_body_length(frame) > SHUNT_MAX_MESSAGE)
        return false;
    /* Twice the window, because the sender may be acting on an ACK that another has overtaken. */
    if (inbox_waiting(inbox) >= 2 * WIRE_WINDOW ||
        !(is_first ? begin_message(inbox, frame) : continue_message(inbox, frame)))
        return true;

    if (frame->header.flags & FRAME_MORE_FRAGMENTS) {
        inbox->awaited.fragment++;
    } else {
        inbox->awaited = (struct wire_position){frame->sequence + 1, 0};
        inbox->unfinished = 0;
    }
    return true;
}

void inbox_deliver(struct inbox *inbox, struct shunt_event *event)
{
    const struct record *record = (const struct record *)buffer_front(&inbox->messages);
    event->kind = SHUNT_MESSAGE;
    event->sequence = inbox->delivered++;
    event->type = (const char *)(record + 1);
    event->body = event->type + record->type_length + 1;
    event->length = record->body_length;
    buffer_drop(&inbox->messages, size_of(record));
}

void inbox_discard(struct inbox *inbox)
{
    buffer_clear(&inbox->messages);
    inbox->unfinished = 0;
}

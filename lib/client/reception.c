/*
 * Where frames come in. For a dialog that it does not know, an endpoint keeps nothing until the
 * initiator returns a ticket that this very process offered. So a dialog opens once and in one
 * place, even among restarts and mirror partners that share a broker instance.
 */
#include "client/dialog.h"

static const char *from_service_of(const struct frame_message *frame)
{
    return (const char *)(frame + 1) + frame->to_service_length;
}

static const char *contract_of(const struct frame_message *frame)
{
    return from_service_of(frame) + frame->from_service_length;
}

/* An answer that finds no room is left out; the question will come again. */
static void answer(struct dialogs *dialogs, const struct frame_message *question, uint64_t way,
                   enum frame_type type, const void *body, uint32_t body_length)
{
    if (question->from_service_length == 0)
        return;
    uint32_t length = frame_body_offset(question) - question->message_type_length + body_length;
    struct frame_message *frame = dialogs->reserve(dialogs, way, length);
    if (!frame)
        return;
    uint8_t side = ~question->header.flags & FRAME_FROM_TARGET;
    uint8_t pinned = question->header.flags & FRAME_PINNED;
    *frame = (struct frame_message){
        .header = {length, (uint8_t)type, side | pinned | WIRE_TICKETED, FRAME_INITIAL_HOPS, 0},
        .time_to_live_ms = WIRE_TIME_TO_LIVE_MS,
        .conversation = question->conversation,
        .to_broker_instance = question->from_broker_instance,
        .from_broker_instance = dialogs->broker_instance,
        .to_service_length = question->from_service_length,
        .from_service_length = question->to_service_length,
        .contract_length = question->contract_length,
    };
    char *end = mempcpy(frame + 1, from_service_of(question), question->from_service_length);
    end = mempcpy(end, question + 1, question->to_service_length);
    end = mempcpy(end, contract_of(question), question->contract_length);
    memcpy(end, body, body_length);
}

static void refuse(struct dialogs *dialogs, const struct frame_message *frame, uint64_t way,
                   int32_t code)
{
    struct wire_ending ending = {.code = code};
    answer(dialogs, frame, way, FRAME_ERROR, &ending, sizeof ending);
}

static void offer(struct dialogs *dialogs, const struct frame_message *frame, uint64_t way)
{
    struct wire_ack ack = {.ticket = dialogs->next_ticket++, .flags = WIRE_OFFERS};
    answer(dialogs, frame, way, FRAME_ACK, &ack, sizeof ack);
}

/* `opening` is NULL for a plain dialog. */
static void admit(struct dialogs *dialogs, const struct frame_message *frame, uint64_t way,
                  const struct wire_ack *opening)
{
    const struct dialog_name names[] = {
        [DIALOG_PEER_SERVICE] = {from_service_of(frame), frame->from_service_length},
        [DIALOG_SERVICE] = {(const char *)(frame + 1), frame->to_service_length},
        [DIALOG_CONTRACT] = {contract_of(frame), frame->contract_length},
    };
    uint64_t lifetime = opening ? MIN(opening->lifetime_ms, INT64_MAX) : SHUNT_DEFAULT_LIFETIME_MS;
    struct shunt_dialog *dialog =
        dialog_create(dialogs, &frame->conversation, true, names, dialogs->timers.now + lifetime);
    if (!dialog) {
        /* Or a copy of this frame could open what the initiator was told is refused. */
        if (opening)
            dialogs->first_ticket = opening->ticket + 1;
        refuse(dialogs, frame, way, SHUNT_BUSY);
        return;
    }
    dialog->style = opening ? DIALOG_TICKETED : DIALOG_PLAIN;
    dialog->ticket = opening ? opening->ticket : 0;
    dialog->way = way;
    dialog->model->to_broker_instance = frame->from_broker_instance;
    dialog_receive(dialog, frame);
}

static bool has_good_ticket(const struct dialogs *dialogs, const struct wire_ack *ack)
{
    return ack && ack->flags & WIRE_OPENS && ack->ticket >= dialogs->first_ticket &&
           ack->ticket < dialogs->next_ticket;
}

static void receive_unknown(struct dialogs *dialogs, const struct frame_message *frame,
                            uint64_t way)
{
    const struct wire_ack *ack = wire_ack_of(frame);
    uint8_t flags = frame->header.flags;
    bool is_plain = !(flags & WIRE_TICKETED) && frame->header.type == FRAME_DATA;
    /* Other frames may merely have overtaken the opening, or be answers themselves. */
    bool wants_answer = is_plain || (ack && ack->flags & (WIRE_ASKS | WIRE_OPENS));
    if (!wants_answer)
        return;

    bool is_for_target = !(flags & FRAME_FROM_TARGET);
    bool is_first = is_plain && frame->sequence == 0 && frame->fragment == 0;
    if (is_for_target &&
        dialogs_find_service(dialogs, (const char *)(frame + 1), frame->to_service_length) < 0)
        refuse(dialogs, frame, way, SHUNT_NO_SERVICE);
    else if (is_for_target && !(flags & FRAME_PINNED))
        offer(dialogs, frame, way);
    else if (is_for_target && (is_first || has_good_ticket(dialogs, ack)))
        admit(dialogs, frame, way, ack);
    else
        refuse(dialogs, frame, way, SHUNT_FORGOTTEN);
}

bool dialogs_receive(struct dialogs *dialogs, const struct frame_message *frame, uint64_t way)
{
    if (!guid_equal(&frame->to_broker_instance, &dialogs->broker_instance) &&
        !guid_is_none(&frame->to_broker_instance))
        return false;
    bool is_target = !(frame->header.flags & FRAME_FROM_TARGET);
    struct shunt_dialog *dialog = dialog_find(dialogs, &frame->conversation, is_target);
    if (!dialog) {
        /* A mirror keeps silent, since the principal may know the dialog well. */
        if (dialogs->is_principal)
            receive_unknown(dialogs, frame, way);
        return true;
    }
    if (is_target && dialog->way != way) {
        dialog->way = way;
        list_remove(&dialog->writing);
        dialog_wake(dialog);
    }
    dialog_receive(dialog, frame);
    return true;
}

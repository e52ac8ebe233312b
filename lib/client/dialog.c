/* What frames and the application's calls do to a dialog that exists. */
#include "client/dialog.h"

#include <stdlib.h>

enum {
    MAX_UNRECEIVED = 2 * WIRE_WINDOW,
};

void dialog_report(struct shunt_dialog *dialog)
{
    if (!list_is_linked(&dialog->standing))
        list_append(&dialog->dialogs->eventful, &dialog->standing);
}

static void drop_unsent(struct shunt_dialog *dialog)
{
    outbox_drop(&dialog->outbox, buffer_length(&dialog->outbox.frames));
}

static void dialog_close(struct shunt_dialog *dialog)
{
    if (dialog->phase != DIALOG_SEEKING)
        dialog_owe_ack(dialog, 0);
    else
        dialog->owes_ack = false;
    dialog->phase = DIALOG_CLOSED;
    dialog->own.has_happened = true;
    dialog->ack_flags = 0;
    dialog->resend_at = 0;
    inbox_discard(&dialog->inbox);
    drop_unsent(dialog);
    dialog_report(dialog);
}

void dialog_abort(struct shunt_dialog *dialog, int32_t code)
{
    if (dialog->phase == DIALOG_CLOSED)
        return;
    dialog->own.code = dialog->peer.code = code;
    dialog_close(dialog);
}

void dialog_close_if_done(struct shunt_dialog *dialog)
{
    bool is_done;
    if (!dialog->own.has_happened)
        is_done = dialog->has_last_frame && dialog->inbox.taken == dialog->inbox.awaited.sequence;
    else if (dialog->style == DIALOG_PLAIN)
        is_done = buffer_length(&dialog->outbox.frames) == 0;
    else
        is_done = dialog->peer.has_happened;
    if (is_done && dialog->phase != DIALOG_CLOSED)
        dialog_close(dialog);
}

static void take_taken(struct shunt_dialog *dialog, uint64_t taken)
{
    if (taken <= dialog->outbox.taken || taken > dialog->outbox.count)
        return;
    dialog->outbox.taken = taken;
    dialog->has_progress = true;
    dialog->resend_at = dialog->silent_since = 0;
}

/* `ending` is followed by its description, up to `end`. */
static void take_ending(struct shunt_dialog *dialog, const struct wire_ending *ending,
                        const char *end)
{
    if (dialog->peer.has_happened && ending->code >= 0)
        return;
    const char *description = (const char *)(ending + 1);
    free(dialog->peer.description);
    dialog->peer = (struct dialog_ending){
        true, ending->code,
        strndup(description, MIN((size_t)(end - description), SHUNT_MAX_DESCRIPTION))};
    take_taken(dialog, ending->taken);
    dialog->has_progress |= !shunt_has_room(dialog);
    drop_unsent(dialog);
    if (ending->code < 0)
        dialog_close(dialog);
}

static const char *end_of(const struct frame_message *frame)
{
    return (const char *)frame + frame->header.length;
}

static void take_ack(struct shunt_dialog *dialog, const struct frame_message *frame,
                     const struct wire_ack *ack)
{
    if (ack->flags & (WIRE_ASKS | WIRE_OPENS))
        dialog_owe_ack(dialog, 0);
    if (frame->sequence > dialog->outbox.count)
        return;
    bool had_room = shunt_has_room(dialog);
    if (outbox_take_ack(&dialog->outbox, wire_position_of(frame), ack, dialog->dialogs->timers.now))
        dialog->resend_at = dialog->silent_since = 0;
    dialog->has_progress |= !had_room && shunt_has_room(dialog);
    take_taken(dialog, ack->ending.taken);
    if (ack->flags & WIRE_CLOSED)
        take_ending(dialog, &ack->ending, end_of(frame));
    dialog_wake(dialog);
}

/* A program without libshunt may leave the body out. */
static void take_last_frame(struct shunt_dialog *dialog, const struct frame_message *frame)
{
    struct wire_ending bare = {.code = frame->header.type == FRAME_ERROR};
    if (wire_body_length(frame) >= sizeof bare)
        take_ending(dialog, (const struct wire_ending *)wire_body(frame), end_of(frame));
    else
        take_ending(dialog, &bare, (const char *)(&bare + 1));
    dialog->has_last_frame |= frame->sequence == dialog->inbox.awaited.sequence;
}

static void take_fragment(struct shunt_dialog *dialog, const struct frame_message *frame)
{
    struct wire_position position = wire_position_of(frame);
    bool is_early = wire_is_before(dialog->inbox.awaited, position);
    bool is_repeat = wire_is_before(position, dialog->inbox.awaited);
    /* Only the state after the latest frame is worth telling. */
    dialog->ack_flags &= ~(uint32_t)WIRE_GAP;
    dialog_owe_ack(dialog, is_early && !dialog->own.has_happened ? WIRE_GAP : 0);
    if (frame->header.type != FRAME_DATA)
        take_last_frame(dialog, frame);
    else if (!is_early && !is_repeat && !dialog->own.has_happened && !dialog->has_last_frame &&
             !inbox_add(&dialog->inbox, frame))
        dialog_abort(dialog, SHUNT_TOO_LARGE);
}

/* The first offer decides the target, whoever else was reached. */
static void take_offer(struct shunt_dialog *dialog, const struct frame_message *frame,
                       const struct wire_ack *offer)
{
    dialog->model->to_broker_instance = frame->from_broker_instance;
    if (dialog->style != DIALOG_TICKETED) {
        dialog_close(dialog);
        return;
    }
    dialog->ticket = offer->ticket;
    dialog->phase = DIALOG_OPENING;
    dialog->outbox.in_flight = 0;
    dialog->resend_at = dialog->silent_since = 0;
    dialog_owe_ack(dialog, 0);
}

/* Offers, and refusals of unpinned frames, are not pinned themselves. */
static void take_unpinned(struct shunt_dialog *dialog, const struct frame_message *frame)
{
    const struct wire_ack *ack = wire_ack_of(frame);
    if (dialog->phase != DIALOG_SEEKING)
        return;
    if (ack && ack->flags & WIRE_OFFERS) {
        take_offer(dialog, frame, ack);
    } else if (frame->header.type == FRAME_ERROR) {
        take_last_frame(dialog, frame);
        if (dialog->phase != DIALOG_CLOSED)
            dialog_close(dialog);
    }
}

void dialog_receive(struct shunt_dialog *dialog, const struct frame_message *frame)
{
    if (!(frame->header.flags & FRAME_PINNED)) {
        take_unpinned(dialog, frame);
        return;
    }
    if (dialog->phase == DIALOG_SEEKING ||
        !guid_equal(&frame->from_broker_instance, &dialog->model->to_broker_instance))
        return;

    const struct wire_ack *ack = wire_ack_of(frame);
    if (dialog->phase == DIALOG_CLOSED) {
        if (ack ? ack->flags & WIRE_ASKS : frame->header.type == FRAME_DATA)
            dialog_owe_ack(dialog, 0);
        return;
    }
    dialog->phase = DIALOG_OPEN;
    if (ack)
        take_ack(dialog, frame, ack);
    else if (frame->header.type != FRAME_ACK)
        take_fragment(dialog, frame);
    dialog_close_if_done(dialog);
    dialog_report(dialog);
}

bool shunt_has_room(const struct shunt_dialog *dialog)
{
    return buffer_length(&dialog->outbox.frames) < MAX_UNRECEIVED;
}

static bool check_message(const struct shunt_dialog *dialog, const char *type, size_t length,
                          struct error *error)
{
    if (dialog->style >= DIALOG_PING)
        return error_set(error, "a ping carries no messages");
    if (dialog->own.has_happened && dialog->phase != DIALOG_CLOSED)
        return error_set(error, "this side has ended the dialog");
    if (dialog == dialog->dialogs->departed)
        return error_set(error, "the dialog is closed");
    if (length > SHUNT_MAX_MESSAGE)
        return error_set(error, "a message of %zu bytes is over the limit of 256 MiB", length);
    if (!shunt_has_room(dialog))
        return error_set(error, "the dialog has no room until more of it is received");
    return !type || dialogs_check_name("message type", type, error);
}

bool shunt_send(struct shunt_dialog *dialog, const char *type, const void *body, size_t length,
                struct shunt_error *error)
{
    struct error cause;
    if (!check_message(dialog, type, length, &cause))
        return dialogs_export_error(error, &cause);
    /* The application cannot know yet. SHUNT_CLOSED will count this one as not acknowledged. */
    if (dialog->peer.has_happened || dialog->phase == DIALOG_CLOSED) {
        dialog->outbox.count++;
        return true;
    }
    if (!outbox_add(&dialog->outbox, dialog->model, FRAME_DATA, type ?: "DEFAULT", body ?: "",
                    length))
        return dialogs_export_error(error, &(struct error){"out of memory"});
    dialog_wake(dialog);
    return true;
}

void shunt_acknowledge(struct shunt_dialog *dialog, uint64_t sequence)
{
    if (dialog->own.has_happened || sequence < dialog->inbox.taken ||
        sequence >= dialog->inbox.delivered)
        return;
    dialog->inbox.taken = sequence + 1;
    dialog_owe_ack(dialog, 0);
    dialog_close_if_done(dialog);
}

static void end_dialog(struct shunt_dialog *dialog, int32_t code, const char *description)
{
    if (dialog->own.has_happened)
        return;
    size_t length = strnlen(description, SHUNT_MAX_DESCRIPTION);
    dialog->own = (struct dialog_ending){true, code, strndup(description, length)};
    inbox_discard(&dialog->inbox);

    char body[sizeof(struct wire_ending) + SHUNT_MAX_DESCRIPTION];
    *(struct wire_ending *)body = (struct wire_ending){dialog->inbox.taken, code};
    memcpy(body + sizeof(struct wire_ending), description, length);
    if (dialog->phase == DIALOG_SEEKING && dialog->outbox.count == 0) {
        dialog_close(dialog);
        return;
    }
    /* Out of memory, it is the lifetime that closes the dialog. */
    (void)outbox_add(&dialog->outbox, dialog->model, code ? FRAME_ERROR : FRAME_END, "", body,
                     sizeof(struct wire_ending) + length);
    if (dialog->phase != DIALOG_SEEKING)
        dialog_owe_ack(dialog, 0);
    dialog_close_if_done(dialog);
}

void shunt_end(struct shunt_dialog *dialog)
{
    end_dialog(dialog, 0, "");
}

void shunt_fail(struct shunt_dialog *dialog, int32_t code, const char *description)
{
    end_dialog(dialog, MAX(code, 1), description ?: "");
}

void shunt_set_context(struct shunt_dialog *dialog, void *context)
{
    dialog->context = context;
}

struct shunt_dialog_info shunt_describe(const struct shunt_dialog *dialog)
{
    struct shunt_dialog_info info = {.service = dialog->names[DIALOG_SERVICE],
                                     .peer_service = dialog->names[DIALOG_PEER_SERVICE],
                                     .contract = dialog->names[DIALOG_CONTRACT],
                                     .is_initiator = !dialog->is_target};
    memcpy(info.conversation, guid_format(&dialog->model->conversation).text,
           sizeof info.conversation);
    memcpy(info.peer_broker_instance, guid_format(&dialog->model->to_broker_instance).text,
           sizeof info.peer_broker_instance);
    return info;
}

/* What dialogs write, and what time does to them. */
#include "client/dialog.h"

enum {
    GRACE_MS = 2 * WIRE_TIME_TO_LIVE_MS,
    TRIM_AFTER_MS = 1000,
};

void dialog_wake(struct shunt_dialog *dialog)
{
    struct dialogs *dialogs = dialog->dialogs;
    if (list_is_linked(&dialog->writing))
        return;
    list_append(dialog->way == DIALOGS_VIA ? &dialogs->writing_via : &dialogs->writing_back,
                &dialog->writing);
    dialogs->has_news = true;
}

void dialog_owe_ack(struct shunt_dialog *dialog, uint32_t flags)
{
    dialog->owes_ack = true;
    dialog->ack_flags |= flags;
    dialog_wake(dialog);
}

static uint64_t lifetime_left(const struct shunt_dialog *dialog)
{
    return dialog->expires - MIN(dialog->dialogs->timers.now, dialog->expires);
}

/* Fills in what may have changed since the frame was queued. */
static void stamp(const struct shunt_dialog *dialog, struct frame_message *frame)
{
    if (dialog->is_target || dialog->style == DIALOG_ECHO)
        frame->header.flags |= FRAME_FROM_TARGET;
    if (dialog->phase != DIALOG_SEEKING)
        frame->header.flags |= FRAME_PINNED | WIRE_TICKETED;
    frame->to_broker_instance = dialog->model->to_broker_instance;
    frame->time_to_live_ms = dialog->phase == DIALOG_CLOSED
                                 ? WIRE_TIME_TO_LIVE_MS
                                 : (uint32_t)MIN(lifetime_left(dialog), WIRE_TIME_TO_LIVE_MS);
}

static uint32_t ack_flags_of(const struct shunt_dialog *dialog)
{
    if (dialog->style == DIALOG_ECHO)
        return WIRE_OFFERS;
    return dialog->ack_flags | (dialog->phase == DIALOG_OPENING ? WIRE_OPENS : 0) |
           (dialog->own.has_happened ? WIRE_CLOSED : 0);
}

static bool write_ack(struct shunt_dialog *dialog)
{
    const char *description = dialog->own.description ?: "";
    uint32_t model_length = frame_body_offset(dialog->model);
    uint32_t length = model_length + (uint32_t)(sizeof(struct wire_ack) + strlen(description));
    struct frame_message *frame = dialog->dialogs->reserve(dialog->dialogs, dialog->way, length);
    if (!frame)
        return false;
    struct wire_ack *ack = mempcpy(frame, dialog->model, model_length);
    *ack = (struct wire_ack){.ticket = dialog->ticket,
                             .lifetime_ms = lifetime_left(dialog),
                             .room = inbox_room(&dialog->inbox),
                             .flags = ack_flags_of(dialog),
                             .ending = {dialog->inbox.taken, dialog->own.code}};
    memcpy(ack + 1, description, length - model_length - sizeof *ack);
    frame->header.length = length;
    frame->header.type = FRAME_ACK;
    frame->sequence = dialog->inbox.awaited.sequence;
    frame->fragment = dialog->inbox.awaited.fragment;
    stamp(dialog, frame);
    dialog->owes_ack = false;
    dialog->ack_flags = 0;
    return true;
}

static bool write_frames(struct shunt_dialog *dialog)
{
    struct dialogs *dialogs = dialog->dialogs;
    struct outbox *outbox = &dialog->outbox;
    for (const struct frame_message *next; (next = outbox_next(outbox));) {
        /* Unpinned frames are only answered, never kept, so one is enough. */
        if (dialog->phase == DIALOG_SEEKING && outbox->in_flight > 0)
            break;
        struct frame_message *frame = dialogs->reserve(dialogs, dialog->way, next->header.length);
        if (!frame)
            return false;
        stamp(dialog, memcpy(frame, next, next->header.length));
        if (dialog->style == DIALOG_PLAIN)
            outbox_drop(outbox, next->header.length);
        else
            outbox_mark_sent(outbox, next, dialogs->timers.now);
    }
    return true;
}

static bool awaits_answer(const struct shunt_dialog *dialog)
{
    if (dialog->phase == DIALOG_CLOSED || dialog->style == DIALOG_PLAIN ||
        dialog->peer.has_happened)
        return false;
    return dialog->style != DIALOG_TICKETED || dialog->own.has_happened ||
           dialog->outbox.taken < dialog->outbox.count;
}

static void set_timer(struct shunt_dialog *dialog)
{
    struct timer_wheel *timers = &dialog->dialogs->timers;
    if (!awaits_answer(dialog)) {
        dialog->resend_at = dialog->silent_since = 0;
    } else if (dialog->resend_at == 0) {
        dialog->silent_since = dialog->silent_since ?: timers->now;
        dialog->resend_at =
            timers->now + outbox_patience_ms(&dialog->outbox, timers->now - dialog->silent_since);
    }
    timer_set_by(timers, &dialog->timer, dialog->resend_at ?: timers->now + TRIM_AFTER_MS);
}

/* False if its way filled up first. */
static bool write_dialog(struct shunt_dialog *dialog)
{
    /* Without the name of a service to answer to, nothing can be addressed. */
    if (dialog->model->to_service_length == 0) {
        dialog->owes_ack = false;
        outbox_drop(&dialog->outbox, buffer_length(&dialog->outbox.frames));
    }
    bool had_room = shunt_has_room(dialog);
    bool is_written = (!dialog->owes_ack || write_ack(dialog)) && write_frames(dialog);
    if (!had_room && shunt_has_room(dialog)) {
        dialog->has_progress = true;
        dialog_report(dialog);
    }
    dialog_close_if_done(dialog);
    set_timer(dialog);
    return is_written;
}

/* A dialog that fills its way goes last, so that dialogs take turns. */
static void write_all(struct list *writing, bool share_one_way)
{
    struct list blocked;
    list_init(&blocked);
    for (struct list *link; (link = list_take(writing));) {
        if (write_dialog(CONTAINER_OF(link, struct shunt_dialog, writing)))
            continue;
        list_remove(link);
        list_append(&blocked, link);
        if (share_one_way)
            break;
    }
    list_move_all(writing, &blocked);
}

void dialogs_write(struct dialogs *dialogs)
{
    write_all(&dialogs->writing_via, true);
    write_all(&dialogs->writing_back, false);
    dialogs->has_news = false;
}

/* The ACK that asks brings a lost ACK again, or word that the other side has forgotten. */
static void resend(struct shunt_dialog *dialog)
{
    dialog->resend_at = 0;
    outbox_go_back(&dialog->outbox);
    if (dialog->phase == DIALOG_SEEKING && dialog->style == DIALOG_TICKETED)
        dialog_wake(dialog);
    else
        dialog_owe_ack(dialog, WIRE_ASKS);
}

void dialogs_resend(struct dialogs *dialogs)
{
    LIST_EACH (link, &dialogs->table.entries) {
        struct shunt_dialog *dialog = KEY_OWNER(link, struct shunt_dialog);
        if (dialog->way == DIALOGS_VIA && awaits_answer(dialog))
            resend(dialog);
    }
}

static void trim(struct buffer *buffer)
{
    if (buffer_length(buffer) == 0)
        buffer_free(buffer);
}

/*
 * No copy of its opening is on the way for longer. But a frame does not age in the socket of a
 * process that was stopped, so that has to be read first.
 */
static uint64_t time_to_forget(const struct shunt_dialog *dialog)
{
    return MAX(dialog->expires, dialog->dialogs->late_at) + GRACE_MS;
}

void dialog_on_time(struct timer *timer)
{
    struct shunt_dialog *dialog = CONTAINER_OF(timer, struct shunt_dialog, timer);
    struct timer_wheel *timers = &dialog->dialogs->timers;
    if (dialog->is_remembered && timers->now >= time_to_forget(dialog)) {
        dialog_destroy(dialog);
        return;
    }
    if (timers->now >= dialog->expires)
        dialog_abort(dialog, SHUNT_EXPIRED);
    if (dialog->resend_at != 0 && timers->now >= dialog->resend_at && awaits_answer(dialog))
        resend(dialog);
    if (dialog->resend_at == 0) {
        trim(&dialog->inbox.messages);
        trim(&dialog->outbox.frames);
    }

    if (dialog->phase != DIALOG_CLOSED)
        timer_set(timers, timer, MIN(dialog->resend_at ?: UINT64_MAX, dialog->expires));
    else if (dialog->is_remembered)
        timer_set(timers, timer, time_to_forget(dialog));
}

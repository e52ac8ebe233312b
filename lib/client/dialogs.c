/* The table of dialogs, and the queue of their events. */
#include "client/dialogs.h"

#include <stdlib.h>
#include <unistr.h>
#include <xxhash.h>

#include "base/text.h"
#include "client/dialog.h"

enum {
    MAX_NAME_UNITS = 256,
};

bool dialogs_init(struct dialogs *dialogs, uint64_t now)
{
    dialogs->arena = arena_on_heap();
    key_table_init(&dialogs->table, &dialogs->arena, dialogs->capacity);
    arc4random_buf(&dialogs->seed, sizeof dialogs->seed);
    arc4random_buf(&dialogs->first_ticket, sizeof dialogs->first_ticket);
    dialogs->first_ticket = dialogs->first_ticket / 2 + 1;
    dialogs->next_ticket = dialogs->first_ticket;
    list_init(&dialogs->writing_via);
    list_init(&dialogs->writing_back);
    list_init(&dialogs->eventful);
    list_init(&dialogs->remembered);
    timer_wheel_init(&dialogs->timers, now);
    return !dialogs->arena.exhausted;
}

void dialogs_finish(struct dialogs *dialogs)
{
    LIST_EACH (link, &dialogs->table.entries)
        dialog_destroy(KEY_OWNER(link, struct shunt_dialog));
    arena_release(&dialogs->arena);
}

/* An endpoint that talks to itself has both sides of one conversation. */
static uint64_t key_of(const struct dialogs *dialogs, const struct guid *conversation,
                       bool is_target)
{
    return XXH3_64bits_withSeed(conversation, sizeof *conversation, dialogs->seed + is_target);
}

static bool is_side_of(const struct shunt_dialog *dialog, const struct guid *conversation,
                       bool is_target)
{
    return dialog->is_target == is_target && guid_equal(&dialog->model->conversation, conversation);
}

struct shunt_dialog *dialog_find(struct dialogs *dialogs, const struct guid *conversation,
                                 bool is_target)
{
    struct shunt_dialog *dialog = dialogs->recent;
    if (dialog && is_side_of(dialog, conversation, is_target))
        return dialog;
    dialog = key_table_find(&dialogs->table, key_of(dialogs, conversation, is_target));
    while (dialog && !is_side_of(dialog, conversation, is_target))
        dialog = key_table_find_next(&dialog->entry);
    return dialogs->recent = dialog;
}

/* Its ticket is withdrawn, so that a late copy of its first frames cannot open it again. */
static bool forget_oldest(struct dialogs *dialogs)
{
    struct list *link = list_take(&dialogs->remembered);
    if (!link)
        return false;
    struct shunt_dialog *dialog = CONTAINER_OF(link, struct shunt_dialog, standing);
    if (dialog->is_target)
        dialogs->first_ticket = MAX(dialogs->first_ticket, dialog->ticket + 1);
    dialog_destroy(dialog);
    return true;
}

static void write_model(struct shunt_dialog *dialog, const struct guid *conversation,
                        const struct dialog_name *names)
{
    *dialog->model = (struct frame_message){
        .header.hops_left = FRAME_INITIAL_HOPS,
        .conversation = *conversation,
        .from_broker_instance = dialog->dialogs->broker_instance,
        .to_service_length = (uint16_t)names[DIALOG_PEER_SERVICE].length,
        .from_service_length = (uint16_t)names[DIALOG_SERVICE].length,
        .contract_length = (uint16_t)names[DIALOG_CONTRACT].length,
    };
    char *end = (char *)(dialog->model + 1);
    for (int i = 0; i < DIALOG_NAME_COUNT; i++)
        end = mempcpy(end, names[i].text, names[i].length);
    for (int i = 0; i < DIALOG_NAME_COUNT; i++) {
        dialog->names[i] = end;
        end = (char *)mempcpy(end, names[i].text, names[i].length) + 1;
    }
}

struct shunt_dialog *dialog_create(struct dialogs *dialogs, const struct guid *conversation,
                                   bool is_target, const struct dialog_name *names,
                                   uint64_t expires)
{
    if (dialogs->table.count == dialogs->capacity && !forget_oldest(dialogs))
        return NULL;
    size_t size = sizeof(struct shunt_dialog) + sizeof(struct frame_message);
    for (int i = 0; i < DIALOG_NAME_COUNT; i++)
        size += 2 * names[i].length + 1;
    struct shunt_dialog *dialog = calloc(1, size);
    if (!dialog)
        return NULL;

    dialog->dialogs = dialogs;
    dialog->is_target = is_target;
    dialog->phase = is_target ? DIALOG_OPEN : DIALOG_SEEKING;
    dialog->expires = expires;
    dialog->timer.expire = dialog_on_time;
    dialog->model = (struct frame_message *)(dialog + 1);
    write_model(dialog, conversation, names);
    outbox_init(&dialog->outbox);
    key_table_add(&dialogs->table, &dialog->entry, key_of(dialogs, conversation, is_target));
    timer_set(&dialogs->timers, &dialog->timer, expires);
    return dialog;
}

void dialog_destroy(struct shunt_dialog *dialog)
{
    dialog->dialogs->recent = NULL;
    key_table_remove(&dialog->dialogs->table, &dialog->entry);
    list_remove(&dialog->writing);
    list_remove(&dialog->standing);
    timer_cancel(&dialog->timer);
    buffer_free(&dialog->inbox.messages);
    buffer_free(&dialog->outbox.frames);
    free(dialog->own.description);
    free(dialog->peer.description);
    free(dialog);
}

int dialogs_find_service(const struct dialogs *dialogs, const char *name, size_t length)
{
    for (int i = 0; dialogs->services[i]; i++)
        if (strlen(dialogs->services[i]) == length &&
            memcmp(dialogs->services[i], name, length) == 0)
            return i;
    return -1;
}

bool dialogs_check_name(const char *what, const char *name, struct error *error)
{
    size_t length = name ? strlen(name) : 0;
    if (length == 0)
        return error_set(error, "the %s has no name", what);
    if (u8_check((const uint8_t *)name, length))
        return error_set(error, "the %s \"%s\" is not UTF-8", what, text_escape_string(name).text);
    if (text_utf16_length(name, length) > MAX_NAME_UNITS)
        return error_set(error, "the name of the %s is longer than 256 characters", what);
    return true;
}

bool dialogs_export_error(struct shunt_error *to, const struct error *from)
{
    static_assert(sizeof to->text == sizeof from->text, "nothing is cut");
    memcpy(to->text, from->text, strlen(from->text) + 1);
    return false;
}

static bool choose_names(const struct dialogs *dialogs, const struct shunt_dialog_options *options,
                         bool is_echo, struct dialog_name *names, struct error *error)
{
    static const char *const titles[] = {"target service", "initiating service", "contract"};
    const char *service = options->from_service ?: dialogs->services[0];
    const char *texts[] = {is_echo ? service : options->to_service, service,
                           options->contract ?: "DEFAULT"};
    for (int i = 0; i < DIALOG_NAME_COUNT; i++) {
        if (!dialogs_check_name(titles[i], texts[i], error))
            return false;
        names[i] = (struct dialog_name){texts[i], strlen(texts[i])};
    }
    return dialogs_find_service(dialogs, service, strlen(service)) >= 0 ||
           error_set(error, "\"%s\" is not a service of this endpoint",
                     text_escape_string(service).text);
}

struct shunt_dialog *dialogs_begin(struct dialogs *dialogs,
                                   const struct shunt_dialog_options *options, bool is_ping,
                                   uint64_t now, struct error *error)
{
    bool is_echo = is_ping && !options->to_service;
    struct dialog_name names[DIALOG_NAME_COUNT] = {0};
    struct guid instance = {{0}};
    if (!choose_names(dialogs, options, is_echo, names, error))
        return NULL;
    if (options->to_broker_instance && !guid_parse(options->to_broker_instance, &instance)) {
        error_set(error, "the target's broker instance \"%s\" is not a GUID",
                  text_escape_string(options->to_broker_instance).text);
        return NULL;
    }

    struct guid conversation;
    arc4random_buf(&conversation, sizeof conversation);
    uint64_t lifetime = MIN(options->lifetime_ms ?: SHUNT_DEFAULT_LIFETIME_MS, INT64_MAX);
    struct shunt_dialog *dialog =
        dialog_create(dialogs, &conversation, false, names, now + lifetime);
    if (!dialog) {
        error_set(error, "there is no room for another dialog: %u are open", dialogs->table.count);
        return NULL;
    }
    dialog->context = options->context;
    dialog->model->to_broker_instance = is_echo ? dialogs->broker_instance : instance;
    if (is_ping) {
        dialog->style = is_echo ? DIALOG_ECHO : DIALOG_PING;
        dialog_owe_ack(dialog, WIRE_ASKS);
    }
    return dialog;
}

static void remember_departed(struct dialogs *dialogs)
{
    struct shunt_dialog *dialog = dialogs->departed;
    if (!dialog)
        return;
    dialogs->departed = NULL;
    dialog->is_remembered = true;
    list_append(&dialogs->remembered, &dialog->standing);
    timer_set(&dialogs->timers, &dialog->timer, 0);
}

void dialogs_advance(struct dialogs *dialogs, uint64_t now)
{
    remember_departed(dialogs);
    if (now > dialogs->timers.now + WIRE_TIME_TO_LIVE_MS / 2)
        dialogs->late_at = now;
    timer_wheel_advance(&dialogs->timers, now);
}

static const char *describe_ending(const struct dialog_ending *ending)
{
    static const char *const texts[] = {
        [-SHUNT_EXPIRED] = "the dialog's lifetime ran out",
        [-SHUNT_FORGOTTEN] = "the other side does not know the dialog; it may have restarted",
        [-SHUNT_NO_SERVICE] = "the route leads to a program that does not offer the service",
        [-SHUNT_MOVED] = "one side has become a mirror",
        [-SHUNT_BUSY] = "the target has too many dialogs open",
        [-SHUNT_TOO_LARGE] = "a message is larger than the limit of 256 MiB",
    };
    bool is_known = ending->code < 0 && ending->code > -(int32_t)ARRAY_SIZE(texts);
    return is_known ? texts[-ending->code] : ending->description ?: "";
}

static bool find_event(struct shunt_dialog *dialog, struct shunt_event *event)
{
    /* Field by field, as the compiler clears a whole one with a slow string instruction. */
    event->dialog = dialog;
    event->context = dialog->context;
    event->sent = dialog->outbox.count;
    event->acknowledged = dialog->outbox.taken;
    event->sequence = event->length = 0;
    event->type = event->body = event->description = "";
    event->code = 0;
    if (dialog->phase == DIALOG_CLOSED) {
        event->kind = SHUNT_CLOSED;
        event->code = dialog->peer.code;
        event->description = describe_ending(&dialog->peer);
        dialog->dialogs->departed = dialog;
    } else if (dialog->has_progress) {
        event->kind = SHUNT_PROGRESS;
        dialog->has_progress = false;
    } else if (inbox_waiting(&dialog->inbox) > 0) {
        bool was_narrow = inbox_room(&dialog->inbox) < WIRE_WINDOW / 2;
        inbox_deliver(&dialog->inbox, event);
        if (was_narrow && inbox_room(&dialog->inbox) >= WIRE_WINDOW / 2)
            dialog_owe_ack(dialog, 0);
    } else {
        return false;
    }
    return true;
}

/* Dialogs take turns, an event each. */
bool dialogs_next(struct dialogs *dialogs, struct shunt_event *event)
{
    remember_departed(dialogs);
    for (struct list *link; (link = list_take(&dialogs->eventful));) {
        if (!find_event(CONTAINER_OF(link, struct shunt_dialog, standing), event))
            continue;
        if (event->kind != SHUNT_CLOSED)
            list_append(&dialogs->eventful, link);
        return true;
    }
    return false;
}

void dialogs_set_role(struct dialogs *dialogs, bool is_principal)
{
    if (dialogs->is_principal && !is_principal)
        LIST_EACH (link, &dialogs->table.entries)
            dialog_abort(KEY_OWNER(link, struct shunt_dialog), SHUNT_MOVED);
    dialogs->is_principal = is_principal;
}

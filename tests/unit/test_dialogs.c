/* The dialog protocol, promise by promise. */
#include "client/dialog.h"
#include "dialog_rig.h"

enum {
    MINUTE = 60000,
};

static int set_up(void **state)
{
    *state = rig_create(1);
    return 0;
}

static int tear_down(void **state)
{
    rig_destroy(*state);
    return 0;
}

static void expect_close(struct rig *rig, enum side side, int32_t code, uint64_t sent,
                         uint64_t acknowledged)
{
    struct shunt_event event = rig_expect(rig, side, SHUNT_CLOSED);
    assert_int_equal(event.code, code);
    assert_int_equal(event.sent, sent);
    assert_int_equal(event.acknowledged, acknowledged);
}

static struct shunt_dialog *take(struct rig *rig, enum side side, const char *text)
{
    struct shunt_event event = rig_expect(rig, side, SHUNT_MESSAGE);
    assert_string_equal(event.body, text);
    shunt_acknowledge(event.dialog, event.sequence);
    return event.dialog;
}

/* With one message that SHOP knows to be taken. */
static struct shunt_dialog *open_dialog(struct rig *rig, uint64_t lifetime_ms,
                                        struct shunt_dialog **target)
{
    struct shunt_dialog *dialog = rig_begin(rig, true, lifetime_ms);
    rig_send(dialog, "first");
    struct shunt_dialog *other = take(rig, ORDERS, "first");
    assert_int_equal(rig_expect(rig, SHOP, SHUNT_PROGRESS).acknowledged, 1);
    if (target)
        *target = other;
    return dialog;
}

static void finish_dialog(struct rig *rig, uint64_t lifetime_ms)
{
    shunt_end(open_dialog(rig, lifetime_ms, NULL));
    expect_close(rig, SHOP, 0, 1, 1);
    expect_close(rig, ORDERS, 0, 0, 0);
}

static void a_send_completes_when_the_message_is_taken_not_when_received(void **state)
{
    struct rig *rig = *state;
    struct shunt_dialog *dialog = rig_begin(rig, true, 0);
    rig_send(dialog, "one");
    struct shunt_event message = rig_expect(rig, ORDERS, SHUNT_MESSAGE);
    assert_string_equal(message.type, "DEFAULT");
    assert_string_equal(shunt_describe(message.dialog).peer_service, "Shop");
    shunt_acknowledge(message.dialog, 1); /* which it was never given */
    rig_expect_nothing(rig, SHOP);
    assert_int_equal(buffer_length(&dialog->outbox.frames), 0);
    shunt_acknowledge(message.dialog, 0);
    assert_int_equal(rig_expect(rig, SHOP, SHUNT_PROGRESS).acknowledged, 1);
}

static void an_error_comes_after_the_replies_and_tells_what_was_taken(void **state)
{
    struct rig *rig = *state;
    struct shunt_dialog *target, *dialog = open_dialog(rig, 0, &target);
    rig_send(dialog, "second");
    rig_send(dialog, "third");
    rig_expect(rig, ORDERS, SHUNT_MESSAGE);
    rig_send(target, "sorry");
    shunt_fail(target, 42, "out of stock");
    assert_false(shunt_send(target, NULL, "", 0, &(struct shunt_error){""}));
    take(rig, SHOP, "sorry");
    struct shunt_event event = rig_expect(rig, SHOP, SHUNT_CLOSED);
    assert_string_equal(event.description, "out of stock");
    assert_true(event.code == 42 && event.sent == 3 && event.acknowledged == 1);
    expect_close(rig, ORDERS, 0, 1, 1);
}

static void a_target_that_takes_nothing_holds_the_sender_back(void **state)
{
    static const char body[10000];
    struct rig *rig = *state;
    struct shunt_dialog *target, *dialog = open_dialog(rig, 0, &target);
    size_t count = 0;
    for (int round = 0; round < 10; round++, rig_run(rig, 1000))
        while (shunt_send(dialog, NULL, body, sizeof body, &(struct shunt_error){""}))
            count++;
    assert_in_range(count * sizeof body, 5 << 20, (6 << 20) + 2 * sizeof body);
    assert_in_range(inbox_waiting(&target->inbox), 1, WIRE_WINDOW + sizeof body);

    rig->nodes[SHOP].is_cut_off = true; /* so it misses that the window has opened */
    while (inbox_waiting(&target->inbox) > 0) {
        take(rig, ORDERS, "");
        count--;
    }
    rig_run(rig, 100);
    rig->nodes[SHOP].is_cut_off = false;
    while (count-- > 0)
        take(rig, ORDERS, "");
    assert_true(shunt_has_room(dialog));
}

static void resending_backs_off_and_an_idle_dialog_is_silent(void **state)
{
    struct rig *rig = *state;
    struct shunt_dialog *dialog = open_dialog(rig, 0, NULL);
    uint64_t *written = &rig->nodes[SHOP].frames_written;
    *written = 0;
    rig_run(rig, MINUTE);
    assert_int_equal(*written, 0);

    rig->nodes[ORDERS].is_cut_off = true;
    for (int i = 0; i < 100; i++)
        rig_send(dialog, "more");
    rig_run(rig, 1000);
    assert_in_range(*written, 102, 106);
    rig_run(rig, 10 * MINUTE);
    *written = 0;
    rig_run(rig, MINUTE);
    assert_int_equal(*written, 4); /* a question and one fragment, each 30 s */
    rig->nodes[ORDERS].is_cut_off = false;
    for (int i = 0; i < 100; i++)
        take(rig, ORDERS, "more");
}

static void a_target_keeps_and_delivers_nothing_until_it_is_pinned(void **state)
{
    struct rig *rig = *state;
    rig->nodes[SHOP].is_cut_off = true;
    rig_send(rig_begin(rig, false, 0), "one");
    for (enum side side = ORDERS; side < SIDES; side++) {
        rig_expect_nothing(rig, side);
        assert_true(rig->nodes[side].frames_written > 0);
        assert_int_equal(rig->nodes[side].dialogs.table.count, 0);
    }
    rig->nodes[SHOP].is_cut_off = false;
    rig_run(rig, 5000);
    assert_int_equal(rig->nodes[ORDERS].dialogs.table.count + rig->nodes[TWIN].dialogs.table.count,
                     1);
}

static void a_restarted_target_opens_nothing_again_and_says_so(void **state)
{
    struct rig *rig = *state;
    rig->is_recording = true;
    struct shunt_dialog *dialog = open_dialog(rig, 0, NULL);
    rig_restart(rig, ORDERS, 64);
    rig_send(dialog, "second");
    expect_close(rig, SHOP, SHUNT_FORGOTTEN, 2, 1);
    rig_replay(rig);
    rig_expect_nothing(rig, ORDERS);
}

static void a_restart_before_the_first_acknowledgement_repeats_nothing(void **state)
{
    struct rig *rig = *state;
    rig_send(rig_begin(rig, true, 0), "one");
    while (rig->nodes[ORDERS].dialogs.table.count == 0) {
        rig_step(rig, 1);
        rig->nodes[SHOP].is_cut_off = rig->nodes[SHOP].frames_written > 1;
    }
    take(rig, ORDERS, "one");
    rig_run(rig, 100);
    rig_restart(rig, ORDERS, 64);
    rig->nodes[SHOP].is_cut_off = false;
    expect_close(rig, SHOP, SHUNT_FORGOTTEN, 1, 0);
    rig_expect_nothing(rig, ORDERS);
}

static void a_target_learns_that_the_initiator_restarted(void **state)
{
    struct rig *rig = *state;
    struct shunt_dialog *target;
    open_dialog(rig, 0, &target);
    rig_restart(rig, SHOP, 64);
    rig_send(target, "reply");
    expect_close(rig, ORDERS, SHUNT_FORGOTTEN, 1, 0);
}

static void the_lifetime_closes_both_sides_though_neither_hears_the_other(void **state)
{
    struct rig *rig = *state;
    rig_send(open_dialog(rig, 5000, NULL), "lost");
    rig->loss_percent = 100;
    expect_close(rig, SHOP, SHUNT_EXPIRED, 2, 1);
    expect_close(rig, ORDERS, SHUNT_EXPIRED, 0, 0);
    assert_in_range(rig->now, 5000, 5100);
}

static void an_ended_dialog_is_remembered_for_its_lifetime_and_then_freed(void **state)
{
    struct rig *rig = *state;
    rig->is_recording = true;
    finish_dialog(rig, MINUTE);
    rig_run(rig, 2 * MINUTE);
    rig_replay(rig);
    rig_expect_nothing(rig, ORDERS);
    rig_run(rig, MINUTE);
    assert_int_equal(rig->nodes[SHOP].dialogs.table.count + rig->nodes[ORDERS].dialogs.table.count,
                     0);
}

static void a_copy_that_waited_in_the_socket_of_a_stopped_process_opens_nothing(void **state)
{
    struct rig *rig = *state;
    rig->is_recording = true;
    finish_dialog(rig, 1000);
    rig_run(rig, 100);
    rig_step(rig, 60 * MINUTE);
    rig_replay(rig);
    rig_expect_nothing(rig, ORDERS);
}

static void a_dialog_forgotten_for_room_cannot_open_again(void **state)
{
    struct rig *rig = *state;
    rig_restart(rig, ORDERS, 2);
    rig->is_recording = true;
    for (int i = 0; i < 5; i++)
        finish_dialog(rig, 0);
    rig_replay(rig);
    rig_expect_nothing(rig, ORDERS);
}

static void a_full_target_refuses_and_takes_nothing(void **state)
{
    struct rig *rig = *state;
    rig_restart(rig, ORDERS, 1);
    struct shunt_dialog *first = open_dialog(rig, 0, NULL);
    rig->is_recording = true;
    rig_send(rig_begin(rig, true, 0), "refused");
    expect_close(rig, SHOP, SHUNT_BUSY, 1, 0);
    shunt_end(first);
    expect_close(rig, ORDERS, 0, 0, 0);
    rig_run(rig, 100);
    rig_replay(rig);
    rig_expect_nothing(rig, ORDERS);
}

static void a_new_mirror_tells_what_it_took_and_accepts_nothing(void **state)
{
    struct rig *rig = *state;
    struct shunt_dialog *dialog = open_dialog(rig, 0, NULL);
    rig_send(dialog, "second");
    rig_send(dialog, "third");
    take(rig, ORDERS, "second");
    dialogs_set_role(&rig->nodes[ORDERS].dialogs, false);
    expect_close(rig, ORDERS, SHUNT_MOVED, 0, 0);
    expect_close(rig, SHOP, SHUNT_MOVED, 3, 2);

    rig_send(rig_begin(rig, true, 0), "third");
    rig_expect_nothing(rig, ORDERS);
    dialogs_set_role(&rig->nodes[ORDERS].dialogs, true);
    take(rig, ORDERS, "third");
}

static void a_service_that_is_not_offered_is_refused(void **state)
{
    struct rig *rig = *state;
    struct shunt_dialog_options options = {.to_service = "orders"};
    rig_send(dialogs_begin(&rig->nodes[SHOP].dialogs, &options, false, 1, &(struct error){""}), "");
    expect_close(rig, SHOP, SHUNT_NO_SERVICE, 1, 0);
}

static void bad_names_and_sizes_are_refused_with_their_cause(void **state)
{
    struct rig *rig = *state;
    char long_name[258] = "";
    memset(long_name, 'x', 257);
    const struct {
        struct shunt_dialog_options options;
        const char *cause;
    } cases[] = {
        {{.to_service = NULL}, "the target service has no name"},
        {{.to_service = "\xff"}, "is not UTF-8"},
        {{.to_service = "a", .contract = long_name}, "contract is longer than 256"},
        {{.to_service = "a", .from_service = "b"}, "not a service of this endpoint"},
        {{.to_service = "a", .to_broker_instance = "1"}, "is not a GUID"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct error error;
        assert_null(dialogs_begin(&rig->nodes[SHOP].dialogs, &cases[i].options, false, 1, &error));
        assert_non_null(strstr(error.text, cases[i].cause));
    }
    struct shunt_error error;
    assert_false(shunt_send(rig_begin(rig, true, 0), NULL, "", SHUNT_MAX_MESSAGE + 1UL, &error));
    assert_non_null(strstr(error.text, "256 MiB"));
}

static void a_message_that_never_ends_closes_its_dialog(void **state)
{
    struct rig *rig = *state;
    struct shunt_dialog *dialog = open_dialog(rig, 0, NULL);
    struct frame_message *frame = calloc(1, FRAME_MAX_LENGTH);
    assert_non_null(frame);
    memcpy(frame, dialog->model, frame_body_offset(dialog->model));
    frame->header = (struct frame_header){FRAME_MAX_LENGTH, FRAME_DATA,
                                          FRAME_PINNED | FRAME_MORE_FRAGMENTS, 1, 0};
    frame->sequence = 1;
    for (; frame->fragment <= SHUNT_MAX_MESSAGE / wire_body_length(frame); frame->fragment++)
        dialogs_receive(&rig->nodes[ORDERS].dialogs, frame, DIALOGS_VIA);
    free(frame);
    expect_close(rig, SHOP, SHUNT_TOO_LARGE, 1, 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_send_completes_when_the_message_is_taken_not_when_received),
        TEST(an_error_comes_after_the_replies_and_tells_what_was_taken),
        TEST(a_target_that_takes_nothing_holds_the_sender_back),
        TEST(resending_backs_off_and_an_idle_dialog_is_silent),
        TEST(a_target_keeps_and_delivers_nothing_until_it_is_pinned),
        TEST(a_restarted_target_opens_nothing_again_and_says_so),
        TEST(a_restart_before_the_first_acknowledgement_repeats_nothing),
        TEST(a_target_learns_that_the_initiator_restarted),
        TEST(the_lifetime_closes_both_sides_though_neither_hears_the_other),
        TEST(an_ended_dialog_is_remembered_for_its_lifetime_and_then_freed),
        TEST(a_copy_that_waited_in_the_socket_of_a_stopped_process_opens_nothing),
        TEST(a_dialog_forgotten_for_room_cannot_open_again),
        TEST(a_full_target_refuses_and_takes_nothing),
        TEST(a_new_mirror_tells_what_it_took_and_accepts_nothing),
        TEST(a_service_that_is_not_offered_is_refused),
        TEST(bad_names_and_sizes_are_refused_with_their_cause),
        TEST(a_message_that_never_ends_closes_its_dialog),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

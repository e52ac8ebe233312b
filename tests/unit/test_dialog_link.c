/*
 * Seeded dialogs over a network that loses, repeats and reorders. DIALOG_SEEDS in the environment
 * asks for more runs.
 */
#include <string.h>

#include "dialog_rig.h"

enum {
    STORIES = 4,
    LONGEST_BODY = 200000,
};

enum mishap {
    NONE,
    EARLY_ENDS,
    RESTARTS,
    DAMAGE, /* to frames, after which nothing is promised but to survive */
};

/* One side of a dialog, as its application knows it. */
struct end {
    struct shunt_dialog *dialog;
    struct end *other;
    enum side side;
    uint32_t salt;
    uint64_t to_send, sent, acknowledged, received, taken;
    bool has_opened, has_ended, is_closed;
    int32_t code;
};

struct run {
    struct rig *rig;
    enum mishap mishap;
    struct end ends[2 * STORIES]; /* each initiator, then its target */
    char conversations[STORIES][37];
};

static uint8_t noise[2 * LONGEST_BODY];

static const uint8_t *body_of(const struct end *sender, uint64_t sequence, size_t *length)
{
    struct seeded random = seeded_from((sender->salt + (uint32_t)sequence) * 2654435761U);
    *length = seeded_below(&random, seeded_below(&random, 12) ? 100 : LONGEST_BODY);
    return noise + seeded_below(&random, LONGEST_BODY);
}

/* Whichever target has it, and however often frames come, a conversation opens once. */
static struct end *meet(struct run *run, enum side side, struct shunt_dialog *dialog)
{
    size_t story = 0;
    while (strcmp(run->conversations[story], shunt_describe(dialog).conversation) != 0)
        assert_true(++story < STORIES);
    struct end *end = &run->ends[2 * story + 1];
    assert_false(end->has_opened);
    end->has_opened = true;
    end->dialog = dialog;
    end->side = side;
    shunt_set_context(dialog, end);
    return end;
}

static void take_event(struct run *run, enum side side, const struct shunt_event *event)
{
    struct end *end = event->context ?: meet(run, side, event->dialog);
    assert_false(end->is_closed);
    assert_int_equal(event->sent, end->sent);
    assert_in_range(event->acknowledged, end->acknowledged, end->other->taken);
    end->acknowledged = event->acknowledged;
    if (event->kind == SHUNT_MESSAGE) {
        size_t length;
        const uint8_t *body = body_of(end->other, end->received, &length);
        assert_false(end->has_ended);
        assert_int_equal(event->sequence, end->received++);
        assert_int_equal(event->length, length);
        assert_true(memcmp(event->body, body, length) == 0 && event->body[length] == '\0');
    } else if (event->kind == SHUNT_CLOSED) {
        end->is_closed = true;
        end->code = event->code;
        end->dialog = NULL;
    }
}

static void act(struct run *run, struct end *end)
{
    struct seeded *random = &run->rig->random;
    if (!end->dialog || end->has_ended)
        return;
    if (end->received > 0 && seeded_below(random, 3) == 0) {
        shunt_acknowledge(end->dialog, end->received - 1);
        end->taken = end->received;
    }
    for (uint32_t burst = seeded_below(random, 8);
         burst > 0 && end->sent < end->to_send && shunt_has_room(end->dialog); burst--) {
        size_t length;
        const uint8_t *body = body_of(end, end->sent++, &length);
        assert_true(shunt_send(end->dialog, "type", body, length, &(struct shunt_error){""}));
    }
    bool is_done = end->sent == end->to_send && end->taken == end->other->to_send;
    end->has_ended = is_done || (run->mishap == EARLY_ENDS && seeded_below(random, 200) == 0);
    if (end->has_ended && is_done)
        shunt_end(end->dialog);
    else if (end->has_ended)
        shunt_fail(end->dialog, 7, "early");
}

static void restart(struct run *run, enum side side)
{
    rig_restart(run->rig, side, 64);
    for (struct end *end = run->ends; end < run->ends + ARRAY_SIZE(run->ends); end++)
        if (end->side == side)
            end->dialog = NULL;
}

static void damage(struct rig *rig)
{
    LIST_EACH (member, &rig->on_the_way) {
        struct frame_message *frame = &CONTAINER_OF(member, struct packet, member)->frame;
        uint32_t at = 4 + seeded_below(&rig->random, 200);
        if (at >= frame->header.length || seeded_below(&rig->random, 8) != 0)
            continue;
        uint8_t bit = (uint8_t)(1 << seeded_below(&rig->random, 8));
        ((uint8_t *)frame)[at] ^= bit;
        if (frame_check_header(&frame->header) != FRAME_OK || !frame_is_message(&frame->header) ||
            frame_check_message(frame) != FRAME_OK)
            ((uint8_t *)frame)[at] ^= bit;
    }
}

static void take_damaged_event(const struct shunt_event *event)
{
    assert_true(event->acknowledged <= event->sent);
    if (event->kind == SHUNT_MESSAGE) {
        assert_int_equal(event->body[event->length], '\0');
        shunt_acknowledge(event->dialog, event->sequence);
    } else if (event->kind == SHUNT_CLOSED && event->context) {
        ((struct end *)event->context)->dialog = NULL;
    }
}

/* Returns whether any dialog is open. */
static bool take_turn(struct run *run)
{
    struct rig *rig = run->rig;
    if (run->mishap == RESTARTS && seeded_below(&rig->random, 100) == 0)
        restart(run, ORDERS + seeded_below(&rig->random, 2));
    if (run->mishap == DAMAGE)
        damage(rig);
    rig_step(rig, 1 + seeded_below(&rig->random, 60));
    for (enum side side = SHOP; side < SIDES; side++)
        for (struct shunt_event event; dialogs_next(&rig->nodes[side].dialogs, &event);)
            if (run->mishap == DAMAGE)
                take_damaged_event(&event);
            else
                take_event(run, side, &event);
    bool is_open = false;
    for (struct end *end = run->ends; end < run->ends + ARRAY_SIZE(run->ends); end++) {
        act(run, end);
        is_open |= end->dialog != NULL;
    }
    return is_open;
}

static void check_outcome(const struct end *end, enum mishap mishap)
{
    if (mishap == NONE) {
        assert_true(end->is_closed && end->code == 0);
        assert_int_equal(end->acknowledged, end->to_send);
    } else if (mishap == EARLY_ENDS) {
        assert_true(end->code == 0 || end->code == 7);
        assert_int_equal(end->acknowledged, end->other->taken);
    } else if (mishap == RESTARTS && end->side == SHOP && end->code == 0) {
        assert_int_equal(end->acknowledged, end->other->taken);
    }
}

static void run_seed(uint32_t seed, enum mishap mishap)
{
    struct run run = {.rig = rig_create(seed), .mishap = mishap};
    struct seeded *random = &run.rig->random;
    run.rig->loss_percent = seeded_below(random, 25);
    run.rig->repeat_percent = seeded_below(random, 25);
    run.rig->late_percent = seeded_below(random, 25);
    for (size_t i = 0; i < ARRAY_SIZE(run.ends); i++) {
        struct end *end = &run.ends[i];
        *end = (struct end){.other = &run.ends[i ^ 1],
                            .side = i % 2 ? SIDES : SHOP,
                            .salt = seeded_below(random, 1 << 30),
                            .to_send = seeded_below(random, 60) + (i % 2 == 0)};
        if (end->side != SHOP)
            continue;
        end->dialog = rig_begin(run.rig, false, mishap >= RESTARTS ? 20000 : 0);
        shunt_set_context(end->dialog, end);
        memcpy(run.conversations[i / 2], shunt_describe(end->dialog).conversation,
               sizeof *run.conversations);
    }
    while (take_turn(&run))
        assert_true(run.rig->now < SHUNT_DEFAULT_LIFETIME_MS);
    for (size_t i = 0; i < ARRAY_SIZE(run.ends); i++)
        check_outcome(&run.ends[i], mishap);
    rig_destroy(run.rig);
}

static void run_seeds(enum mishap mishap)
{
    uint32_t count = (uint32_t)strtoul(getenv("DIALOG_SEEDS") ?: "50", NULL, 10);
    for (uint32_t seed = 1; seed <= count; seed++)
        run_seed(seed, mishap);
}

static void every_message_arrives_once_and_in_order_both_ways(void **state UNUSED)
{
    run_seeds(NONE);
}

static void whoever_ends_early_both_learn_exactly_what_was_taken(void **state UNUSED)
{
    run_seeds(EARLY_ENDS);
}

static void restarts_repeat_nothing_and_acknowledge_nothing_untaken(void **state UNUSED)
{
    run_seeds(RESTARTS);
}

static void damaged_frames_break_nothing_but_their_dialog(void **state UNUSED)
{
    run_seeds(DAMAGE);
}

int main(void)
{
    struct seeded random = seeded_from(0);
    seeded_fill(&random, noise, sizeof noise);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_message_arrives_once_and_in_order_both_ways),
        cmocka_unit_test(whoever_ends_early_both_learn_exactly_what_was_taken),
        cmocka_unit_test(restarts_repeat_nothing_and_acknowledge_nothing_untaken),
        cmocka_unit_test(damaged_frames_break_nothing_but_their_dialog),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

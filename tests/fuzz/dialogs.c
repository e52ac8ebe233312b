/*
 * libshunt's bodies. Two endpoints hold real dialogs, and the input acts as their applications and
 * as a wire that loses, repeats, reorders and rewrites frames. Every frame written must be well
 * formed, and all that an event points to must be readable.
 */
#include "client/dialogs.h"
#include "client/wire.h"
#include "fuzz.h"

/* A step's first byte. The next picks a frame, a dialog or an amount. */
enum step {
    STEP_BEGIN,
    STEP_SEND,
    STEP_END,
    STEP_DELIVER,
    STEP_REPEAT,
    STEP_LOSE,
    STEP_REWRITE, /* then a change of length, and a count of bytes, each of which follows */
    STEP_WAIT,
    STEP_KINDS,
};

enum {
    MAX_IN_FLIGHT = 16,
    MAX_DIALOGS = 4,
    MAX_STEPS = 200,
};

static struct world {
    struct dialogs ends[2];
    struct frame_message *wire[MAX_IN_FLIGHT];
    size_t in_flight;
    struct shunt_dialog *known[2 * MAX_DIALOGS];
    uint64_t now;
} world;

static void *reserve(struct dialogs *dialogs UNUSED, uint64_t way UNUSED, uint32_t length)
{
    return world.in_flight < MAX_IN_FLIGHT ? world.wire[world.in_flight++] = malloc(length) : NULL;
}

static bool is_well_formed(const struct frame_message *frame)
{
    return frame_check_header(&frame->header) == FRAME_OK && frame_is_message(&frame->header) &&
           frame_check_message(frame) == FRAME_OK;
}

static struct shunt_dialog **find_known(const struct shunt_dialog *dialog)
{
    for (size_t i = 0; i < ARRAY_SIZE(world.known); i++)
        if (world.known[i] == dialog)
            return &world.known[i];
    return NULL;
}

static void take_events(struct dialogs *end)
{
    for (struct shunt_event event; dialogs_next(end, &event);) {
        struct shunt_dialog_info info = shunt_describe(event.dialog);
        REQUIRE(strlen(info.peer_service) <= FRAME_MAX_NAME);
        REQUIRE(strlen(info.contract) <= FRAME_MAX_NAME && event.acknowledged <= event.sent);
        struct shunt_dialog **slot = find_known(event.dialog) ?: find_known(NULL);
        REQUIRE(slot);
        *slot = event.kind == SHUNT_CLOSED ? NULL : event.dialog;
        if (event.kind == SHUNT_CLOSED)
            REQUIRE(strlen(event.description) <= SHUNT_MAX_DESCRIPTION);
        if (event.kind == SHUNT_MESSAGE) {
            REQUIRE(strlen(event.type) <= FRAME_MAX_NAME && event.body[event.length] == '\0');
            shunt_acknowledge(event.dialog, event.sequence);
        }
    }
}

static void deliver(const struct frame_message *frame)
{
    dialogs_receive(&world.ends[!(frame->header.flags & FRAME_FROM_TARGET)], frame, DIALOGS_VIA);
}

/* Each changed byte is a place, counted back from the frame's end, and a value. */
static void deliver_rewritten(const struct frame_message *frame, struct input *input)
{
    int32_t growth = (int16_t)input_number(input, 2);
    uint32_t length = (uint32_t)MAX((int32_t)frame->header.length + growth, (int32_t)sizeof *frame);
    uint8_t *bytes = memset(malloc(length), 'x', length);
    struct frame_message *copy = memcpy(bytes, frame, MIN(length, frame->header.length));
    for (uint32_t count = input_number(input, 1) % 16; count > 0; count--) {
        uint32_t place = length - 1 - input_number(input, 1) % length;
        bytes[place] = (uint8_t)input_number(input, 1);
    }
    copy->header.length = length;
    if (is_well_formed(copy))
        deliver(copy);
    free(copy);
}

static void use_wire(enum step step, size_t index, struct input *input)
{
    struct frame_message *frame = world.wire[index];
    if (step == STEP_REWRITE)
        deliver_rewritten(frame, input);
    else if (step != STEP_LOSE)
        deliver(frame);
    if (step == STEP_REPEAT)
        return;
    free(frame);
    memmove(&world.wire[index], &world.wire[index + 1],
            (--world.in_flight - index) * sizeof(void *));
}

static void take_step(struct input *input)
{
    static const char body[2 * FRAME_MAX_LENGTH];
    enum step step = input_number(input, 1) % STEP_KINDS;
    uint32_t pick = input_number(input, 1);
    struct shunt_dialog *dialog = world.known[pick % ARRAY_SIZE(world.known)];
    struct error error;
    if (step == STEP_BEGIN && find_known(NULL))
        *find_known(NULL) =
            dialogs_begin(world.ends, &(struct shunt_dialog_options){.to_service = "B"}, pick & 1,
                          world.now, &error);
    else if (step == STEP_SEND && dialog)
        shunt_send(dialog, "T", body, (size_t)1 << (pick >> 3) % 18, &(struct shunt_error){""});
    else if (step == STEP_END && dialog && pick >> 3)
        shunt_fail(dialog, 1, "failed");
    else if (step == STEP_END && dialog)
        shunt_end(dialog);
    else if (step == STEP_WAIT)
        world.now += 1U << pick % 23;
    else if (step >= STEP_DELIVER && world.in_flight > 0)
        use_wire(step, pick % world.in_flight, input);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static char *const services[][2] = {{"A"}, {"B"}};
    memset(&world, 0, sizeof world);
    world.now = 1000000;
    fuzz_restart_random();
    for (size_t i = 0; i < 2; i++) {
        struct dialogs *end = &world.ends[i];
        end->services = services[i];
        memset(&end->broker_instance, *services[i][0], sizeof end->broker_instance);
        end->capacity = MAX_DIALOGS;
        end->is_principal = true;
        end->reserve = reserve;
        REQUIRE(dialogs_init(end, world.now));
    }
    struct input input = {bytes, size};
    for (int steps = 0; input.size > 0 && steps < MAX_STEPS; steps++) {
        take_step(&input);
        for (struct dialogs *end = world.ends; end < world.ends + 2; end++) {
            dialogs_advance(end, world.now);
            take_events(end);
            dialogs_write(end);
        }
        for (size_t i = 0; i < world.in_flight; i++)
            REQUIRE(is_well_formed(world.wire[i]));
    }
    while (world.in_flight > 0)
        free(world.wire[--world.in_flight]);
    dialogs_finish(&world.ends[0]);
    dialogs_finish(&world.ends[1]);
    return 0;
}

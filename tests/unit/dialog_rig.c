#include "dialog_rig.h"

#include <string.h>

static char *const services[SIDES][2] = {{"Shop"}, {"Orders"}, {"Orders"}};

static struct packet *packet_of(struct list *member)
{
    return CONTAINER_OF(member, struct packet, member);
}

static struct packet *add_packet(struct list *list, enum side from, uint32_t length)
{
    struct packet *packet = malloc(offsetof(struct packet, frame) + length);
    assert_non_null(packet);
    packet->from = from;
    list_append(list, &packet->member);
    return packet;
}

static struct packet *add_copy(struct list *list, const struct packet *packet)
{
    struct packet *copy = add_packet(list, packet->from, packet->frame.header.length);
    memcpy(&copy->frame, &packet->frame, packet->frame.header.length);
    return copy;
}

static void free_packets(struct list *list)
{
    LIST_EACH (member, list)
        free(packet_of(member));
    list_init(list);
}

static void *reserve(struct dialogs *dialogs, uint64_t way UNUSED, uint32_t length)
{
    struct node *node = CONTAINER_OF(dialogs, struct node, dialogs);
    if (node->budget == 0)
        return NULL;
    node->budget--;
    node->frames_written++;
    return &add_packet(&node->rig->written, (enum side)(node - node->rig->nodes), length)->frame;
}

static void start(struct rig *rig, enum side side, uint32_t capacity)
{
    struct node *node = &rig->nodes[side];
    memset(node, 0, sizeof *node);
    node->rig = rig;
    node->dialogs.services = services[side];
    node->dialogs.broker_instance = (struct guid){{(uint8_t)(side + 1)}};
    node->dialogs.capacity = capacity;
    node->dialogs.is_principal = true;
    node->dialogs.reserve = reserve;
    assert_true(dialogs_init(&node->dialogs, rig->now));
}

struct rig *rig_create(uint32_t seed)
{
    struct rig *rig = calloc(1, sizeof *rig);
    assert_non_null(rig);
    rig->random = seeded_from(seed);
    rig->now = 1;
    list_init(&rig->written);
    list_init(&rig->on_the_way);
    list_init(&rig->recorded);
    for (enum side side = SHOP; side < SIDES; side++)
        start(rig, side, 64);
    return rig;
}

void rig_destroy(struct rig *rig)
{
    for (enum side side = SHOP; side < SIDES; side++)
        dialogs_finish(&rig->nodes[side].dialogs);
    free_packets(&rig->written);
    free_packets(&rig->on_the_way);
    free_packets(&rig->recorded);
    free(rig);
}

void rig_restart(struct rig *rig, enum side side, uint32_t capacity)
{
    dialogs_finish(&rig->nodes[side].dialogs);
    start(rig, side, capacity);
}

static bool happens(struct rig *rig, uint32_t percent)
{
    return seeded_below(&rig->random, 100) < percent;
}

/* A side ignores what is for another broker instance. */
void rig_deliver(struct rig *rig, const struct packet *packet)
{
    bool is_twin_first = happens(rig, 50);
    const enum side order[] = {SHOP, is_twin_first ? TWIN : ORDERS, is_twin_first ? ORDERS : TWIN};
    for (size_t i = 0; i < SIDES; i++)
        if ((order[i] == SHOP) != (packet->from == SHOP) && !rig->nodes[order[i]].is_cut_off)
            dialogs_receive(&rig->nodes[order[i]].dialogs, &packet->frame, DIALOGS_VIA);
}

void rig_replay(struct rig *rig)
{
    rig->is_recording = false;
    LIST_EACH (member, &rig->recorded)
        rig_deliver(rig, packet_of(member));
}

static void launch(struct rig *rig, const struct packet *packet)
{
    assert_int_equal(frame_check_header(&packet->frame.header), FRAME_OK);
    assert_int_equal(frame_check_message(&packet->frame), FRAME_OK);
    if (rig->is_recording)
        add_copy(&rig->recorded, packet);
    int copies = !happens(rig, rig->loss_percent) + happens(rig, rig->repeat_percent);
    while (copies-- > 0)
        add_copy(&rig->on_the_way, packet)->due =
            rig->now + (happens(rig, rig->late_percent) ? seeded_below(&rig->random, 1000) : 0);
}

void rig_step(struct rig *rig, uint64_t ms)
{
    rig->now += ms;
    for (enum side side = SHOP; side < SIDES; side++) {
        rig->nodes[side].budget = 1 + seeded_below(&rig->random, 200);
        dialogs_advance(&rig->nodes[side].dialogs, rig->now);
    }
    LIST_EACH (member, &rig->on_the_way) {
        if (packet_of(member)->due > rig->now)
            continue;
        list_remove(member);
        rig_deliver(rig, packet_of(member));
        free(packet_of(member));
    }
    for (enum side side = SHOP; side < SIDES; side++)
        dialogs_write(&rig->nodes[side].dialogs);
    LIST_EACH (member, &rig->written)
        launch(rig, packet_of(member));
    free_packets(&rig->written);
}

void rig_run(struct rig *rig, uint64_t ms)
{
    for (uint64_t end = rig->now + ms; rig->now < end;)
        rig_step(rig, 10);
}

struct shunt_dialog *rig_begin(struct rig *rig, bool names_instance, uint64_t lifetime_ms)
{
    struct guid_text instance = guid_format(&rig->nodes[ORDERS].dialogs.broker_instance);
    struct shunt_dialog_options options = {
        .to_service = "Orders",
        .to_broker_instance = names_instance ? instance.text : NULL,
        .lifetime_ms = lifetime_ms,
    };
    struct shunt_dialog *dialog =
        dialogs_begin(&rig->nodes[SHOP].dialogs, &options, false, rig->now, &(struct error){""});
    assert_non_null(dialog);
    return dialog;
}

void rig_send(struct shunt_dialog *dialog, const char *text)
{
    assert_true(shunt_send(dialog, NULL, text, strlen(text), &(struct shunt_error){""}));
}

struct shunt_event rig_expect(struct rig *rig, enum side side, enum shunt_event_kind kind)
{
    struct shunt_event event;
    for (uint64_t limit = rig->now + 100000;; rig_step(rig, 10)) {
        assert_true(rig->now < limit);
        while (dialogs_next(&rig->nodes[side].dialogs, &event)) {
            if (event.kind == kind)
                return event;
            assert_int_equal(event.kind, SHUNT_PROGRESS);
        }
    }
}

void rig_expect_nothing(struct rig *rig, enum side side)
{
    rig_run(rig, 1000);
    assert_false(dialogs_next(&rig->nodes[side].dialogs, &(struct shunt_event){0}));
}

#include "control/askers.h"

#include <stdlib.h>

enum {
    MAX_ASKERS = 65536,
    CONNECTION_CHECK_MS = 10000,
    ANSWERS_PER_CALL = 2048,
};

/* One connection's interest in one database. */
struct asker {
    struct key_entry entry;
    struct askers *askers;
    struct flow_key connection;
    struct role_subject subject;
    struct peer_watch watch;
    struct list owed;
    bool is_waiting;
    bool has_answer;
    bool is_principal;
    bool is_connected;
    uint64_t epoch;
};

static void owe(struct asker *asker)
{
    if (!list_is_linked(&asker->owed))
        list_append(&asker->askers->owed, &asker->owed);
}

static void say(struct asker *asker, bool is_principal, uint64_t epoch)
{
    if (!asker->is_waiting && is_principal == asker->is_principal && epoch == asker->epoch)
        return;
    asker->is_waiting = false;
    asker->has_answer = true;
    asker->is_principal = is_principal;
    asker->epoch = epoch;
    owe(asker);
}

/* An application that is out of reach is no principal by way of this forwarder. */
static void on_heard(struct peer_watch *watch, const struct claim *claim)
{
    if (claim->kind == CLAIM_YES || claim->kind == CLAIM_NO || claim->kind == CLAIM_SILENT)
        say(CONTAINER_OF(watch, struct asker, watch), claim->kind == CLAIM_YES, claim->epoch);
}

static void free_asker(struct asker *asker)
{
    peer_watch_end(&asker->watch);
    list_remove(&asker->owed);
    key_table_remove(&asker->askers->table, &asker->entry);
    free(asker);
}

static void consult(struct asker *asker)
{
    const struct router *router = forwarder_routing(asker->askers->forwarder)->config->router;
    if (peer_watch_set(&asker->watch, asker->askers->peers,
                       role_subject_application(&asker->subject, router), &asker->subject,
                       on_heard))
        peer_watch_ask(&asker->watch);
    else
        say(asker, false, 0);
}

void askers_take_query(struct askers *askers, const struct relay_request *request)
{
    struct role_subject subject = {request->broker_instance, request->service_length, ""};
    memcpy(subject.service, request->service, request->service_length);
    uint64_t connection = keyed_hash(&askers->secret, 0, &request->asker, sizeof request->asker);
    uint64_t key = keyed_hash(&askers->secret, connection, &subject,
                              offsetof(struct role_subject, service) + subject.service_length);
    struct asker *asker = key_table_find(&askers->table, key);
    if (!asker) {
        if (askers->table.count == MAX_ASKERS || !(asker = malloc(sizeof *asker))) {
            forwarder_own_counts(askers->forwarder)[COUNT_UNANSWERED_QUERIES]++;
            return;
        }
        *asker = (struct asker){.askers = askers, .connection = request->asker, .subject = subject};
        key_table_add(&askers->table, &asker->entry, key);
    }
    asker->is_waiting = true;
    consult(asker);
}

void askers_review(struct askers *askers)
{
    LIST_EACH (link, &askers->table.entries)
        consult(KEY_OWNER(link, struct asker));
}

/* On each worker, of which one has the connection. */
static void send_answers(struct worker *worker, void *batch)
{
    LIST_EACH (link, (struct list *)batch) {
        struct asker *asker = CONTAINER_OF(link, struct asker, owed);
        const struct role_subject *subject = &asker->subject;
        union frame_role_room room;
        struct frame_role *role = frame_make_role_query(&room, &subject->broker_instance,
                                                        subject->service, subject->service_length);
        role->header.type = FRAME_ROLE;
        role->header.flags = asker->is_principal ? FRAME_ROLE_PRINCIPAL : 0;
        role->epoch = asker->epoch;
        asker->is_connected |=
            relay_tell_sender(&worker->relay, &asker->connection, asker->has_answer ? role : NULL);
    }
}

void askers_answer(struct askers *askers)
{
    while (!list_is_empty(&askers->owed)) {
        struct list batch;
        list_init(&batch);
        for (int count = 0; count < ANSWERS_PER_CALL && !list_is_empty(&askers->owed); count++)
            list_append(&batch, list_take(&askers->owed));
        forwarder_call(askers->forwarder, send_answers, &batch);
        LIST_EACH (link, &batch) {
            struct asker *asker = CONTAINER_OF(link, struct asker, owed);
            list_remove(link);
            if (asker->is_connected)
                asker->is_connected = asker->has_answer = false;
            else
                free_asker(asker);
        }
    }
}

static void check_connections(struct timer *timer)
{
    struct askers *askers = CONTAINER_OF(timer, struct askers, timer);
    LIST_EACH (link, &askers->table.entries)
        owe(KEY_OWNER(link, struct asker));
    timer_set(askers->peers->timers, timer, askers->peers->timers->now + CONNECTION_CHECK_MS);
}

void askers_init(struct askers *askers, struct arena *arena, struct forwarder *forwarder,
                 struct peers *peers)
{
    *askers =
        (struct askers){.forwarder = forwarder, .peers = peers, .timer.expire = check_connections};
    arc4random_buf(&askers->secret, sizeof askers->secret);
    key_table_init(&askers->table, arena, MAX_ASKERS);
    list_init(&askers->owed);
    check_connections(&askers->timer);
}

void askers_finish(struct askers *askers)
{
    LIST_EACH (link, &askers->table.entries)
        free_asker(KEY_OWNER(link, struct asker));
}

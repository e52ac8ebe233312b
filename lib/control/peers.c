#include "control/peers.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "role/partners.h"

enum {
    EXPECTED_PEERS = 1024,
    /* Beyond twice the usual time. Being overdue only makes the other partners be asked. */
    OVERDUE_MS = 50,
    SILENT_MS = 1000,
};

struct peer {
    struct key_entry entry;
    struct peers *peers;
    struct channel channel;
    struct list questions;
    uint64_t heard_at;
    uint32_t usual_ms;
    char failure[96];
};

struct question {
    struct key_entry entry;
    struct peer *peer;
    struct list link;
    struct list watches;
    struct claim claim;
    uint64_t asked_at; /* 0 unless it is out */
    bool is_overdue;
    struct timer timer;
    struct role_subject subject;
};

void peers_init(struct peers *peers, struct arena *arena, struct channels *channels,
                struct timer_wheel *timers)
{
    *peers = (struct peers){.channels = channels, .timers = timers};
    key_table_init(&peers->by_address, arena, EXPECTED_PEERS);
    key_table_init(&peers->questions, arena, PRINCIPALS_MAX);
}

static uint64_t role_subject_key(const struct role_subject *subject)
{
    return partners_subject_key(&subject->broker_instance, subject->service,
                                subject->service_length);
}

/* One question serves all services of a broker instance, so then its service must not matter. */
const struct route_address *role_subject_application(const struct role_subject *subject,
                                                     const struct router *router)
{
    if (!guid_is_none(&subject->broker_instance)) {
        const struct route_database *database =
            router_find_database_by_instance(router, &subject->broker_instance);
        return database ? database->address : NULL;
    }
    struct route_query query = {.service = subject->service,
                                .service_length = subject->service_length,
                                .broker_instance = &subject->broker_instance,
                                .conversation = &(struct guid){{0}},
                                .time_to_live_ms = 1,
                                .already_asked = true};
    struct route_decision decision;
    route_decide(router, &(struct route_context){.now = time(NULL)}, &query, &decision, 1);
    return decision.outcome == ROUTE_DELIVER ? decision.address : NULL;
}

static uint64_t patience_ms(const struct peer *peer)
{
    return OVERDUE_MS + 2ULL * peer->usual_ms;
}

static void tell_watches(struct question *question)
{
    LIST_EACH (link, &question->watches) {
        struct peer_watch *watch = CONTAINER_OF(link, struct peer_watch, link);
        watch->heard(watch, &question->claim);
    }
}

static void close_question(struct question *question)
{
    question->asked_at = 0;
    timer_cancel(&question->timer);
}

static void give_up(struct question *question)
{
    close_question(question);
    claim_doubt(&question->claim, CLAIM_SILENT);
    tell_watches(question);
}

static void on_failed(struct channel *channel, const char *cause)
{
    struct peer *peer = CONTAINER_OF(channel, struct peer, channel);
    struct peers *peers = peer->peers;
    forwarder_own_counts(peers->channels->forwarder)[COUNT_FAILED_PROBES]++;
    if (peer->failure[0] == '\0')
        LOG_LIMITED(&peers->log, peers->timers->now, LOG_LEVEL_WARNING,
                    "cannot ask %s for its role: %s",
                    route_address_format(&channel->peer.address).text, cause);
    snprintf(peer->failure, sizeof peer->failure, "%s", cause);
    LIST_EACH (link, &peer->questions)
        give_up(CONTAINER_OF(link, struct question, link));
}

static void on_late(struct timer *timer)
{
    struct question *question = CONTAINER_OF(timer, struct question, timer);
    struct peer *peer = question->peer;
    if (!question->is_overdue) {
        question->is_overdue = true;
        timer_set(peer->peers->timers, timer, peer->peers->timers->now + SILENT_MS);
        claim_doubt(&question->claim, CLAIM_OVERDUE);
        tell_watches(question);
    } else if (peer->heard_at > question->asked_at) {
        give_up(question);
    } else {
        /* A new connection finds a peer that has come back sooner than TCP's back-off would. */
        channel_close(&peer->channel);
        on_failed(&peer->channel, "no answer");
    }
}

static void take_answer(struct peer *peer, uint64_t subject_key, const struct frame_role *role)
{
    struct question *question =
        key_table_find(&peer->peers->questions, peer->entry.key + subject_key);
    if (!question)
        return;
    if (question->asked_at != 0) {
        /* Capped, or one hiccup would slow the next failover. */
        uint64_t took = MIN(peer->heard_at - question->asked_at, patience_ms(peer));
        peer->usual_ms = (uint32_t)((7ULL * peer->usual_ms + took) / 8);
    }
    close_question(question);
    claim_take_answer(&question->claim, role->header.flags & FRAME_ROLE_PRINCIPAL, role->epoch,
                      peer->heard_at);
    tell_watches(question);
}

static void on_frame(struct channel *channel, const struct frame_header *frame)
{
    static const struct guid none;
    struct peer *peer = CONTAINER_OF(channel, struct peer, channel);
    if (frame->type != FRAME_ROLE) {
        channel_close(channel);
        on_failed(channel, frame_fault_text(FRAME_OUT_OF_PLACE));
        return;
    }
    const struct frame_role *role = (const struct frame_role *)frame;
    peer->heard_at = peer->peers->timers->now;
    peer->failure[0] = '\0';
    /* An answer that names its broker instance also settles a question about its service alone. */
    if (!guid_is_none(&role->broker_instance))
        take_answer(peer, partners_subject_key(&role->broker_instance, NULL, 0), role);
    take_answer(peer, partners_subject_key(&none, role->service, frame_role_service_length(role)),
                role);
}

static void on_opened(struct channel *channel UNUSED)
{
}

static struct peer *enter_peer(struct peers *peers, const struct route_address *address)
{
    static const struct channel_handler handler = {on_opened, on_frame, on_failed};
    struct peer *peer = key_table_find(&peers->by_address, address->hash);
    if (peer || !(peer = calloc(1, sizeof *peer)))
        return peer;
    peer->peers = peers;
    list_init(&peer->questions);
    channel_init(&peer->channel, peers->channels, address, CHANNEL_HELLO, &handler);
    key_table_add(&peers->by_address, &peer->entry, address->hash);
    return peer;
}

static void free_peer_if_unused(struct peer *peer)
{
    if (!list_is_empty(&peer->questions))
        return;
    channel_close(&peer->channel);
    key_table_remove(&peer->peers->by_address, &peer->entry);
    free(peer);
}

static bool begin_watch(struct peer_watch *watch, struct peers *peers,
                        const struct route_address *address, const struct role_subject *subject,
                        void (*heard)(struct peer_watch *watch, const struct claim *claim))
{
    struct peer *peer = enter_peer(peers, address);
    if (!peer)
        return false;
    uint64_t key = address->hash + role_subject_key(subject);
    struct question *question = key_table_find(&peers->questions, key);
    if (!question) {
        if (!(question = malloc(sizeof *question))) {
            free_peer_if_unused(peer);
            return false;
        }
        *question = (struct question){.peer = peer, .timer.expire = on_late, .subject = *subject};
        list_init(&question->watches);
        list_append(&peer->questions, &question->link);
        key_table_add(&peers->questions, &question->entry, key);
    }
    *watch = (struct peer_watch){.question = question, .heard = heard};
    list_append(&question->watches, &watch->link);
    return true;
}

void peer_watch_end(struct peer_watch *watch)
{
    struct question *question = watch->question;
    watch->question = NULL;
    list_remove(&watch->link);
    if (!question || !list_is_empty(&question->watches))
        return;
    struct peer *peer = question->peer;
    close_question(question);
    list_remove(&question->link);
    key_table_remove(&peer->peers->questions, &question->entry);
    free(question);
    free_peer_if_unused(peer);
}

void peer_watch_ask(struct peer_watch *watch)
{
    struct question *question = watch->question;
    struct peer *peer = question->peer;
    if (question->asked_at != 0)
        return;
    const struct role_subject *subject = &question->subject;
    union frame_role_room room;
    /* One that cannot be sent goes unanswered like any other. */
    channel_send(&peer->channel, &frame_make_role_query(&room, &subject->broker_instance,
                                                        subject->service, subject->service_length)
                                      ->header);
    question->asked_at = peer->peers->timers->now;
    question->is_overdue = false;
    timer_set(peer->peers->timers, &question->timer, question->asked_at + patience_ms(peer));
}

bool peer_watch_set(struct peer_watch *watch, struct peers *peers,
                    const struct route_address *address, const struct role_subject *subject,
                    void (*heard)(struct peer_watch *watch, const struct claim *claim))
{
    if (address && watch->question && watch->question->peer->entry.key == address->hash)
        return true;
    peer_watch_end(watch);
    return address && begin_watch(watch, peers, address, subject, heard);
}

const char *peer_watch_failure(const struct peer_watch *watch)
{
    return watch->question->peer->failure;
}

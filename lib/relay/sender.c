#include "relay/sender.h"

#include "base/error.h"
#include "base/text.h"
#include "relay/dispatch.h"

enum {
    LOOK_MS = 1000,
    /* These count looks. */
    FRAME_LIMIT = 30,
    SCARCE_FRAME_LIMIT = 2,
    UNREAD_LIMIT = 30,
    /* A frame that grows by this many bytes between two looks keeps even a scarce buffer. */
    FAIR_PACE = 8192,
    /* How long a dismissed peer has to close its side. */
    LINGER_MS = 5000,
    MAX_UNREAD_ANSWERS = 1 << 20, /* bytes */
};

static struct sender *sender_of(struct tcp_conn *conn)
{
    return CONTAINER_OF(conn, struct sender, conn);
}

static void report(struct sender *sender, enum counter reason, const char *cause)
{
    struct relay *relay = sender_relay(sender);
    struct ip_endpoint peer = flow_remote(&sender->conn.flow.key);
    relay_count(relay, reason);
    LOG_LIMITED(&relay->sender_log, relay_now(relay), LOG_LEVEL_WARNING,
                "closed the connection from %s: %s", ip_endpoint_format(&peer).text, cause);
}

static COLD void dismiss(struct sender *sender, enum counter reason, const char *cause)
{
    struct relay *relay = sender_relay(sender);
    report(sender, reason, cause);
    sender->is_dismissed = true;
    framer_reset(&sender->framer, &relay->frame_buffers);
    stream_shutdown(&sender->conn);
    timer_set(relay->with.timers, &sender->watch_timer, relay_now(relay) + LINGER_MS);
}

static void start_watching(struct sender *sender)
{
    struct relay *relay = sender_relay(sender);
    sender->is_watched = true;
    if (!sender->is_dismissed)
        timer_set_by(relay->with.timers, &sender->watch_timer, relay_now(relay) + LOOK_MS);
}

/* Answers wait in the messages' chunks, of which peers that do not read must leave some. */
static bool answer(struct sender *sender, const void *frame, uint32_t length)
{
    const struct pool *chunks = &sender_relay(sender)->store.chunks;
    start_watching(sender);
    return chunks->available >= chunks->capacity / 16 && stream_write(&sender->conn, frame, length);
}

static const char *database_fault(const struct sender *sender,
                                  const struct route_database *database)
{
    if (!database)
        return "which is not configured";
    return ip_prefix_list_contains(&database->allow, &sender->conn.flow.key.remote)
               ? NULL
               : "whose allow list does not have it";
}

static void take_hello(struct sender *sender, const struct frame_hello *hello)
{
    if (hello->database_length == 0)
        return;
    const char *name = (const char *)(hello + 1);
    const struct route_database *database = router_find_database(
        sender_relay(sender)->with.policy.router, name, hello->database_length);
    const char *fault = database_fault(sender, database);
    if (!fault && !stream_peer_may_be_database(&sender->conn, database->name))
        fault = "which its certificate does not name";
    if (!fault) {
        sender->origin = origins_enter(&sender_relay(sender)->origins, database);
        sender->database = database;
        return;
    }
    struct error cause;
    error_set(&cause, "it speaks as database \"%s\", %s",
              text_escape(name, hello->database_length).text, fault);
    dismiss(sender, COUNT_CLOSED_WRONG_DATABASE, cause.text);
}

void sender_review(struct sender *sender)
{
    struct relay *relay = sender_relay(sender);
    const struct flow_key *key = &sender->conn.flow.key;
    struct ip_endpoint dialled = flow_local(key);
    sender->database = origins_database(&relay->origins, sender->origin);
    if (sender->is_dismissed || sender->conn.state == TCP_STATE_CLOSED)
        return;
    if (!ip_endpoints_contain(&relay->with.policy.endpoint, &dialled) ||
        !ip_prefix_list_contains(relay->with.policy.allow, &key->remote) ||
        (sender->origin != ORIGIN_OUTSIDE && database_fault(sender, sender->database)))
        dismiss(sender, COUNT_CLOSED_BY_RELOAD, "the configuration no longer allows it");
}

static void pass_on_role_query(struct sender *sender, const struct frame_role *query)
{
    struct relay_request request = {.kind = RELAY_ANSWER_ROLE,
                                    .asker = sender->conn.flow.key,
                                    .broker_instance = query->broker_instance,
                                    .service_length = frame_role_service_length(query)};
    memcpy(request.service, query->service, request.service_length);
    relay_ask(sender_relay(sender), &request);
}

bool relay_tell_sender(struct relay *relay, const struct flow_key *key,
                       const struct frame_role *role)
{
    struct flow_entry *flow = flow_find(relay->with.flows, key);
    struct tcp_conn *conn = flow && flow->kind == FLOW_TCP ? (struct tcp_conn *)flow : NULL;
    struct ip_endpoint dialled = flow_local(key);
    if (!conn || !ip_endpoints_contain(&relay->with.policy.endpoint, &dialled) ||
        conn->state != TCP_STATE_ESTABLISHED || !sender_of(conn)->framer.greeted)
        return false;
    /* A peer that misses one answer must not go on believing the last. */
    if (role && (conn->send_queue.length > MAX_UNREAD_ANSWERS ||
                 !answer(sender_of(conn), role, role->header.length))) {
        report(sender_of(conn), COUNT_CLOSED_NOT_READING, "no more answers can wait for it");
        tcp_abort(conn);
    }
    return true;
}

static COLD void take_other_frame(struct sender *sender, const struct framer_output *cut)
{
    if (cut->frame->type == FRAME_HELLO)
        take_hello(sender, (const struct frame_hello *)cut->frame);
    else if (cut->frame->type == FRAME_ROLE_QUERY)
        pass_on_role_query(sender, (const struct frame_role *)cut->frame);
    else
        dismiss(sender, COUNT_CLOSED_MALFORMED, frame_fault_text(FRAME_OUT_OF_PLACE));
    framer_release(cut);
}

static uint32_t receive(struct tcp_conn *conn, uint8_t *bytes, uint32_t length, bool lasting)
{
    struct sender *sender = sender_of(conn);
    struct relay *relay = sender_relay(sender);
    if (UNLIKELY(sender->is_dismissed)) {
        tcp_abort(conn);
        return 0;
    }

    uint8_t *next = bytes;
    const uint8_t *end = bytes + length;
    bool has_memory = pause_can_take_segment(relay, sender);
    while (has_memory && !sender->is_dismissed) {
        struct framer_output *cut = dispatch_next_slot(relay);
        enum framer_result result =
            framer_next(&sender->framer, &relay->frame_buffers, &next, end, cut);
        if (result == FRAMER_EXHAUSTED) {
            if (LIKELY(next == end) || relay->batch.count == 0)
                break;
            dispatch_batch(relay); /* which may give buffers back */
        } else if (UNLIKELY(result == FRAMER_FAULT)) {
            dismiss(sender,
                    cut->fault == FRAME_NOT_HELLO ? COUNT_CLOSED_NO_HELLO : COUNT_CLOSED_MALFORMED,
                    frame_fault_text(cut->fault));
        } else if (LIKELY(frame_is_message(cut->frame))) {
            dispatch_add(relay, sender);
        } else {
            take_other_frame(sender, cut);
        }
    }
    if (UNLIKELY(!lasting))
        dispatch_batch(relay);
    if (UNLIKELY(sender->is_dismissed))
        return length;
    if (UNLIKELY(!sender->is_watched) && sender->framer.held > 0)
        start_watching(sender);
    if (UNLIKELY(next != end)) {
        relay_count(relay, COUNT_PACKET_NO_MEMORY);
        sender->framer.age = 0; /* the delay is not its fault */
    }
    return (uint32_t)(next - bytes);
}

static void look_at_frame(struct sender *sender)
{
    struct framer *framer = &sender->framer;
    bool crawls = framer->held - sender->held_at_last_look < FAIR_PACE;
    sender->held_at_last_look = framer->held;
    framer->age = framer->held > 0 && !sender->is_paused ? framer->age + 1 : 0;
    if (framer->age > FRAME_LIMIT)
        dismiss(sender, COUNT_CLOSED_FRAME_TIMEOUT, "a frame stayed unfinished for 30 s");
    else if (framer->age > SCARCE_FRAME_LIMIT && crawls &&
             framer_holds_scarce_buffer(framer, &sender_relay(sender)->frame_buffers))
        dismiss(sender, COUNT_CLOSED_FRAME_EVICTED,
                "a frame stayed unfinished for 2 s, and others need its room");
}

/* Runs for as long as the peer owes something or holds memory, so an idle one costs nothing. */
static void watch(struct timer *timer)
{
    struct sender *sender = CONTAINER_OF(timer, struct sender, watch_timer);
    struct relay *relay = sender_relay(sender);
    bool is_greeted = sender->framer.greeted;
    bool has_unread = sender->conn.send_queue.length > 0;
    sender->is_watched = false;
    if (sender->is_dismissed) {
        tcp_abort(&sender->conn);
        return;
    }
    if (!is_greeted && relay_now(relay) - sender->began_at >= relay->with.policy.handshake_ms)
        dismiss(sender, COUNT_CLOSED_NO_HELLO, "no HELLO came within handshake_seconds");
    else if (has_unread && ++sender->unread_looks > UNREAD_LIMIT)
        dismiss(sender, COUNT_CLOSED_NOT_READING, "it has read nothing for 30 s");
    else
        look_at_frame(sender);
    if (!is_greeted || has_unread || sender->framer.held > 0)
        start_watching(sender);
}

static void failed(struct tcp_conn *conn, const char *cause)
{
    if (!sender_of(conn)->is_dismissed)
        dismiss(sender_of(conn), COUNT_CLOSED_TLS, cause);
}

static const struct stream_handler handler;

static void established(struct tcp_conn *conn)
{
    struct sender *sender = sender_of(conn);
    struct relay *relay = sender_relay(sender);
    struct frame_hello hello = frame_make_hello(0, 0);
    start_watching(sender);
    if (stream_secure(relay->with.tls, conn, &handler, NULL) || conn->fin_wanted)
        return;
    if (answer(sender, &hello, sizeof hello)) {
        relay_count(relay, COUNT_CONNECTIONS_ACCEPTED);
    } else {
        relay_count(relay, COUNT_REFUSED_NO_MEMORY);
        tcp_abort(conn);
    }
}

static void progress(struct tcp_conn *conn)
{
    sender_of(conn)->unread_looks = 0;
    stream_release(conn, stream_acknowledged(conn));
}

static void peer_finished(struct tcp_conn *conn)
{
    stream_shutdown(conn);
}

void sender_free_if_done(struct sender *sender)
{
    if (!sender->has_ended || sender->is_paused)
        return;
    list_remove(&sender->link);
    pool_put(&sender_relay(sender)->sender_pool, sender);
}

static void ended(struct tcp_conn *conn, enum tcp_end end UNUSED)
{
    struct sender *sender = sender_of(conn);
    struct relay *relay = sender_relay(sender);
    if (sender->framer.held > 0)
        report(sender, COUNT_CLOSED_MID_FRAME, "it ended in the middle of a frame");
    framer_reset(&sender->framer, &relay->frame_buffers);
    byte_queue_clear(&conn->send_queue, &relay->store.chunks);
    timer_cancel(&sender->watch_timer);
    sender->has_ended = true;
    sender_free_if_done(sender);
}

static bool admit(struct tcp_stack *stack, const struct flow_key *key)
{
    struct relay *relay = CONTAINER_OF(stack, struct relay, tcp);
    struct ip_endpoint dialled = flow_local(key);
    if (relay->phase != RELAY_RUNNING ||
        !ip_endpoints_contain(&relay->with.policy.endpoint, &dialled)) {
        relay_count(relay, COUNT_PACKET_NO_CONNECTION);
        return false;
    }
    if (ip_prefix_list_contains(relay->with.policy.allow, &key->remote))
        return true;
    relay_count(relay, COUNT_REFUSED_NOT_ALLOWED);
    LOG_LIMITED(&relay->sender_log, relay_now(relay), LOG_LEVEL_WARNING,
                "refused %s: the endpoint's allow list does not have it",
                ip_format(&key->remote).text);
    return false;
}

static struct tcp_conn *allocate(struct tcp_stack *stack)
{
    struct relay *relay = CONTAINER_OF(stack, struct relay, tcp);
    struct sender *sender = pool_get(&relay->sender_pool);
    if (!sender) {
        relay_count(relay, COUNT_REFUSED_AT_LIMIT);
        LOG_LIMITED(&relay->sender_log, relay_now(relay), LOG_LEVEL_WARNING,
                    "refused a connection: max_connections is reached");
        return NULL;
    }
    *sender = (struct sender){.watch_timer.expire = watch, .began_at = relay_now(relay)};
    list_append(&relay->senders, &sender->link);
    return &sender->conn;
}

static const struct stream_handler handler = {
    .tcp = {established, receive, progress, peer_finished, ended},
    .failed = failed,
};

const struct tcp_listener sender_listener = {
    .admit = admit, .allocate = allocate, .handler = &handler.tcp};

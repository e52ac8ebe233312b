/* Keeps a hop's connection up for as long as it is wanted. */
#include <stdio.h>

#include "relay/dispatch.h"

enum {
    WATCH_INTERVAL_MS = 50,
    FIRST_BACKOFF_MS = 50,
    MAX_BACKOFF_DOUBLINGS = 5,
    RESOLVE_RETRY_MS = 2000,
    DIAL_LIMIT_MS = 10000, /* TLS included */
    CLOSE_LIMIT_MS = 5000,
    /* A connection that lasted this long proved the hop alive, even if it carried nothing. */
    PROVEN_AFTER_MS = 1000,
    /* A hop that has no connection is forgotten this long after it was last wanted. */
    FORGET_AFTER_MS = 30000,
};

static struct hop *hop_of(struct tcp_conn *conn)
{
    return CONTAINER_OF(conn, struct hop, conn);
}

static void wake_by(struct hop *hop, uint64_t when)
{
    timer_set_by(hop->relay->with.timers, &hop->timer, when);
}

void hop_stir(struct hop *hop)
{
    if (!list_is_linked(&hop->restless))
        list_append(&hop->relay->hops.restless, &hop->restless);
}

void hop_watch(struct hop *hop)
{
    wake_by(hop, relay_now(hop->relay) + WATCH_INTERVAL_MS);
}

static void wake(struct timer *timer)
{
    hop_stir(CONTAINER_OF(timer, struct hop, timer));
}

void hop_link_init(struct hop *hop)
{
    hop->timer.expire = wake;
    hop_stir(hop);
}

static void set_down(struct hop *hop, bool is_down, const char *cause)
{
    struct relay *relay = hop->relay;
    if (hop->is_down == is_down)
        return;
    hop->is_down = is_down;
    LOG_LIMITED(&relay->hop_log, relay_now(relay), is_down ? LOG_LEVEL_WARNING : LOG_LEVEL_INFO,
                "next hop %s is %s%s", route_address_format(&hop->own_copy.address).text,
                is_down ? "down: " : "up again", cause);
    relay->hops.has_health_news = true;
    relay->hops.has_one_returned |= !is_down;
}

static void back_off(struct hop *hop, const char *cause)
{
    struct relay *relay = hop->relay;
    relay_count(relay, COUNT_HOP_FAILURES);
    hop->state = HOP_IDLE;
    hop->candidate_count = hop->next_candidate = 0;
    hop->due_at = relay_now(relay) +
                  ((uint64_t)FIRST_BACKOFF_MS << MIN(hop->failures, MAX_BACKOFF_DOUBLINGS));
    hop->failures++;
    snprintf(hop->last_error, sizeof hop->last_error, "%s", cause);
    set_down(hop, true, cause);
    hop_stir(hop);
}

static void close_with(struct hop *hop, const char *cause)
{
    hop->state = HOP_CLOSING;
    hop->close_cause = cause;
    hop->due_at = relay_now(hop->relay) + CLOSE_LIMIT_MS;
    wake_by(hop, hop->due_at);
    stream_shutdown(&hop->conn);
}

static void come_up(struct hop *hop)
{
    hop->state = HOP_UP;
    hop->up_at = relay_now(hop->relay);
    hop->candidate_count = hop->next_candidate = 0;
    set_down(hop, false, "");
    hop_stir(hop);
}

static void abort_with(struct hop *hop, const char *cause)
{
    if (hop->state == HOP_UP)
        hop->state = HOP_CLOSING;
    hop->close_cause = hop->close_cause ?: cause;
    hop->is_faulty = true;
    tcp_abort(&hop->conn);
}

static void failed(struct tcp_conn *conn, const char *cause)
{
    struct hop *hop = hop_of(conn);
    relay_count(hop->relay, COUNT_CLOSED_TLS);
    snprintf(hop->tls_failure, sizeof hop->tls_failure, "%s", cause);
    tcp_send_now(conn, true); /* the alert */
    abort_with(hop, hop->tls_failure);
}

static const struct stream_handler handler;

static void established(struct tcp_conn *conn)
{
    struct hop *hop = hop_of(conn);
    struct frame_hello hello = frame_make_hello(0, 0);
    if (stream_secure(hop->relay->with.tls, conn, &handler, hop->own_copy.host))
        return;
    if (!stream_write(conn, &hello, sizeof hello)) {
        abort_with(hop, "out of memory");
        return;
    }
    hop->hello_unacknowledged = sizeof hello;
    /* In TLS 1.3, only the peer's HELLO shows that it has accepted this side's certificate. */
    if (!conn->session)
        come_up(hop);
}

/* Only a HELLO and ROLE frames may come back. */
static uint32_t receive(struct tcp_conn *conn, uint8_t *bytes, uint32_t length, bool lasting UNUSED)
{
    struct hop *hop = hop_of(conn);
    uint8_t *next = bytes;
    for (;;) {
        struct framer_output cut;
        enum framer_result result =
            framer_next(&hop->framer, &hop->relay->frame_buffers, &next, bytes + length, &cut);
        if (result == FRAMER_EXHAUSTED)
            return (uint32_t)(next - bytes);
        if (result == FRAMER_FRAME) {
            bool is_expected = cut.frame->type == FRAME_HELLO || cut.frame->type == FRAME_ROLE;
            framer_release(&cut);
            if (is_expected && hop->state == HOP_DIALLING)
                come_up(hop);
            if (is_expected)
                continue;
            cut.fault = FRAME_OUT_OF_PLACE;
        }
        relay_count(hop->relay, COUNT_CLOSED_MALFORMED);
        abort_with(hop, frame_fault_text(cut.fault));
        return 0;
    }
}

static void progress(struct tcp_conn *conn)
{
    struct hop *hop = hop_of(conn);
    hop_take_acknowledged(hop);
    if (hop->backlog.bytes > 0 || !list_is_empty(&hop->paused_senders) ||
        hop->relay->phase != RELAY_RUNNING)
        hop_stir(hop);
}

/* What was sent may still be acknowledged, so the connection is closed and not reset. */
static void peer_finished(struct tcp_conn *conn)
{
    struct hop *hop = hop_of(conn);
    if (hop->state == HOP_UP)
        close_with(hop, "connection closed by the peer");
    else if (hop->state == HOP_DIALLING)
        abort_with(hop, "connection closed by the peer before its HELLO");
    hop_stir(hop);
}

static void leave_connection(struct hop *hop)
{
    hop->must_reroute |= hop->is_outdated;
    hop->is_outdated = false;
    hop_requeue(hop);
    framer_reset(&hop->framer, &hop->relay->frame_buffers);
    hop->state = HOP_IDLE;
    hop->due_at = relay_now(hop->relay);
}

static void ended(struct tcp_conn *conn, enum tcp_end end)
{
    struct hop *hop = hop_of(conn);
    uint64_t now = relay_now(hop->relay);
    const char *cause = hop->close_cause ? hop->close_cause : tcp_end_text(end);
    bool was_dialling = hop->state == HOP_DIALLING;
    bool is_dismissed = hop->relay->phase == RELAY_CLOSING_HOPS && hop_is_idle(hop);
    bool was_sound = !was_dialling && !hop->is_faulty && end != TCP_END_TIMED_OUT &&
                     (hop->has_carried || now - hop->up_at >= PROVEN_AFTER_MS || is_dismissed);
    leave_connection(hop);
    if (was_sound)
        hop->failures = 0;
    else if (!was_dialling || hop->next_candidate == hop->candidate_count)
        back_off(hop, cause);
    hop_stir(hop);
}

static const struct stream_handler handler = {
    .tcp = {established, receive, progress, peer_finished, ended},
    .failed = failed,
};

static void dial_next_candidate(struct hop *hop)
{
    struct relay *relay = hop->relay;
    while (hop->next_candidate < hop->candidate_count) {
        struct ip_endpoint remote = {hop->candidates[hop->next_candidate++],
                                     hop->own_copy.address.endpoint.port};
        bool is_self = ip_endpoints_contain(&relay->with.policy.endpoint, &remote);
        if (is_self || router_is_sql_server(relay->with.policy.router, &remote)) {
            hop->state = is_self ? HOP_IS_SELF : HOP_IS_SQL_SERVER;
            hop->must_reroute = true;
            hop_stir(hop);
            hop->due_at = relay_now(relay) + FORGET_AFTER_MS;
            hop->candidate_count = hop->next_candidate = 0;
            return;
        }
        if (tcp_connect(&relay->tcp, &hop->conn, &handler.tcp, &remote)) {
            relay_count(relay, COUNT_HOP_DIALS);
            hop->state = HOP_DIALLING;
            hop->due_at = relay_now(relay) + DIAL_LIMIT_MS;
            hop->close_cause = NULL;
            hop->has_carried = hop->is_faulty = false;
            return;
        }
    }
    back_off(hop, "no port leads to its address; it needs a subnet or gateway");
}

static bool has_name(const struct hop *hop)
{
    return ip_is_none(&hop->own_copy.address.endpoint.address);
}

static void ask_for_addresses(struct hop *hop)
{
    struct relay_request request = {.kind = RELAY_RESOLVE};
    memcpy(request.host, hop->own_copy.host, sizeof hop->own_copy.host);
    relay_ask(hop->relay, &request);
    hop->resolved_at = relay_now(hop->relay);
}

static void dial(struct hop *hop)
{
    struct relay *relay = hop->relay;
    if (hop->candidate_count == 0 && !has_name(hop))
        hop->candidates[hop->candidate_count++] = hop->own_copy.address.endpoint.address;
    if (hop->candidate_count > 0) {
        dial_next_candidate(hop);
        return;
    }
    ask_for_addresses(hop);
    hop->state = HOP_RESOLVING;
    hop->due_at = relay_now(relay) + RESOLVE_RETRY_MS;
}

void hop_resolved(struct hop *hop, const struct relay_resolution *resolution)
{
    if (hop->state == HOP_UP && relay_resolution_excludes(resolution, &hop->conn.flow.key.remote))
        close_with(hop, "its name has another address now");
    if (hop->state != HOP_RESOLVING)
        return;
    if (resolution->address_count == 0) {
        back_off(hop, resolution->failure);
        return;
    }
    memcpy(hop->candidates, resolution->addresses, sizeof hop->candidates);
    hop->candidate_count = resolution->address_count;
    hop->state = HOP_IDLE;
    hop->due_at = relay_now(hop->relay);
    hop_stir(hop);
}

static bool has_connection(const struct hop *hop)
{
    return hop->state == HOP_DIALLING || hop->state == HOP_UP || hop->state == HOP_CLOSING;
}

void hop_hang_up(struct hop *hop)
{
    if (!has_connection(hop))
        return;
    stream_discard(&hop->conn);
    leave_connection(hop);
}

static bool is_wanted(const struct hop *hop)
{
    return !hop_is_idle(hop) || (hop->is_down && hop->relay->phase == RELAY_RUNNING &&
                                 relay_now(hop->relay) - hop->wanted_at < FORGET_AFTER_MS);
}

static void tend_connection(struct hop *hop)
{
    struct relay *relay = hop->relay;
    bool is_due = relay_now(relay) >= hop->due_at;
    if (!has_connection(hop)) {
        if (is_due && hop_is_barred(hop))
            hop->state = HOP_IDLE;
        if (is_due && is_wanted(hop))
            dial(hop);
    } else if (hop->state == HOP_CLOSING) {
        if (is_due || hop->conn.state == TCP_STATE_TIME_WAIT)
            tcp_abort(&hop->conn);
    } else if (hop->state == HOP_DIALLING && is_due) {
        abort_with(hop, "TLS: no handshake and HELLO in 10 s");
    } else if (relay->phase == RELAY_CLOSING_HOPS && hop_is_idle(hop)) {
        close_with(hop, "this forwarder is stopping");
    } else if (has_name(hop)) {
        if (relay_now(relay) >= hop->resolved_at + RELAY_NAME_REFRESH_MS)
            ask_for_addresses(hop);
        wake_by(hop, hop->resolved_at + RELAY_NAME_REFRESH_MS);
    }
}

static void mark_stale(struct hop *hop)
{
    hop->must_reroute = false;
    hop->is_outdated = hop->sent_notes.length > 0;
    hop->has_alternatives &= hop->is_outdated;
    reroute_mark(hop->relay, &hop->backlog);
}

static void attend(struct hop *hop)
{
    hop->relay->hops.attended = hop;
    if (hop->must_reroute) {
        mark_stale(hop);
        reroute_some(hop->relay);
    }
    hop_send_backlog(hop);
    tend_connection(hop);
    hop_note_stall(hop);
    pause_resume_senders(hop);
    hop->relay->hops.attended = NULL;

    if (!has_connection(hop) && !hop_is_barred(hop) && !is_wanted(hop)) {
        /* Routing takes a hop that it does not know for one that is up. */
        hop->relay->hops.has_health_news |= hop->is_passed_over;
        hop->relay->hops.has_one_returned |= hop->is_passed_over;
        hop_free(hop);
        return;
    }
    if (hop->due_at > relay_now(hop->relay))
        wake_by(hop, hop->due_at);
    if (hop->backlog.bytes > 0 || !list_is_empty(&hop->paused_senders))
        hop_watch(hop);
}

/*
 * Routing hears of health only when the backlogs move too. A new message would otherwise overtake
 * those that wait for another address, and they might follow it later.
 */
static COLD void publish_health(struct hop_table *table)
{
    LIST_EACH (link, &table->by_address.entries) {
        struct hop *hop = KEY_OWNER(link, struct hop);
        if (hop->has_alternatives &&
            (table->has_one_returned || hop->is_passed_over != hop->is_down)) {
            hop->must_reroute = true;
            hop_stir(hop);
        }
        hop->is_passed_over = hop->is_down;
        hop->is_avoided &= hop->is_down;
    }
    table->has_health_news = table->has_one_returned = false;
}

void hop_mark_stirred(struct relay *relay)
{
    if (UNLIKELY(relay->hops.has_health_news))
        publish_health(&relay->hops);
    LIST_EACH (link, &relay->hops.restless) {
        struct hop *hop = CONTAINER_OF(link, struct hop, restless);
        if (hop->must_reroute)
            mark_stale(hop);
    }
}

void hop_attend_all(struct relay *relay)
{
    /* Backlogs move before any paused sender goes on, whose messages are the later ones. */
    hop_mark_stirred(relay);
    reroute_some(relay);
    reroute_resume_senders(relay);
    for (struct list *link; (link = list_take(&relay->hops.restless));) {
        attend(CONTAINER_OF(link, struct hop, restless));
        if (UNLIKELY(relay->hops.has_health_news)) {
            hop_mark_stirred(relay);
            reroute_some(relay);
        }
    }
}

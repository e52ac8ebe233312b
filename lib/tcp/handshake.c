#include "tcp/internal.h"

enum {
    DEFAULT_MSS = 536,
    DEFAULT_IPV6_MSS = 1220,
    /* Leaves room for data after the options, and bounds the work that a byte can cost. */
    SMALLEST_MSS = 64,
    /* RFC 6528's clock ticks every four microseconds. */
    SEQUENCE_TICKS_PER_MS = 250,
    COOKIE_PERIOD_MS = 64000,
    /* A cookie's low byte: bits 0 to 2 the MSS, bit 3 SACK, bits 4 to 7 the window scale. */
    COOKIE_MSS_MASK = 7,
    COOKIE_SACK = 8,
    COOKIE_SCALE_SHIFT = 4,
    COOKIE_NO_SCALE = 15,
};

static const uint16_t cookie_mss[] = {SMALLEST_MSS, 536, 1220, 1300, 1380, 1440, 1460, 8960};

static uint64_t hash_flow(const struct tcp_stack *stack, const struct flow_key *key, uint32_t first,
                          uint32_t second)
{
    struct {
        struct flow_key key;
        uint32_t words[2];
    } input = {*key, {first, second}};
    return keyed_hash(&stack->with.secret, 0, &input, sizeof input);
}

/* The low half offsets sequence numbers (RFC 6528), the high half timestamps (RFC 7323). */
static uint64_t offsets_of(const struct tcp_stack *stack, const struct flow_key *key)
{
    return hash_flow(stack, key, 0, UINT32_MAX);
}

static void open_conn(struct tcp_stack *stack, struct tcp_conn *conn,
                      const struct tcp_handler *handler, const struct flow_key *key,
                      const struct net_path *path, const uint32_t *cookie)
{
    uint64_t now = stack->with.timers->now;
    uint64_t offsets = offsets_of(stack, key);
    uint32_t iss = cookie ? *cookie : (uint32_t)(offsets + now * SEQUENCE_TICKS_PER_MS);
    *conn = (struct tcp_conn){
        .flow = {.key = *key, .kind = FLOW_TCP},
        .stack = stack,
        .handler = handler,
        .path = *path,
        .snd_una = iss,
        .snd_nxt = iss + 1,
        .queue_seq = iss + 1,
        .queue_end = iss + 1,
        .recover = iss,
        .ssthresh = UINT32_MAX,
        .ts_offset = (uint32_t)(offsets >> 32),
        .heard_at = now,
        .progress_at = now,
        .sent_at = now,
        .has_timestamps = true,
        .has_sack = true,
        .has_scaling = true,
        .owes_syn = !cookie,
        .is_timing = !cookie,
        .timed_seq = iss + 1,
        .timed_at = now,
    };
    flow_insert(stack->with.flows, &conn->flow);
    tcp_timer_init(conn);
    tcp_owe(conn);
}

static void take_syn(struct tcp_conn *conn, uint32_t seq, const struct tcp_options *options)
{
    conn->rcv_nxt = conn->rcv_acked = seq + 1;
    conn->rcv_edge = conn->rcv_nxt + MIN(conn->stack->receive_window, UINT16_MAX);
    conn->has_timestamps = options->has_timestamps;
    conn->ts_recent = options->ts_value;
    conn->has_sack = options->permits_sack;
    conn->has_scaling = options->has_scale;
    conn->snd_scale = options->has_scale ? options->scale : 0;
    conn->rcv_scale = options->has_scale ? TCP_WINDOW_SCALE : 0;
    uint16_t default_mss = flow_is_v6(&conn->flow.key) ? DEFAULT_IPV6_MSS : DEFAULT_MSS;
    conn->peer_mss = options->mss ? MAX(options->mss, SMALLEST_MSS) : default_mss;
    conn->state = TCP_STATE_SYN_RECEIVED;
    tcp_set_mss(conn, conn->path.max_segment);
}

void tcp_establish(struct tcp_conn *conn, const struct tcp_fields *in)
{
    /* RFC 5681: after a lost SYN, start with one segment. */
    conn->cwnd = conn->backoff > 0 ? conn->mss
                                   : MIN(TCP_INITIAL_SEGMENTS * conn->mss,
                                         MAX(2 * conn->mss, TCP_INITIAL_SEGMENTS * 1460));
    tcp_leave_half_open(conn);
    tcp_sample_rtt(conn, in);
    conn->state = TCP_STATE_ESTABLISHED;
    conn->owes_syn = false;
    conn->snd_una = in->ack;
    conn->snd_wnd = (uint32_t)in->window << (in->flags & TCP_SYN ? 0 : conn->snd_scale);
    conn->max_snd_wnd = conn->snd_wnd;
    conn->snd_wl1 = in->seq;
    conn->heard_at = tcp_now(conn);
    tcp_restart_timer(conn);
    conn->handler->established(conn);
}

void tcp_connect_as(struct tcp_stack *stack, struct tcp_conn *conn,
                    const struct tcp_handler *handler, const struct flow_key *key,
                    const struct net_path *path)
{
    open_conn(stack, conn, handler, key, path, NULL);
    conn->state = TCP_STATE_SYN_SENT;
}

bool tcp_connect(struct tcp_stack *stack, struct tcp_conn *conn, const struct tcp_handler *handler,
                 const struct ip_endpoint *remote)
{
    struct flow_key key = {.remote = remote->address, .remote_port = htons(remote->port)};
    struct net_path path;
    if (!net_find_path(stack->with.net, &key.remote, NET_ANY_PORT, &path) ||
        !net_choose_source(stack->with.net, &path, stack->with.flows, &key))
        return false;
    tcp_connect_as(stack, conn, handler, &key, &path);
    return true;
}

void tcp_input_syn_sent(struct tcp_conn *conn, const struct segment *segment,
                        const struct tcp_fields *in)
{
    bool has_ack = in->flags & TCP_ACK;
    if (has_ack && in->ack != conn->snd_nxt) {
        tcp_reply_reset(conn->stack, segment, in);
    } else if (in->flags & TCP_RST) {
        if (has_ack)
            tcp_end(conn, TCP_END_REFUSED);
    } else if (in->flags & TCP_SYN) {
        take_syn(conn, in->seq, &in->options);
        tcp_owe_ack(conn);
        if (has_ack)
            tcp_establish(conn, in);
        else
            conn->owes_syn = true;
    }
}

static uint32_t make_cookie(const struct tcp_stack *stack, const struct flow_key *key,
                            uint32_t peer_iss, uint64_t at, uint8_t choices)
{
    uint32_t period = (uint32_t)(at / COOKIE_PERIOD_MS);
    return (uint32_t)hash_flow(stack, key, peer_iss, period << 8 | choices) << 8 | choices;
}

static void send_cookie(struct tcp_stack *stack, const struct segment *segment,
                        const struct tcp_fields *in, const struct net_path *path)
{
    uint64_t now = stack->with.timers->now;
    unsigned choices = COOKIE_MSS_MASK;
    while (choices > 0 && cookie_mss[choices] > (in->options.mss ? in->options.mss : DEFAULT_MSS))
        choices--;
    choices |= in->options.permits_sack ? COOKIE_SACK : 0U;
    choices |= (in->options.has_scale ? in->options.scale : COOKIE_NO_SCALE + 0U)
               << COOKIE_SCALE_SHIFT;

    struct tcp_fields out = {
        .seq = make_cookie(stack, &segment->key, in->seq, now, (uint8_t)choices),
        .ack = in->seq + 1,
        .flags = TCP_SYN | TCP_ACK,
        .window = (uint16_t)MIN(stack->receive_window, UINT16_MAX),
        .options = {.mss = (uint16_t)(path->max_segment - sizeof(struct tcp_header)),
                    .has_scale = in->options.has_scale,
                    .scale = TCP_WINDOW_SCALE,
                    .permits_sack = in->options.permits_sack,
                    .has_timestamps = in->options.has_timestamps,
                    .ts_value = (uint32_t)(now + (offsets_of(stack, &segment->key) >> 32)),
                    .ts_echo = in->options.ts_value}};
    stack->cookies_valid_until = now + 2ULL * COOKIE_PERIOD_MS;
    tcp_count(stack, COUNT_TCP_SYN_COOKIES);
    tcp_reply(stack, segment, &out);
}

static bool has_cookie(const struct tcp_stack *stack, const struct flow_key *key,
                       const struct tcp_fields *in)
{
    uint64_t now = stack->with.timers->now;
    uint32_t cookie = in->ack - 1;
    return now < stack->cookies_valid_until &&
           (cookie == make_cookie(stack, key, in->seq - 1, now, (uint8_t)cookie) ||
            cookie ==
                make_cookie(stack, key, in->seq - 1, now - COOKIE_PERIOD_MS, (uint8_t)cookie));
}

static void take_cookie(struct tcp_conn *conn, const struct tcp_fields *in)
{
    uint8_t choices = (uint8_t)(in->ack - 1);
    struct tcp_options options = in->options;
    options.mss = cookie_mss[choices & COOKIE_MSS_MASK];
    options.permits_sack = choices & COOKIE_SACK;
    options.scale = choices >> COOKIE_SCALE_SHIFT;
    options.has_scale = options.scale != COOKIE_NO_SCALE;
    take_syn(conn, in->seq - 1, &options);
}

struct tcp_conn *tcp_input_unknown(struct tcp_stack *stack, const struct segment *segment,
                                   const struct tcp_fields *in)
{
    const struct tcp_listener *listener = stack->with.listener;
    uint8_t kind = in->flags & (TCP_SYN | TCP_ACK | TCP_RST);
    bool is_syn = kind == TCP_SYN && !(in->flags & TCP_FIN);
    if (!listener || (!is_syn && !(kind == TCP_ACK && has_cookie(stack, &segment->key, in)))) {
        tcp_count(stack, COUNT_PACKET_NO_CONNECTION);
        tcp_reply_reset(stack, segment, in);
        return NULL;
    }
    if (!listener->admit(stack, &segment->key)) {
        tcp_reply_reset(stack, segment, in);
        return NULL;
    }
    struct net_path path;
    if (!net_find_path(stack->with.net, &segment->key.remote, segment->port, &path)) {
        tcp_count(stack, COUNT_PACKET_NO_PATH);
        return NULL;
    }
    if (is_syn && stack->half_open >= stack->with.max_half_open) {
        send_cookie(stack, segment, in, &path);
        return NULL;
    }

    struct tcp_conn *conn = listener->allocate(stack);
    if (!conn) {
        tcp_reply_reset(stack, segment, in);
        return NULL;
    }
    uint32_t cookie = in->ack - 1;
    open_conn(stack, conn, listener->handler, &segment->key, &path, is_syn ? NULL : &cookie);
    if (!is_syn) {
        take_cookie(conn, in);
        return conn;
    }
    take_syn(conn, in->seq, &in->options);
    conn->is_half_open = true;
    stack->half_open++;
    return NULL;
}

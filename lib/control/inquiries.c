#include "control/inquiries.h"

#include <stdlib.h>
#include <time.h>
#include <xxhash.h>

#include "base/text.h"
#include "control/notice.h"

enum {
    MAX_OPEN = 1024,
    MAX_REMEMBERED = 16384,
    MAX_ANSWER_BYTES = 64 << 10,
    OPEN_LIMIT_MS = 30000,
    REST_MS = 10000,
    /* The request has had no end, so the workers go on holding its messages meanwhile. */
    REST_AFTER_FAILURE_MS = 1000,
    IDLE_ADVISER_MS = 60000,
};

/* A configuration service. */
struct adviser {
    struct key_entry entry;
    struct inquiries *inquiries;
    struct channel channel;
    uint64_t failed_at; /* 0 since it was last reached */
    struct list open;
    struct timer idle;
};

/* Open, and then resting until the service may be asked about again. */
struct inquiry {
    struct key_entry entry;
    struct key_entry conversation_entry;
    struct inquiries *inquiries;
    struct adviser *adviser; /* NULL while it rests */
    struct list open;
    struct list ended;
    struct timer timer;
    struct guid conversation;
    struct evbuffer *answer;
    uint64_t next_sequence;
    uint32_t next_fragment;
    int64_t routes_expire; /* the first of those that it brought; 0 if it brought none */
    bool is_cut_short;     /* by a failed connection, with no route */
    bool has_told;
    char *database;
    uint16_t service_length;
    char service[FRAME_MAX_NAME + 1];
};

static uint64_t key_of_service(const struct inquiries *inquiries, const char *database,
                               const char *service, size_t service_length)
{
    uint64_t table = keyed_hash(&inquiries->secret, 0, database, strlen(database));
    return keyed_hash(&inquiries->secret, table, service, service_length);
}

/* As if the route had expired: the next message waits for a new answer, even during the rest. */
static void on_forgotten(void *listener, const char *database, const char *service)
{
    struct inquiries *inquiries = listener;
    struct inquiry *inquiry = key_table_find(
        &inquiries->by_service, key_of_service(inquiries, database, service, strlen(service)));
    if (inquiry && inquiry->routes_expire != 0)
        inquiry->routes_expire = time(NULL);
}

void inquiries_init(struct inquiries *inquiries, struct arena *arena, struct learned *learned,
                    struct channels *channels, struct timer_wheel *timers)
{
    *inquiries = (struct inquiries){.learned = learned,
                                    .channels = channels,
                                    .timers = timers,
                                    .counts = forwarder_own_counts(learned->forwarder)};
    arc4random_buf(&inquiries->secret, sizeof inquiries->secret);
    key_table_init(&inquiries->by_service, arena, MAX_REMEMBERED);
    key_table_init(&inquiries->by_conversation, arena, MAX_OPEN);
    key_table_init(&inquiries->advisers, arena, MAX_OPEN);
    list_init(&inquiries->ended);
    learned->on_forgotten = on_forgotten;
    learned->listener = inquiries;
}

static void complain(struct inquiry *inquiry, const char *cause)
{
    struct inquiries *inquiries = inquiry->inquiries;
    LOG_LIMITED(&inquiries->log, inquiries->timers->now, LOG_LEVEL_WARNING,
                "asking for a route to service \"%s\": %s",
                text_escape(inquiry->service, inquiry->service_length).text, cause);
}

static void tell_workers(struct inquiry *inquiry)
{
    if (!list_is_linked(&inquiry->ended))
        list_append(&inquiry->inquiries->ended, &inquiry->ended);
}

static void end_inquiry(struct inquiry *inquiry, const char *failure, uint32_t rest_ms)
{
    struct inquiries *inquiries = inquiry->inquiries;
    if (failure)
        complain(inquiry, failure);
    if (inquiry->adviser) {
        key_table_remove(&inquiries->by_conversation, &inquiry->conversation_entry);
        list_remove(&inquiry->open);
        inquiry->adviser = NULL;
    }
    if (inquiry->answer)
        evbuffer_free(inquiry->answer);
    inquiry->answer = NULL;
    if (!inquiry->is_cut_short)
        tell_workers(inquiry);
    timer_set(inquiries->timers, &inquiry->timer, inquiries->timers->now + rest_ms);
}

static void free_inquiry(struct inquiry *inquiry)
{
    end_inquiry(inquiry, NULL, 0);
    key_table_remove(&inquiry->inquiries->by_service, &inquiry->entry);
    list_remove(&inquiry->ended);
    timer_cancel(&inquiry->timer);
    free(inquiry->database);
    free(inquiry);
}

static bool send_message(struct inquiry *inquiry, enum frame_type type, const char *body)
{
    static union frame_message_room room;
    bool is_request = type == FRAME_DATA;
    struct frame_message *message = frame_make_message(
        &room, type,
        (const char *[]){ROUTE_CONFIGURATION_SERVICE, NOTICE_SENDER, NOTICE_CONTRACT,
                         is_request ? NOTICE_MISSING_ROUTE : ""},
        body, strlen(body));
    /* It goes straight to one application, so there is no choice of database left to pin. */
    message->header.flags = FRAME_PINNED;
    message->time_to_live_ms = OPEN_LIMIT_MS;
    message->conversation = inquiry->conversation;
    message->sequence = !is_request;
    return channel_send(&inquiry->adviser->channel, &message->header);
}

static void on_time(struct timer *timer)
{
    struct inquiry *inquiry = CONTAINER_OF(timer, struct inquiry, timer);
    if (!inquiry->adviser) {
        free_inquiry(inquiry);
        return;
    }
    send_message(inquiry, FRAME_END, "");
    end_inquiry(inquiry, "the configuration service did not end the conversation in 30 s", REST_MS);
}

static void take_route(const struct route_definition *given, void *owner)
{
    struct inquiry *inquiry = owner;
    struct route_definition route = *given;
    struct error error;
    route.name = route.name ?: "learned";
    int64_t expires = 0;
    if (!route.service || strcmp(route.service, inquiry->service) != 0) {
        error_set(&error, "left out a route that is not for this service");
    } else if (learned_add(inquiry->inquiries->learned, inquiry->database, &route, &expires,
                           &error)) {
        inquiry->routes_expire = MIN(inquiry->routes_expire ?: expires, expires);
        return;
    }
    inquiry->inquiries->counts[COUNT_ROUTES_REFUSED]++;
    complain(inquiry, error.text);
}

/* A peer that gets no acknowledgement may send a fragment again. */
static void take_fragment(struct inquiry *inquiry, const struct frame_message *message)
{
    uint32_t offset = frame_body_offset(message);
    const char *type = (const char *)message + offset - message->message_type_length;
    if (message->sequence < inquiry->next_sequence || message->fragment != inquiry->next_fragment ||
        message->message_type_length != strlen(NOTICE_ROUTES) ||
        memcmp(type, NOTICE_ROUTES, strlen(NOTICE_ROUTES)) != 0)
        return;
    evbuffer_add(inquiry->answer, (const char *)message + offset, message->header.length - offset);
    size_t length = evbuffer_get_length(inquiry->answer);
    inquiry->next_fragment++;
    if (length > MAX_ANSWER_BYTES) {
        end_inquiry(inquiry, "the answer is longer than the limit of 64 KiB", REST_MS);
        return;
    }
    if (message->header.flags & FRAME_MORE_FRAGMENTS)
        return;

    struct error error;
    const char *xml = (const char *)evbuffer_pullup(inquiry->answer, -1);
    inquiry->inquiries->learned->answer = inquiry->conversation_entry.key;
    if (xml && !notice_read_routes(xml, length, take_route, inquiry, &error))
        complain(inquiry, error.text);
    evbuffer_drain(inquiry->answer, length);
    inquiry->next_sequence = message->sequence + 1;
    inquiry->next_fragment = 0;
}

static uint64_t key_of_conversation(const struct guid *conversation)
{
    return XXH3_64bits(conversation, sizeof *conversation);
}

static void on_frame(struct channel *channel, const struct frame_header *frame)
{
    struct adviser *adviser = CONTAINER_OF(channel, struct adviser, channel);
    const struct frame_message *message = (const struct frame_message *)frame;
    struct key_entry *entry = frame_is_message(frame)
                                  ? key_table_find(&adviser->inquiries->by_conversation,
                                                   key_of_conversation(&message->conversation))
                                  : NULL;
    struct inquiry *inquiry =
        entry ? CONTAINER_OF(entry, struct inquiry, conversation_entry) : NULL;
    if (!inquiry || inquiry->adviser != adviser || frame->type == FRAME_ACK)
        return;
    if (frame->type == FRAME_DATA) {
        take_fragment(inquiry, message);
        return;
    }
    send_message(inquiry, FRAME_END, "");
    end_inquiry(inquiry,
                frame->type == FRAME_ERROR ? "the configuration service ended with an error" : NULL,
                REST_MS);
}

static void on_opened(struct channel *channel)
{
    CONTAINER_OF(channel, struct adviser, channel)->failed_at = 0;
}

static void on_failed(struct channel *channel, const char *cause)
{
    struct adviser *adviser = CONTAINER_OF(channel, struct adviser, channel);
    struct error failure;
    error_set(&failure, "%s: %s", route_address_format(&channel->peer.address).text, cause);
    LIST_EACH (link, &adviser->open) {
        struct inquiry *inquiry = CONTAINER_OF(link, struct inquiry, open);
        inquiry->is_cut_short = inquiry->routes_expire == 0;
        end_inquiry(inquiry, failure.text, inquiry->is_cut_short ? REST_AFTER_FAILURE_MS : REST_MS);
    }
    adviser->failed_at = adviser->inquiries->timers->now;
}

/* Its requests have all ended, since none stays open for this long. */
static void free_adviser(struct timer *idle)
{
    struct adviser *adviser = CONTAINER_OF(idle, struct adviser, idle);
    timer_cancel(idle);
    channel_close(&adviser->channel);
    key_table_remove(&adviser->inquiries->advisers, &adviser->entry);
    free(adviser);
}

static struct adviser *enter_adviser(struct inquiries *inquiries,
                                     const struct route_address *address)
{
    static const struct channel_handler handler = {on_opened, on_frame, on_failed};
    struct adviser *adviser = key_table_find(&inquiries->advisers, address->hash);
    if (!adviser) {
        if (!(adviser = calloc(1, sizeof *adviser)))
            return NULL;
        adviser->inquiries = inquiries;
        adviser->idle.expire = free_adviser;
        list_init(&adviser->open);
        channel_init(&adviser->channel, inquiries->channels, address, CHANNEL_HELLO_ANSWER_HERE,
                     &handler);
        key_table_add(&inquiries->advisers, &adviser->entry, address->hash);
    }
    timer_set(inquiries->timers, &adviser->idle, inquiries->timers->now + IDLE_ADVISER_MS);
    return adviser;
}

/* Of a mirrored pair, the one that failed last is passed over. */
static uint64_t failed_at(const struct inquiries *inquiries, const struct route_address *address)
{
    const struct adviser *adviser = key_table_find(&inquiries->advisers, address->hash);
    return adviser ? adviser->failed_at : 0;
}

static const struct route_address *find_adviser(struct inquiry *inquiry)
{
    const struct router *router =
        forwarder_routing(inquiry->inquiries->learned->forwarder)->config->router;
    struct route_query query = {
        .service = ROUTE_CONFIGURATION_SERVICE,
        .service_length = strlen(ROUTE_CONFIGURATION_SERVICE),
        .broker_instance = &(struct guid){{0}},
        .conversation = &inquiry->conversation,
        .origin = router_find_database(router, inquiry->database, strlen(inquiry->database)),
        .time_to_live_ms = OPEN_LIMIT_MS,
        .hops_left = FRAME_INITIAL_HOPS};
    if (!query.origin)
        return NULL;
    struct route_decision decision;
    route_decide(router, &(struct route_context){.now = time(NULL)}, &query, &decision, 1);
    if (decision.outcome > ROUTE_DELIVER || !decision.address)
        return NULL;
    bool takes_mirror =
        decision.mirror_address && failed_at(inquiry->inquiries, decision.address) >
                                       failed_at(inquiry->inquiries, decision.mirror_address);
    return takes_mirror ? decision.mirror_address : decision.address;
}

static void open_inquiry(struct inquiry *inquiry)
{
    struct inquiries *inquiries = inquiry->inquiries;
    arc4random_buf(&inquiry->conversation, sizeof inquiry->conversation);
    const struct route_address *address = find_adviser(inquiry);
    char *body = notice_write_missing_route(inquiry->service, inquiry->service_length);
    if (!address || !body) {
        end_inquiry(inquiry,
                    body ? "no route leads straight to the configuration service"
                         : "its name cannot be written in XML",
                    REST_MS);
    } else if ((inquiry->answer = evbuffer_new()) &&
               (inquiry->adviser = enter_adviser(inquiries, address))) {
        list_append(&inquiry->adviser->open, &inquiry->open);
        key_table_add(&inquiries->by_conversation, &inquiry->conversation_entry,
                      key_of_conversation(&inquiry->conversation));
        timer_set(inquiries->timers, &inquiry->timer, inquiries->timers->now + OPEN_LIMIT_MS);
        inquiries->counts[COUNT_ROUTE_REQUESTS] += send_message(inquiry, FRAME_DATA, body);
    } else {
        end_inquiry(inquiry, "out of memory", REST_MS);
    }
    free(body);
}

void inquiries_take_request(struct inquiries *inquiries, const struct relay_request *request)
{
    const char *database = request->table->name;
    uint64_t key = key_of_service(inquiries, database, request->service, request->service_length);
    struct inquiry *inquiry = key_table_find(&inquiries->by_service, key);
    if (inquiry && !inquiry->adviser && inquiry->routes_expire != 0 &&
        time(NULL) >= inquiry->routes_expire) {
        free_inquiry(inquiry);
        inquiry = NULL;
    }
    if (inquiry && !inquiry->adviser && !inquiry->is_cut_short)
        tell_workers(inquiry);
    /* The worker asks again shortly. */
    if (inquiry || inquiries->by_conversation.count == MAX_OPEN ||
        inquiries->by_service.count == MAX_REMEMBERED || !(inquiry = calloc(1, sizeof *inquiry)))
        return;
    if (!(inquiry->database = strdup(database))) {
        free(inquiry);
        return;
    }
    inquiry->inquiries = inquiries;
    inquiry->timer.expire = on_time;
    inquiry->service_length = request->service_length;
    memcpy(inquiry->service, request->service, request->service_length);
    key_table_add(&inquiries->by_service, &inquiry->entry, key);
    open_inquiry(inquiry);
}

static void release_held(struct worker *worker, void *argument)
{
    const struct inquiries *inquiries = argument;
    LIST_EACH (link, &inquiries->ended) {
        const struct inquiry *inquiry = CONTAINER_OF(link, struct inquiry, ended);
        const struct route_database *table = router_find_database(
            worker->relay.with.policy.router, inquiry->database, strlen(inquiry->database));
        if (table)
            relay_request_ended(&worker->relay, table, inquiry->service, inquiry->service_length,
                                inquiry->routes_expire != 0 && !inquiry->has_told);
    }
}

void inquiries_publish(struct inquiries *inquiries)
{
    if (!list_is_empty(&inquiries->ended))
        forwarder_call(inquiries->learned->forwarder, release_held, inquiries);
    for (struct list *link; (link = list_take(&inquiries->ended));)
        CONTAINER_OF(link, struct inquiry, ended)->has_told = true;
}

void inquiries_finish(struct inquiries *inquiries)
{
    if (inquiries->learned)
        inquiries->learned->on_forgotten = NULL;
    LIST_EACH (link, &inquiries->by_service.entries)
        free_inquiry(KEY_OWNER(link, struct inquiry));
    LIST_EACH (link, &inquiries->advisers.entries)
        free_adviser(&KEY_OWNER(link, struct adviser)->idle);
}

/* shunt waiting: the messages that the daemon holds, by service and reason. */
#include "listing.h"

static const struct table_column columns[] = {
    {"SERVICE", "service", false},
    {"REASON", "reason", false},
    {"HOP", "hop", false},
    {"MESSAGES", "messages", true},
    {"BYTES", "bytes", true},
    {"AGE", "age_seconds", true},
    {0},
};

static const char *const reasons[] = {
    "hop_down", "hop_connecting", "hop_slow", "hop_stalled",    "no_principal",
    "asking",   "no_route",       "parked",   "unacknowledged", NULL};

static json_t *create_row(const json_t *part)
{
    return json_pack("{sO sO sO si si si}", "service", json_object_get(part, "service"), "reason",
                     json_object_get(part, "reason"), "hop", json_object_get(part, "hop"),
                     "messages", 0, "bytes", 0, "age_seconds", 0);
}

static bool add_part(json_t *row, json_t *part)
{
    json_int_t age = MAX(remote_number(row, "age_seconds"), remote_number(part, "age_seconds"));
    return json_integer_set(json_object_get(row, "age_seconds"), age) == 0 &&
           listing_sum(row, part, "messages") && listing_sum(row, part, "bytes");
}

/* The oldest first, and of those the most. */
static int compare_rows(const json_t *a, const json_t *b)
{
    json_int_t difference = (remote_number(b, "age_seconds") - remote_number(a, "age_seconds"))
                                ?: remote_number(b, "messages") - remote_number(a, "messages");
    return (difference > 0) - (difference < 0);
}

int command_waiting(const struct command *command, int argc, char **argv)
{
    static const struct listing_merge merge = {
        {"service", "reason", "hop"}, create_row, add_part, compare_rows};
    struct {
        const char *path, *service, *reason, *hop;
        bool json;
    } given = {.path = CONTROL_DEFAULT_SOCKET};
    const struct command_option options[] = {
        {"service", "those for this service", "NAME", .value = &given.service},
        {"reason", "those that wait for this reason, such as hop_down", "REASON",
         .value = &given.reason},
        {"hop", "those that wait for this next hop", "HOST[:PORT]", .value = &given.hop},
        REMOTE_CONTROL_OPTION(&given.path),
        {"json", "print JSON", .flag = &given.json},
        {0},
    };
    command_parse(command, options, argc, argv);
    remote_check_word(command, "reason", reasons, given.reason);

    struct error error;
    json_t *request = remote_make_filtered_request(command, options);
    json_t *rows = listing_gather(given.path, request, &merge, &error);
    json_decref(request);
    return listing_show_rows(rows, columns, given.json, &error);
}

/* shunt hops: the next hops that are in use, and who is principal. */
#include "hops.h"

#include <string.h>

const struct table_column hops_columns[] = {
    {"HOP", "hop", false},
    {"STATE", "state", false},
    {"ROLE", "role", false},
    {"CONNECTIONS", "connections", true},
    {"FLOWS", "flows", true},
    {"WAITING", "waiting_messages", true},
    {"BYTES", "waiting_bytes", true},
    {"LAST ERROR", "last_error", false},
    {0},
};

static const struct table_column mirror_columns[] = {
    {"SERVICE", "service", false},
    {"BROKER INSTANCE", "broker_instance", false},
    {"PARTNER", "hop", false},
    {"PRINCIPAL", "principal", false},
    {"CLAIM", "claim", false},
    {"EPOCH", "epoch", true},
    {"PROBE ERROR", "probe_error", false},
    {0},
};

/* Worst first. Where workers differ, the worst stands for the hop. */
static const char *const states[] = {"down",       "loop", "wrong_protocol", "stalled", "slow",
                                     "connecting", "up",   "idle",           NULL};

static size_t rank(const json_t *row)
{
    return remote_find_word(states, json_string_value(json_object_get(row, "state")) ?: "");
}

static json_t *create_hop(const json_t *part)
{
    return json_pack("{sO ss sn si si si si si si sn sn}", "hop", json_object_get(part, "hop"),
                     "state", "idle", "role", "principal_of", 0, "partner_in", 0, "connections", 0,
                     "flows", 0, "waiting_messages", 0, "waiting_bytes", 0, "last_error",
                     "probe_error");
}

static bool take_text(json_t *row, const char *key, json_t *text)
{
    return !json_is_string(text) || json_object_set(row, key, text) == 0;
}

static bool name_role(json_t *row)
{
    json_int_t principal_of = remote_number(row, "principal_of");
    json_int_t partner_in = remote_number(row, "partner_in");
    if (partner_in == 0)
        return true;
    json_t *role = principal_of == 0 ? json_string("standby")
                   : principal_of == partner_in
                       ? json_string("principal")
                       : json_sprintf("principal for %lld of %lld", principal_of, partner_in);
    return json_object_set_new(row, "role", role) == 0;
}

static bool add_part(json_t *row, json_t *part)
{
    static const char *const sums[] = {"principal_of", "partner_in",       "connections",
                                       "flows",        "waiting_messages", "waiting_bytes"};
    bool is_kept = true;
    for (size_t i = 0; i < ARRAY_SIZE(sums); i++)
        is_kept &= listing_sum(row, part, sums[i]);
    if (rank(part) < rank(row))
        is_kept &= take_text(row, "state", json_object_get(part, "state"));
    /* A probe's error is of the present, and its part comes after the workers' older ones. */
    json_t *probe_error = json_object_get(part, "probe_error");
    return is_kept && take_text(row, "last_error", json_object_get(part, "last_error")) &&
           take_text(row, "last_error", probe_error) &&
           take_text(row, "probe_error", probe_error) && name_role(row);
}

static int compare_hops(const json_t *a, const json_t *b)
{
    if (rank(a) != rank(b))
        return rank(a) < rank(b) ? -1 : 1;
    return strverscmp(json_string_value(json_object_get(a, "hop")) ?: "",
                      json_string_value(json_object_get(b, "hop")) ?: "");
}

json_t *hops_gather(const char *path, json_t *request, struct error *error)
{
    static const struct listing_merge merge = {{"hop"}, create_hop, add_part, compare_hops};
    return listing_gather(path, request, &merge, error);
}

int command_hops(const struct command *command, int argc, char **argv)
{
    struct {
        const char *path, *hop, *state;
        bool mirrors, json;
    } given = {.path = CONTROL_DEFAULT_SOCKET};
    const struct command_option options[] = {
        {"hop", "only this next hop", "HOST[:PORT]", .value = &given.hop},
        {"state", "only those in this state, such as down", "STATE", .value = &given.state},
        {"mirrors", "list each mirrored database's partners", .flag = &given.mirrors},
        REMOTE_CONTROL_OPTION(&given.path),
        {"json", "print JSON", .flag = &given.json},
        {0},
    };
    command_parse(command, options, argc, argv);
    remote_check_word(command, "state", states, given.state);
    if (given.mirrors && given.state)
        return command_usage_error(command, "--state does not go with --mirrors");
    json_t *request = remote_make_filtered_request(command, options);
    if (given.mirrors) {
        json_object_set_new(request, "command", json_string("mirrors"));
        return listing_show(given.path, request, mirror_columns, given.json);
    }

    struct error error;
    json_t *rows = hops_gather(given.path, request, &error);
    json_decref(request);
    for (size_t i = json_array_size(rows); given.state && i-- > 0;)
        if (rank(json_array_get(rows, i)) != remote_find_word(states, given.state))
            json_array_remove(rows, i);
    return listing_show_rows(rows, hops_columns, given.json, &error);
}

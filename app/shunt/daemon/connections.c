/* shunt connections and shunt reset, which differ only in what becomes of the connections. */
#include <stdio.h>
#include <stdlib.h>

#include "listing.h"

static const struct table_column columns[] = {
    {"KIND", "kind", false},
    {"STATE", "state", false},
    {"CLIENT", "client", false},
    {"LISTENER", "listener", false},
    {"SOURCE", "source", false},
    {"SERVER", "server", false},
    {"FROM CLIENT", "bytes_from_client", true},
    {"FROM SERVER", "bytes_from_server", true},
    {"AGE", "age_seconds", true},
    {"IDLE", "idle_seconds", true},
    {"DATABASE", "database", false},
    {"ROUTE", "route", false},
    {0},
};

struct given {
    const char *path, *route, *hop, *client, *listener;
    bool json, dry_run, all;
};

static json_t *parse(const struct command *command, int argc, char **argv, bool is_reset,
                     struct given *given)
{
    *given = (struct given){.path = CONTROL_DEFAULT_SOCKET};
    const struct command_option options[] = {
        {"route", "those that took this route", "NAME", .value = &given->route},
        {"hop", "those that lead to this next hop", "HOST[:PORT]", .value = &given->hop},
        {"client", "those from this address or subnet", "ADDRESS", .value = &given->client},
        {"listener", "those that dialled this address", "ADDRESS", .value = &given->listener},
        REMOTE_CONTROL_OPTION(&given->path),
        {"json", "print JSON", .flag = &given->json},
        {is_reset ? "all" : NULL, "every passthrough connection", .flag = &given->all},
        {"dry-run", "only list what would be reset", .flag = &given->dry_run},
        {0},
    };
    command_parse(command, options, argc, argv);
    bool has_filter = given->route || given->hop || given->client || given->listener;
    if (is_reset && has_filter == given->all)
        exit(command_usage_error(command,
                                 "give --route, --hop, --client or --listener, or else --all"));
    return remote_make_filtered_request(command, options);
}

int command_connections(const struct command *command, int argc, char **argv)
{
    struct given given;
    json_t *request = parse(command, argc, argv, false, &given);
    return listing_show(given.path, request, columns, given.json);
}

int command_reset(const struct command *command, int argc, char **argv)
{
    struct given given;
    struct error error;
    json_t *request = parse(command, argc, argv, true, &given);
    struct listing listing = listing_begin(columns, given.json);
    bool is_whole = listing_fetch(given.path, request, listing_add, &listing, &error);
    json_decref(request);
    /* What was reset before a failure is still shown. */
    listing_end(&listing, is_whole && given.json);
    if (is_whole && !given.json)
        printf("%zu connection%s %s reset\n", listing.count, listing.count == 1 ? "" : "s",
               given.dry_run        ? "would be"
               : listing.count == 1 ? "was"
                                    : "were");
    return is_whole ? EXIT_SUCCESS : command_fail(&error);
}

/* shunt connections and shunt reset, which differ only in what becomes of the connections. */
#include <stdio.h>
#include <stdlib.h>

#include "command.h"
#include "control/filter.h"
#include "control/protocol.h"
#include "table.h"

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
    {"ROUTE", "route", false},
    {0},
};

struct listing {
    const char *path;
    const char *route;
    const char *hop;
    const char *client;
    const char *listener;
    bool json;
    bool dry_run;
    bool all;
    size_t count;
};

static json_t *parse(const struct command *command, int argc, char **argv, bool is_reset,
                     struct listing *listing)
{
    *listing = (struct listing){.path = CONTROL_DEFAULT_SOCKET};
    const struct command_option options[] = {
        {"route", "those that took this route", "NAME", .value = &listing->route},
        {"hop", "those that lead to this next hop", "HOST[:PORT]", .value = &listing->hop},
        {"client", "those from this address or subnet", "ADDRESS", .value = &listing->client},
        {"listener", "those that dialled this address", "ADDRESS", .value = &listing->listener},
        {"control", "the daemon's socket (" CONTROL_DEFAULT_SOCKET ")", "SOCKET",
         .value = &listing->path},
        {"json", "print JSON", .flag = &listing->json},
        {is_reset ? "all" : NULL, "every passthrough connection", .flag = &listing->all},
        {"dry-run", "only list what would be reset", .flag = &listing->dry_run},
        {0},
    };
    command_parse(command, options, argc, argv);
    json_t *request = json_pack("{ss sb ss* ss* ss* ss*}", "command", command->name, "dry_run",
                                listing->dry_run, "route", listing->route, "hop", listing->hop,
                                "client", listing->client, "listener", listing->listener);
    bool has_filter = listing->route || listing->hop || listing->client || listing->listener;
    struct control_filter filter;
    struct error error = {"a value is not UTF-8"};
    if (!request || !control_filter_read(&filter, request, &error))
        exit(command_usage_error(command, "%s", error.text));
    if (is_reset && has_filter == listing->all)
        exit(command_usage_error(command,
                                 "give --route, --hop, --client or --listener, or else --all"));
    return request;
}

/* JSON is printed as it comes, a row to a line, so its memory does not grow with the list. */
static bool take_row(struct listing *listing, struct table *table, const json_t *row)
{
    listing->count++;
    if (table)
        return table_add(table, row);
    char *text = json_dumps(row, 0);
    if (text)
        printf("%s\n  %s", listing->count > 1 ? "," : "[", text);
    free(text);
    return text != NULL;
}

static bool fetch_pages(struct listing *listing, json_t *request, struct table *table,
                        struct error *error)
{
    for (bool has_more = true; has_more;) {
        json_t *page = control_request(listing->path, request, error);
        if (!page)
            return false;
        const json_t *rows = json_object_get(page, "rows");
        bool is_kept = true;
        for (size_t i = 0; i < json_array_size(rows) && is_kept; i++)
            is_kept = take_row(listing, table, json_array_get(rows, i));
        json_t *cursor = json_object_get(page, "cursor");
        has_more = json_is_object(cursor);
        is_kept &= !has_more || json_object_set(request, "cursor", cursor) == 0;
        json_decref(page);
        if (!is_kept)
            return error_set(error, "out of memory");
    }
    return true;
}

static int run(const struct command *command, int argc, char **argv, bool is_reset)
{
    struct listing listing;
    json_t *request = parse(command, argc, argv, is_reset, &listing);
    struct table *table = listing.json ? NULL : table_create(columns);
    struct error error = {"out of memory"};
    bool is_whole = (table || listing.json) && fetch_pages(&listing, request, table, &error);

    /* What was reset before a failure is still shown. */
    if (listing.json && (is_whole || listing.count > 0))
        puts(listing.count > 0 ? "\n]" : "[]");
    if (table && (listing.count > 0 || (is_whole && !is_reset)))
        table_print(table);
    if (table && is_reset && is_whole)
        printf("%zu connection%s %s reset\n", listing.count, listing.count == 1 ? "" : "s",
               listing.dry_run      ? "would be"
               : listing.count == 1 ? "was"
                                    : "were");
    table_destroy(table);
    json_decref(request);
    return is_whole ? EXIT_SUCCESS : command_fail(&error);
}

int command_connections(const struct command *command, int argc, char **argv)
{
    return run(command, argc, argv, false);
}

int command_reset(const struct command *command, int argc, char **argv)
{
    return run(command, argc, argv, true);
}

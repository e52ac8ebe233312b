/* shunt routes and shunt forget: the routes that the daemon has, configured and learned. */
#include <stdlib.h>

#include "listing.h"

static const struct table_column columns[] = {
    {"DATABASE", "database", false},
    {"NAME", "name", false},
    {"SERVICE", "remote_service_name", false},
    {"BROKER INSTANCE", "broker_instance", false},
    {"ADDRESS", "address", false},
    {"MIRROR", "mirror_address", false},
    {"LIFETIME", "lifetime", false},
    {"EXPIRED", "expired", false},
    {"LEARNED", "learned", false},
    {"TAKEN", "taken", true},
    {0},
};

int command_routes(const struct command *command, int argc, char **argv)
{
    struct {
        const char *path, *database, *route, *service, *hop;
        bool learned, json;
    } given = {.path = CONTROL_DEFAULT_SOCKET};
    const struct command_option options[] = {
        {"database", "those in this database's table", "NAME", .value = &given.database},
        {"route", "those of this name", "NAME", .value = &given.route},
        {"service", "those that name this service", "NAME", .value = &given.service},
        {"hop", "those that lead to this next hop", "HOST[:PORT]", .value = &given.hop},
        {"learned", "those that a configuration service supplied", .flag = &given.learned},
        REMOTE_CONTROL_OPTION(&given.path),
        {"json", "print JSON", .flag = &given.json},
        {0},
    };
    command_parse(command, options, argc, argv);
    return listing_show(given.path, remote_make_filtered_request(command, options), columns,
                        given.json);
}

int command_forget(const struct command *command, int argc, char **argv)
{
    const char *path = CONTROL_DEFAULT_SOCKET;
    const char *service = NULL;
    bool json = false;
    const struct command_option options[] = {
        {"service", "only the routes for this service", "NAME", .value = &service},
        REMOTE_CONTROL_OPTION(&path),
        {"json", "print JSON", .flag = &json},
        {0},
    };
    command_parse(command, options, argc, argv);
    struct error error;
    json_t *request = remote_make_request(command, options);
    json_t *result = control_request(path, request, &error);
    json_decref(request);
    if (!result)
        return command_fail(&error);
    if (json)
        return command_print_json(result);
    json_int_t count = remote_number(result, "forgotten");
    printf("%lld learned route%s forgotten\n", count, count == 1 ? " was" : "s were");
    json_decref(result);
    return EXIT_SUCCESS;
}

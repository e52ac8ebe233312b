/* shunt reload: has the daemon read its configuration again, and says which routes differ. */
#include <stdio.h>
#include <stdlib.h>

#include "remote.h"

static void print_report(json_t *report)
{
    json_int_t added = remote_number(report, "added");
    json_int_t changed = remote_number(report, "changed");
    json_int_t removed = remote_number(report, "removed");
    json_t *changes = json_object_get(report, "changes");
    size_t index;
    json_t *change;
    json_array_foreach (changes, index, change)
        printf("%-8s %s: %s\n", remote_text(change, "change").text,
               remote_text(change, "database").text, remote_text(change, "name").text);
    json_int_t unlisted = added + changed + removed - (json_int_t)json_array_size(changes);
    if (unlisted > 0)
        printf("and %lld more\n", unlisted);
    printf("Reloaded: %lld added, %lld changed, %lld removed; %lld routes in all.\n", added,
           changed, removed, remote_number(report, "routes"));
}

int command_reload(const struct command *command, int argc, char **argv)
{
    json_decref(remote_report(command, argc, argv, print_report));
    return EXIT_SUCCESS;
}

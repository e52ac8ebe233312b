/*
 * Runs the probes alone, for tests/e2e/test_sql_probe.py. Each byte on standard input reloads the
 * configuration, and its end ends the program. Each report is a line: the server's position in the
 * file, the outcome, and the failure or the role of one broker instance.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "control/sql_probe.h"

enum {
    INTERVAL_MS = 20,
};

static struct event_base *loop;
static struct sql_probes *probes;
static struct config *config;
static struct guid broker_instance;

static void print_report(const struct sql_report *report, void *owner UNUSED)
{
    size_t position = 0;
    while (position < config->sql_server_count &&
           config->sql_servers[position].address->hash != report->address_hash)
        position++;
    const struct tds_role *role = tds_roles_find(&report->roles, &broker_instance);
    if (report->outcome == SQL_FAILED)
        printf("%zu failed %s\n", position, report->failure);
    else if (report->outcome == SQL_OVERDUE)
        printf("%zu overdue\n", position);
    else if (role)
        printf("%zu %s %" PRIu64 "\n", position, role->is_principal ? "yes" : "no", role->epoch);
    else
        printf("%zu absent\n", position);
}

static void reload(const char *path)
{
    struct error error;
    config_free(config);
    config = config_load(path, &error);
    if (!config) {
        fprintf(stderr, "%s\n", error.text);
        exit(EXIT_FAILURE);
    }
    sql_probes_configure(probes, config, INTERVAL_MS);
    puts("loaded");
}

static void on_input(int input, short what UNUSED, void *path)
{
    char byte;
    if (read(input, &byte, 1) == 1)
        reload(path);
    else
        event_base_loopbreak(loop);
}

int main(int argc, char **argv)
{
    if (argc != 3 || !guid_parse(argv[2], &broker_instance))
        return EXIT_FAILURE;
    setlinebuf(stdout);
    loop = event_base_new();
    probes = sql_probes_create(loop, print_report, NULL);
    struct event *input = event_new(loop, STDIN_FILENO, EV_READ | EV_PERSIST, on_input, argv[1]);
    event_add(input, NULL);
    reload(argv[1]);
    event_base_dispatch(loop);
    event_free(input);
    sql_probes_destroy(probes);
    config_free(config);
    event_base_free(loop);
    return EXIT_SUCCESS;
}

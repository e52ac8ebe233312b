/* shunt top: rates, drops and next hops on one screen, kept up to date. */
#include <curses.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "hops.h"

enum {
    MAX_INTERVAL_SECONDS = 3600,
};

static const struct table_column rate_columns[] = {
    {"COUNTER", "name", false}, {"PER SECOND", "rate", true}, {"TOTAL", "total", true}, {0}};

static const struct table_column drop_columns[] = {
    {"DROPPED OR REFUSED", "name", false},
    {"PER SECOND", "rate", true},
    {"TOTAL", "total", true},
    {0},
};

struct sample {
    double at;
    json_t *status;
    json_t *stats;
    json_t *hops;
};

static void free_sample(struct sample *sample)
{
    json_decref(sample->status);
    json_decref(sample->stats);
    json_decref(sample->hops);
    *sample = (struct sample){0};
}

static bool take_sample(const char *path, struct sample *sample, struct error *error)
{
    *sample = (struct sample){.status = control_ask(path, "status", error)};
    sample->stats = sample->status ? control_ask(path, "stats", error) : NULL;
    sample->at = (double)clock_now_us() / 1e6;
    json_t *request = json_pack("{ss}", "command", "hops");
    sample->hops = sample->stats ? hops_gather(path, request, error) : NULL;
    json_decref(request);
    if (!sample->hops)
        free_sample(sample);
    return sample->hops;
}

/* By a name such as "messages.dropped.loop". */
static json_t *find_counter(json_t *stats, const char *name)
{
    for (const char *dot; (dot = strchr(name, '.')); name = dot + 1)
        stats = json_object_getn(stats, name, (size_t)(dot - name));
    return json_object_get(stats, name);
}

static json_int_t counter(const struct sample *sample, const char *name)
{
    return json_integer_value(find_counter(sample->stats, name));
}

static void add_rate(json_t *rows, const char *name, const struct sample *now,
                     const struct sample *before)
{
    json_int_t growth = counter(now, name) - counter(before, name);
    bool has_rate = before->stats && growth >= 0; /* a restart sets the counters back */
    json_t *rate =
        has_rate ? json_integer((json_int_t)((double)growth / (now->at - before->at) + 0.5)) : NULL;
    json_array_append_new(
        rows, json_pack("{ss so? sI}", "name", name, "rate", rate, "total", counter(now, name)));
}

static json_t *list_rates(const struct sample *now, const struct sample *before)
{
    static const char *const message_rates[] = {"messages.received", "messages.forwarded",
                                                "messages.delivered"};
    json_t *rows = json_array();
    if (json_is_string(json_object_get(now->status, "endpoint")))
        for (size_t i = 0; i < ARRAY_SIZE(message_rates); i++)
            add_rate(rows, message_rates[i], now, before);
    if (remote_number(now->status, "passthrough_listeners") > 0) {
        add_rate(rows, "passthrough.opened", now, before);
        add_rate(rows, "passthrough.bytes", now, before);
    }
    add_rate(rows, "packets.received", now, before);
    add_rate(rows, "packets.sent", now, before);
    return rows;
}

static json_t *list_drops(const struct sample *now, const struct sample *before)
{
    static const char *const groups[] = {"messages.dropped", "connections.refused",
                                         "passthrough.refused", "packets.dropped"};
    json_t *rows = json_array();
    for (size_t i = 0; i < ARRAY_SIZE(groups); i++) {
        const char *reason;
        json_t *total;
        json_object_foreach (find_counter(now->stats, groups[i]), reason, total) {
            char name[128];
            snprintf(name, sizeof name, "%s.%s", groups[i], reason);
            if (json_integer_value(total) > 0)
                add_rate(rows, name, now, before);
        }
    }
    return rows;
}

/* Takes over `rows`. What could not be on the screen is left out, so that it widens no column. */
static void write_table(FILE *out, const struct table_column *columns, json_t *rows)
{
    struct table *table = json_array_size(rows) > 0 ? table_create(columns) : NULL;
    bool is_whole = table;
    for (size_t i = 0; i < MIN(json_array_size(rows), (size_t)LINES) && is_whole; i++)
        is_whole = table_add(table, json_array_get(rows, i));
    if (is_whole) {
        fputc('\n', out);
        table_print(table, out);
    }
    table_destroy(table);
    json_decref(rows);
}

static void write_screen(FILE *out, const struct sample *now, const struct sample *before)
{
    fprintf(out, "shuntd %s is %s   up %lld s   workers %lld   routes %lld   (q quits)\n",
            remote_text(now->status, "version").text, remote_text(now->status, "state").text,
            remote_number(now->status, "uptime_seconds"), remote_number(now->status, "workers"),
            remote_number(now->status, "routes"));
    fprintf(out, "senders %lld   flows %lld   hops %zu   waiting %lld (%lld bytes)\n",
            counter(now, "connections.open"), counter(now, "passthrough.open"),
            json_array_size(now->hops), counter(now, "messages.waiting"),
            counter(now, "queues.waiting_bytes"));
    write_table(out, rate_columns, list_rates(now, before));
    write_table(out, drop_columns, list_drops(now, before));
    write_table(out, hops_columns, json_incref(now->hops));
}

static void draw(const struct sample *now, const struct sample *before, const struct error *error)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return;
    if (now->stats)
        write_screen(out, now, before);
    else
        fprintf(out, "%s\nTrying again (q quits).", error->text);
    (void)fclose(out);
    erase();
    char *rest = text;
    for (int row = 0; row < LINES && rest; row++) {
        /* A long line wraps, and the next then wipes what it spilled. */
        move(row, 0);
        clrtobot();
        addstr(strsep(&rest, "\n"));
        if (!rest && row + 1 < LINES) {
            move(row + 1, 0);
            clrtobot();
        }
    }
    refresh();
    free(text);
}

static void watch(const char *path, struct sample now, uint32_t seconds)
{
    struct sample before = {0};
    struct error error;
    cbreak();
    noecho();
    curs_set(0);
    timeout((int)seconds * 1000);
    for (;;) {
        draw(&now, &before, &error);
        int key = getch();
        if (key == 'q' || !isatty(STDIN_FILENO)) /* the terminal may have hung up */
            break;
        if (key != ERR)
            continue;
        free_sample(&before);
        before = now;
        take_sample(path, &now, &error);
    }
    free_sample(&before);
    free_sample(&now);
}

int command_top(const struct command *command, int argc, char **argv)
{
    const char *path = CONTROL_DEFAULT_SOCKET;
    const char *interval = "1";
    const struct command_option options[] = {
        {"interval", "the time between updates (1)", "SECONDS", .value = &interval},
        REMOTE_CONTROL_OPTION(&path),
        {0},
    };
    command_parse(command, options, argc, argv);
    uint32_t seconds;
    if (!text_parse_number(interval, strlen(interval), MAX_INTERVAL_SECONDS, &seconds) || !seconds)
        return command_usage_error(command, "--interval takes a whole number from 1 to %d",
                                   MAX_INTERVAL_SECONDS);
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return command_usage_error(command, "this needs a terminal; scripts can use shunt stats");

    struct sample first;
    struct error error;
    if (!take_sample(path, &first, &error))
        return command_fail(&error);
    (void)setlocale(LC_CTYPE, "");
    SCREEN *screen = newterm(NULL, stdout, stdin);
    if (!screen) {
        free_sample(&first);
        return command_fail(&(struct error){"TERM names no known terminal"});
    }
    watch(path, first, seconds);
    endwin();
    delscreen(screen);
    return EXIT_SUCCESS;
}

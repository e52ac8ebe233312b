#include "probe.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/text.h"
#include "command.h"
#include "tds/session.h"

struct question {
    struct tds_session session;
    pthread_t thread;
    bool has_thread;
    bool is_answered;
    struct tds_roles roles;
    struct error error;
};

static void *ask(void *argument)
{
    struct question *question = argument;
    question->is_answered = tds_session_ask(&question->session, &question->roles, &question->error);
    tds_session_end(&question->session);
    return NULL;
}

static json_t *describe(const struct config_sql_server *server, const struct question *question)
{
    json_t *databases = json_array();
    for (size_t i = 0; i < question->roles.count; i++) {
        const struct tds_role *role = &question->roles.rows[i];
        json_array_append_new(databases,
                              json_pack("{so? ss ss sb sI}", "name", json_string(role->database),
                                        "broker_instance", guid_format(&role->broker_instance).text,
                                        "state", role->state, "is_principal", role->is_principal,
                                        "epoch", (json_int_t)role->epoch));
    }
    return json_pack("{ss ss? sb sb ss? so}", "address", route_address_format(server->address).text,
                     "tds", server->tds, "answered", question->is_answered, "certificate_checked",
                     question->is_answered && server->ca, "error",
                     server->tds && !question->is_answered ? question->error.text : NULL,
                     "databases", databases);
}

json_t *probe_servers(const struct config *config)
{
    struct question *questions = calloc(config->sql_server_count + 1, sizeof *questions);
    if (!questions)
        return NULL;
    for (size_t i = 0; i < config->sql_server_count; i++) {
        struct question *question = &questions[i];
        if (!config->sql_servers[i].tds)
            continue;
        question->session.target = config_tds_target(&config->sql_servers[i]);
        question->has_thread = pthread_create(&question->thread, NULL, ask, question) == 0;
        if (!question->has_thread)
            ask(question);
    }

    json_t *servers = json_array();
    for (size_t i = 0; i < config->sql_server_count; i++) {
        if (questions[i].has_thread)
            pthread_join(questions[i].thread, NULL);
        if (json_array_append_new(servers, describe(&config->sql_servers[i], &questions[i]))) {
            json_decref(servers);
            servers = NULL;
        }
        tds_roles_clear(&questions[i].roles);
    }
    free(questions);
    return servers;
}

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static void print_server(const json_t *server)
{
    printf("\n%s", text_of(server, "address"));
    if (!*text_of(server, "tds")) {
        puts(" is not asked: it has no tds");
        return;
    }
    printf(" at %s ", text_of(server, "tds"));
    if (*text_of(server, "error")) {
        printf("failed: %s\n", text_of(server, "error"));
        return;
    }
    printf("answered (encrypted, certificate %s)\n",
           json_is_true(json_object_get(server, "certificate_checked")) ? "checked"
                                                                        : "not checked: no ca");
    printf("  %-36s  %-15s  %-6s  %5s  %s\n", "BROKER INSTANCE", "STATE", "SERVES", "EPOCH",
           "DATABASE");
    size_t i;
    const json_t *database;
    json_array_foreach (json_object_get(server, "databases"), i, database)
        printf("  %s  %-15s  %-6s  %5lld  %s\n", text_of(database, "broker_instance"),
               text_of(database, "state"),
               json_is_true(json_object_get(database, "is_principal")) ? "yes" : "no",
               json_integer_value(json_object_get(database, "epoch")),
               text_escape_string(text_of(database, "name")).text);
}

void probe_print(const json_t *servers)
{
    if (json_array_size(servers) == 0)
        puts("There is no <sql_server> to ask.");
    for (size_t i = 0; i < json_array_size(servers); i++)
        print_server(json_array_get(servers, i));
}

int probe_status(const json_t *servers)
{
    size_t failed = 0;
    for (size_t i = 0; i < json_array_size(servers); i++)
        failed += *text_of(json_array_get(servers, i), "error") != '\0';
    if (failed == 0)
        return EXIT_SUCCESS;
    struct error error;
    error_set(&error, "%zu of %zu servers failed", failed, json_array_size(servers));
    (void)fflush(stdout);
    return command_fail(&error);
}

#include "tds/roles.h"

#include <stdlib.h>

#include "base/text.h"

enum {
    MAX_DATABASES = 32767, /* SQL Server's own limit */
    MAX_NAME_BYTES = 128 * 3,
};

enum column {
    NAME,
    BROKER_INSTANCE,
    STATE,
    EPOCH,
    COLUMN_COUNT
};

/*
 * A missing permission hides rows or gives NULL without an error, so the query tests for it; every
 * login sees `master`. To most logins a mirror's mirroring columns are NULL, so "standalone" is
 * left only for a database that is also online and in no availability group.
 */
static const char query[] =
    "SELECT d.name, CAST(d.service_broker_guid AS char(36)), CASE"
    " WHEN HAS_PERMS_BY_NAME(NULL, NULL, 'VIEW ANY DATABASE') = 0 THEN 'VIEW ANY DATABASE'"
    " WHEN m.mirroring_role = 2 THEN 'mirror'"
    " WHEN d.state = 1 OR d.is_in_standby = 1 THEN 'restoring'"
    " WHEN d.state <> 0 THEN 'not_online'"
    " WHEN d.replica_id IS NOT NULL THEN CASE"
    "  WHEN HAS_PERMS_BY_NAME(NULL, NULL, 'VIEW SERVER STATE') = 0 THEN 'VIEW SERVER STATE'"
    "  WHEN COALESCE(sys.fn_hadr_is_primary_replica(d.name), 0) = 0 THEN 'secondary'"
    "  WHEN d.is_broker_enabled = 1 THEN 'primary'"
    "  ELSE 'broker_disabled' END"
    " WHEN d.is_broker_enabled = 0 THEN 'broker_disabled'"
    " WHEN m.mirroring_role = 1 THEN 'principal'"
    " WHEN m.database_id IS NOT NULL AND m.mirroring_guid IS NULL THEN 'standalone'"
    " ELSE 'not_online' END, COALESCE(m.mirroring_role_sequence, 0)"
    " FROM sys.databases AS d"
    " LEFT JOIN sys.database_mirroring AS m ON m.database_id = d.database_id"
    " WHERE d.source_database_id IS NULL";

static const struct state {
    const char *word;
    enum {
        SERVES,
        DOES_NOT_SERVE,
        LACKS_PERMISSION
    } meaning;
} states[] = {
    {"principal", SERVES},
    {"primary", SERVES},
    {"standalone", SERVES},
    {"mirror", DOES_NOT_SERVE},
    {"secondary", DOES_NOT_SERVE},
    {"restoring", DOES_NOT_SERVE},
    {"not_online", DOES_NOT_SERVE},
    {"broker_disabled", DOES_NOT_SERVE},
    {"VIEW ANY DATABASE", LACKS_PERMISSION},
    {"VIEW SERVER STATE", LACKS_PERMISSION},
};

struct reading {
    struct tds_roles *roles;
    size_t capacity;
    const char *missing_permission;
};

static const struct state *find_state(const char *word)
{
    for (size_t i = 0; word && i < sizeof states / sizeof *states; i++)
        if (strcmp(word, states[i].word) == 0)
            return &states[i];
    return NULL;
}

static bool append(struct reading *reading, struct tds_role role, const char *name)
{
    struct tds_roles *roles = reading->roles;
    if (roles->count == reading->capacity) {
        reading->capacity = 2 * reading->capacity + 16;
        struct tds_role *rows = reallocarray(roles->rows, reading->capacity, sizeof *rows);
        if (!rows)
            return false;
        roles->rows = rows;
    }
    role.database = strndup(name, MAX_NAME_BYTES);
    roles->rows[roles->count++] = role;
    return role.database != NULL;
}

static bool take_row(const char *const *values, size_t count, void *context, struct error *error)
{
    struct reading *reading = context;
    const struct state *state = count == COLUMN_COUNT ? find_state(values[STATE]) : NULL;
    struct tds_role role = {0};
    uint32_t epoch;
    if (!state || !values[NAME] || !values[EPOCH] || reading->roles->count == MAX_DATABASES ||
        !text_parse_number(values[EPOCH], strlen(values[EPOCH]), INT32_MAX, &epoch) ||
        (values[BROKER_INSTANCE] && !guid_parse(values[BROKER_INSTANCE], &role.broker_instance)))
        return error_set(error, "the answer does not fit the role query");

    if (state->meaning == LACKS_PERMISSION)
        reading->missing_permission = state->word;
    role.is_principal = state->meaning == SERVES;
    role.epoch = epoch;
    role.state = state->word;
    return guid_is_none(&role.broker_instance) || append(reading, role, values[NAME]) ||
           error_set(error, "out of memory");
}

/* A role starts with its broker instance. */
static int compare_instances(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct guid));
}

/* Of the copies of one database, the one that serves comes first. */
static int compare_roles(const void *first, const void *second)
{
    const struct tds_role *a = first;
    const struct tds_role *b = second;
    if (!guid_equal(&a->broker_instance, &b->broker_instance))
        return compare_instances(a, b);
    if (a->is_principal != b->is_principal)
        return a->is_principal ? -1 : 1;
    if (a->epoch != b->epoch)
        return a->epoch > b->epoch ? -1 : 1;
    return strcmp(a->database, b->database);
}

static void sort_and_drop_copies(struct tds_roles *roles)
{
    if (roles->count == 0)
        return;
    qsort(roles->rows, roles->count, sizeof *roles->rows, compare_roles);
    size_t kept = 1;
    for (size_t i = 1; i < roles->count; i++)
        if (compare_instances(&roles->rows[i], &roles->rows[kept - 1]) == 0)
            free(roles->rows[i].database);
        else
            roles->rows[kept++] = roles->rows[i];
    roles->count = kept;
}

bool tds_roles_ask(struct tds_connection *connection, struct tds_roles *roles, struct error *error)
{
    struct reading reading = {.roles = roles};
    bool ok = tds_query(connection, query, take_row, &reading, error);
    if (ok && reading.missing_permission)
        ok = error_set(error, "the login needs GRANT %s", reading.missing_permission);
    if (ok)
        sort_and_drop_copies(roles);
    else
        tds_roles_clear(roles);
    return ok;
}

const struct tds_role *tds_roles_find(const struct tds_roles *roles,
                                      const struct guid *broker_instance)
{
    if (roles->count == 0)
        return NULL;
    return bsearch(broker_instance, roles->rows, roles->count, sizeof *roles->rows,
                   compare_instances);
}

void tds_roles_clear(struct tds_roles *roles)
{
    for (size_t i = 0; i < roles->count; i++)
        free(roles->rows[i].database);
    free(roles->rows);
    *roles = (struct tds_roles){0};
}

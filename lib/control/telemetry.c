#include "control/telemetry.h"

#include <assert.h>
#include <rte_telemetry.h>

#include "base/compiler.h"
#include "base/counters.h"
#include "control/protocol.h"

static_assert(COUNTER_COUNT <= RTE_TEL_MAX_DICT_ENTRIES, "one reply holds them all");

static const char *socket_path;

/* DPDK allows no dot in a name, and nests only one level deep. */
/* NOLINTNEXTLINE(misc-no-recursion): a counter has at most three parts to its name */
static void add_flattened(struct rte_tel_data *data, const char *prefix, json_t *counters)
{
    const char *key;
    json_t *value;
    json_object_foreach (counters, key, value) {
        char name[RTE_TEL_MAX_STRING_LEN];
        snprintf(name, sizeof name, "%s%s%s", prefix, key, json_is_object(value) ? "_" : "");
        if (json_is_object(value))
            add_flattened(data, name, value);
        else
            rte_tel_data_add_dict_u64(data, name, (uint64_t)json_integer_value(value));
    }
}

/* It runs on a thread of DPDK's, so it asks the control thread as any client does. */
static int give_stats(const char *command UNUSED, const char *parameters UNUSED,
                      struct rte_tel_data *data)
{
    json_t *request = json_pack("{ss}", "command", "stats");
    json_t *stats = control_request(socket_path, request, &(struct error){0});
    int status = stats ? rte_tel_data_start_dict(data) : -1;
    add_flattened(data, "", stats);
    json_decref(stats);
    json_decref(request);
    return status;
}

void telemetry_offer(const char *control_path)
{
    socket_path = control_path;
    rte_telemetry_register_cmd("/shunt/stats", give_stats,
                               "Returns the counters of shunt stats. Takes no parameters");
}

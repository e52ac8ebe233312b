#include "report.h"

#include <inttypes.h>
#include <jansson.h>

/* Zero if the time is unknown. */
static double rate(const struct run_span *span, double seconds)
{
    return seconds > 0 ? (double)span->count / seconds : 0;
}

static json_t *if_known(double value)
{
    return value > 0 ? json_real(value) : json_null();
}

static json_t *span_json(const struct run_span *span)
{
    return json_pack("{sI sf sf so so}", "measured", (json_int_t)span->count, "seconds",
                     span->seconds, "per_second", rate(span, span->seconds), "busy_seconds",
                     if_known(span->busy_seconds), "per_busy_second",
                     if_known(rate(span, span->busy_seconds)));
}

void report_json(const struct run_result *result)
{
    json_t *json = span_json(&result->measured);
    json_t *latency = result->p50 > 0 ? json_pack("{sf sf sf}", "p50", result->p50, "p99",
                                                  result->p99, "p99.9", result->p999)
                                      : NULL;
    json_object_update_new(json,
                           json_pack("{sI sf so so?}", "verified", (json_int_t)result->verified,
                                     "waited_seconds", result->waited_seconds, "opening",
                                     span_json(&result->opening), "latency", latency));
    (void)json_dumpf(json, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(json);
}

void report_text(const struct run_result *result, const char *units)
{
    const struct run_span *measured = &result->measured;
    double busy_rate = rate(measured, measured->busy_seconds);
    printf("%" PRIu64 " %s verified, none lost\n", result->verified, units);
    printf("%.0f a second by the wall clock (the generator was busy %.0f%%)\n",
           rate(measured, measured->seconds),
           100 - 100 * result->waited_seconds / measured->seconds);
    if (busy_rate > 0)
        printf("%.0f a second of the forwarder's time (%.1f ns each; it was busy %.0f%%)\n",
               busy_rate, 1e9 / busy_rate, 100 * measured->busy_seconds / measured->seconds);
    if (result->p50 > 0)
        printf("latency in microseconds: p50 %.1f, p99 %.1f, p99.9 %.1f\n", 1e6 * result->p50,
               1e6 * result->p99, 1e6 * result->p999);
    if (result->opening.count > 0)
        printf("%.0f connections opened a second\n",
               rate(&result->opening, result->opening.seconds));
}

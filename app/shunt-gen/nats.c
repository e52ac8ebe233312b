/* The workload in NATS's client protocol: service names are subjects, and hops subscribe. */
#include "protocol.h"

#define LINE_END "\r\n"
#define LITERAL(text) (text), sizeof(text) - 1

static void subscribe(const struct workload *workload, uint32_t hop, FILE *out)
{
    for (uint32_t route = 0; route < workload->routes; route++) {
        struct target target = workload_target(workload, route);
        char name[WORKLOAD_MAX_NAME];
        if (target.hop != hop)
            continue;
        workload_write_name(workload, route, name);
        if (target.is_wildcard)
            fprintf(out, "SUB " WORKLOAD_WILDCARD_PREFIX "> %u" LINE_END, route);
        else
            fprintf(out, "SUB %.*s %u" LINE_END, (int)workload->name_length, name, route);
    }
    /* The answer says that the subscriptions are in force. */
    fputs("PING" LINE_END, out);
}

static void greet(const struct workload *workload, uint32_t hop, FILE *out)
{
    fputs("CONNECT {\"verbose\":false,\"pedantic\":false}" LINE_END, out);
    if (hop != PROTOCOL_SENDER)
        subscribe(workload, hop, out);
}

/* Not sprintf: the load has to outrun the server that it measures. */
static char *write_number(char *out, uint32_t number)
{
    char digits[10];
    char *first = digits + sizeof digits;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    *out = ' ';
    return mempcpy(out + 1, first, (size_t)(digits + sizeof digits - first));
}

static char *write_subject(const struct workload *workload, const struct stamp *stamp,
                           const char *verb, char *out)
{
    out = stpcpy(out, verb);
    workload_write_name(workload, stamp->target, out);
    return out + workload->name_length;
}

static uint32_t publish(const struct workload *workload, const struct stamp *stamp, uint8_t *out)
{
    char *end = write_subject(workload, stamp, "PUB ", (char *)out);
    uint8_t *body = mempcpy(write_number(end, workload->body_length), LITERAL(LINE_END));
    workload_write_body(workload, stamp, body);
    return (uint32_t)((uint8_t *)mempcpy(body + workload->body_length, LITERAL(LINE_END)) - out);
}

static bool starts_with(struct unit unit, const char *word, size_t length)
{
    return unit.length >= length && memcmp(unit.bytes, word, length) == 0;
}

static uint64_t measure(const uint8_t *bytes, uint32_t length)
{
    const uint8_t *newline = memchr(bytes, '\n', length);
    if (!newline)
        return length + 1ULL;
    struct unit line = {bytes, (uint32_t)(newline + 1 - bytes)};
    if (!starts_with(line, LITERAL("MSG ")))
        return line.length;
    uint32_t body_length = 0;
    const uint8_t *digit = memrchr(bytes, ' ', line.length);
    while (*++digit >= '0' && *digit <= '9')
        body_length = body_length * 10 + (uint32_t)(*digit - '0');
    return (uint64_t)line.length + body_length + strlen(LINE_END);
}

static enum unit_kind open_line(const struct workload *workload, struct unit unit,
                                const uint8_t **body)
{
    if (starts_with(unit, LITERAL("MSG "))) {
        *body = (const uint8_t *)memchr(unit.bytes, '\n', unit.length) + 1;
        const uint8_t *end = unit.bytes + unit.length - strlen(LINE_END);
        bool is_whole = end - *body == workload->body_length && memcmp(end, LITERAL(LINE_END)) == 0;
        return is_whole ? UNIT_MESSAGE : UNIT_UNEXPECTED;
    }
    if (starts_with(unit, LITERAL("PONG")))
        return UNIT_GREETING;
    bool is_chatter = starts_with(unit, LITERAL("INFO ")) || starts_with(unit, LITERAL("PING"));
    return is_chatter ? UNIT_CHATTER : UNIT_UNEXPECTED;
}

static bool has_right_line(const struct workload *workload, const struct stamp *stamp,
                           struct unit unit)
{
    char line[PROTOCOL_MAX_OVERHEAD];
    char *end = write_subject(workload, stamp, "MSG ", line);
    end = write_number(end, MIN(stamp->target, workload_named_routes(workload)));
    end = mempcpy(write_number(end, workload->body_length), LITERAL(LINE_END));
    return starts_with(unit, line, (size_t)(end - line));
}

const struct protocol protocol_nats = {
    .name = "nats",
    .routes = true,
    .hops_dial = true,
    .greet = greet,
    .write = publish,
    .measure = measure,
    .open = open_line,
    .has_right_header = has_right_line,
};

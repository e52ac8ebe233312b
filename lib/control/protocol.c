#include "control/protocol.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/text.h"

struct reply_source {
    int socket;
    int failure; /* errno */
};

bool control_address(const char *path, struct sockaddr_un *address, struct error *error)
{
    size_t length = strlen(path);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (length == 0 || length >= sizeof address->sun_path)
        return error_set(error, "a socket's path takes 1 to %zu bytes",
                         sizeof address->sun_path - 1);
    memcpy(address->sun_path, path, length);
    return true;
}

static bool describe_failure(int failure, struct error *error)
{
    switch (failure) {
    case ENOENT:
    case ECONNREFUSED:
        return error_set(error, "shuntd is not running, or has another --control");
    case EACCES:
        return error_set(error, "permission denied; only root and shuntd's own user may connect");
    case EAGAIN:
        return error_set(error, "shuntd did not answer within %d s", CONTROL_TIMEOUT_SECONDS);
    default:
        return error_set(error, "%s", strerror(failure));
    }
}

static bool connect_to(int socket, const struct sockaddr_un *address)
{
    /* The limit on sending also bounds connect(). */
    const struct timeval limit = {.tv_sec = CONTROL_TIMEOUT_SECONDS};
    return setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) == 0 &&
           setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0 &&
           connect(socket, (const struct sockaddr *)address, sizeof *address) == 0;
}

static bool send_request(int socket, const json_t *request)
{
    char line[CONTROL_MAX_REQUEST];
    size_t length = json_dumpb(request, line, sizeof line - 1, JSON_COMPACT);
    if (length == 0 || length >= sizeof line) {
        errno = EMSGSIZE;
        return false;
    }
    line[length++] = '\n';
    return send(socket, line, length, MSG_NOSIGNAL) == (ssize_t)length;
}

static size_t receive_some(void *buffer, size_t size, void *argument)
{
    struct reply_source *source = argument;
    ssize_t count = recv(source->socket, buffer, size, 0);
    if (count < 0)
        source->failure = errno;
    return (size_t)count;
}

static json_t *receive_result(int socket, struct error *error)
{
    struct reply_source source = {.socket = socket};
    json_t *reply = json_load_callback(receive_some, &source, JSON_DISABLE_EOF_CHECK, NULL);
    json_t *result = json_incref(json_object_get(reply, "result"));
    const char *refusal = json_string_value(json_object_get(reply, "error"));
    if (refusal)
        error_set(error, "%s",
                  text_is_printable(refusal) ? refusal : text_escape_string(refusal).text);
    else if (source.failure)
        describe_failure(source.failure, error);
    else if (!result)
        error_set(error, "the reply is cut short, or is not from shuntd");
    json_decref(reply);
    return result;
}

static json_t *ask(const char *path, const json_t *request, struct error *error)
{
    struct sockaddr_un address;
    if (!control_address(path, &address, error))
        return NULL;

    json_t *result = NULL;
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connection >= 0 && connect_to(connection, &address) && send_request(connection, request))
        result = receive_result(connection, error);
    else
        describe_failure(errno, error);
    if (connection >= 0)
        close(connection);
    return result;
}

json_t *control_request(const char *path, const json_t *request, struct error *error)
{
    json_t *result = ask(path, request, error);
    if (!result)
        error_prefix(error, "%s", text_escape_string(path).text);
    return result;
}

json_t *control_ask(const char *path, const char *command, struct error *error)
{
    json_t *request = json_pack("{s:s}", "command", command);
    json_t *result = control_request(path, request, error);
    json_decref(request);
    return result;
}

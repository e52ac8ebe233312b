#include "control/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "control/protocol.h"

enum {
    OWNER_ONLY = S_IRUSR | S_IWUSR,
    SOCKET_TYPE = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
};

struct control_socket {
    struct sockaddr_un address;
    char lock_path[sizeof(struct sockaddr_un) + sizeof ".lock"];
    int lock;
    int listener;
    bool is_locked;
    bool is_bound;
};

static bool take_lock(struct control_socket *claim, struct error *error)
{
    snprintf(claim->lock_path, sizeof claim->lock_path, "%s.lock", claim->address.sun_path);
    claim->lock = open(claim->lock_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, OWNER_ONLY);
    if (claim->lock < 0)
        return error_set(error, "cannot create its lock file: %s", strerror(errno));

    /* A file without a name was removed by a daemon that held it a moment ago. */
    struct stat status;
    claim->is_locked = flock(claim->lock, LOCK_EX | LOCK_NB) == 0 &&
                       fstat(claim->lock, &status) == 0 && status.st_nlink > 0;
    return claim->is_locked ||
           error_set(error, "another shuntd is using it; stop that one or pass another --control");
}

static bool is_abandoned(const struct sockaddr_un *address)
{
    int probe = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (probe < 0)
        return false;
    bool refused = connect(probe, (const struct sockaddr *)address, sizeof *address) != 0 &&
                   errno == ECONNREFUSED;
    close(probe);
    return refused;
}

static bool remove_stale_socket(const struct sockaddr_un *address, struct error *error)
{
    struct stat status;
    if (lstat(address->sun_path, &status) != 0)
        return true;
    if (!S_ISSOCK(status.st_mode))
        return error_set(error, "it exists and is not a socket");
    if (!is_abandoned(address))
        return error_set(error, "another process is using it");
    return unlink(address->sun_path) == 0 || error_set(error, "%s", strerror(errno));
}

static bool start_listening(struct control_socket *claim, struct error *error)
{
    /* bind() gives the file the socket's mode, so that it is never open to others. */
    claim->listener = socket(AF_UNIX, SOCKET_TYPE, 0);
    claim->is_bound =
        claim->listener >= 0 && fchmod(claim->listener, OWNER_ONLY) == 0 &&
        bind(claim->listener, (struct sockaddr *)&claim->address, sizeof claim->address) == 0;
    return (claim->is_bound && listen(claim->listener, SOMAXCONN) == 0) ||
           error_set(error, "%s", strerror(errno));
}

struct control_socket *control_socket_claim(const char *path, struct error *error)
{
    struct control_socket *claim = calloc(1, sizeof *claim);
    if (!claim) {
        error_set(error, "out of memory");
        return NULL;
    }
    claim->lock = claim->listener = -1;

    /* /run is empty after a boot. If this fails, taking the lock says why. */
    if (strcmp(path, CONTROL_DEFAULT_SOCKET) == 0)
        (void)mkdir(CONTROL_DEFAULT_DIRECTORY, S_IRWXU);

    if (control_address(path, &claim->address, error) && take_lock(claim, error) &&
        remove_stale_socket(&claim->address, error) && start_listening(claim, error))
        return claim;

    error_prefix(error, "control socket %s", text_escape_string(path).text);
    control_socket_release(claim);
    return NULL;
}

void control_socket_release(struct control_socket *claim)
{
    if (!claim)
        return;
    if (claim->is_bound)
        unlink(claim->address.sun_path);
    if (claim->is_locked)
        unlink(claim->lock_path);
    if (claim->listener >= 0)
        close(claim->listener);
    if (claim->lock >= 0)
        close(claim->lock);
    free(claim);
}

int control_socket_descriptor(const struct control_socket *claim)
{
    return claim->listener;
}

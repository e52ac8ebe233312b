/*
 * shunt announce: holds a network interface up while shuntd can forward, so that a routing daemon
 * announces the addresses routed to that interface (docs/ecmp.md). It is a TUN device that only
 * this process keeps in being, so however the process ends, the addresses are withdrawn.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"
#include "remote.h"

enum {
    POLL_MS = 100,
    /* Each change moves connections between hosts, so a daemon that flaps stays withdrawn. */
    GOOD_POLLS_TO_ANNOUNCE = 10,
};

static bool is_fit(const json_t *status, struct error *cause)
{
    if (strcmp(remote_text(status, "state").text, "forwarding") != 0)
        return error_set(cause, "shuntd is %s", remote_text(status, "state").text);
    const json_t *ports = json_object_get(status, "ports");
    for (size_t i = 0; i < json_array_size(ports); i++) {
        const json_t *port = json_array_get(ports, i);
        if (strcmp(remote_text(port, "link").text, "up") != 0)
            return error_set(cause, "the link of %s is down", remote_text(port, "device").text);
    }
    return true;
}

static bool can_forward(const char *control, struct error *cause)
{
    json_t *status = control_ask(control, "status", cause);
    bool can = status && is_fit(status, cause);
    json_decref(status);
    return can;
}

/* The descriptor stays open until the process ends. */
static bool create_interface(struct ifreq *interface, struct error *error)
{
    int tun = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
    interface->ifr_flags = (short)(IFF_TUN | IFF_NO_PI | IFF_TUN_EXCL);
    if (tun >= 0 && ioctl(tun, TUNSETIFF, interface) == 0)
        return true;
    return error_set(error, "cannot create it: %s%s",
                     errno == EBUSY ? "there is one of that name" : strerror(errno),
                     errno == EPERM ? "; this needs CAP_NET_ADMIN" : "");
}

/* Returns only if the interface can no longer be set. */
static void follow_daemon(const char *control, struct ifreq *interface, struct error *error)
{
    int settings = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct error logged = {""};
    for (unsigned good_polls = 0;; usleep(POLL_MS * 1000)) {
        struct error cause;
        good_polls = can_forward(control, &cause) ? MIN(good_polls + 1, GOOD_POLLS_TO_ANNOUNCE) : 0;
        interface->ifr_flags = good_polls == GOOD_POLLS_TO_ANNOUNCE ? IFF_UP : 0;
        if (ioctl(settings, SIOCSIFFLAGS, interface) != 0)
            break;
        if (good_polls == 0 && strcmp(cause.text, logged.text) != 0) {
            log_write(LOG_LEVEL_WARNING, "withdrawn: %s", cause.text);
            logged = cause;
        } else if (good_polls == GOOD_POLLS_TO_ANNOUNCE && strcmp(logged.text, "announced") != 0) {
            log_write(LOG_LEVEL_INFO, "announced");
            logged = (struct error){"announced"};
        }
    }
    error_set(error, "cannot set it up or down: %s", strerror(errno));
}

int command_announce(const struct command *command, int argc, char **argv)
{
    const char *control = CONTROL_DEFAULT_SOCKET;
    const char *name = "shunt-up";
    const struct command_option options[] = {
        {"interface", "the interface to create (shunt-up)", "NAME", .value = &name},
        REMOTE_CONTROL_OPTION(&control),
        {0},
    };
    command_parse(command, options, argc, argv);
    struct ifreq interface = {0};
    if (!*name || strlen(name) >= sizeof interface.ifr_name)
        return command_usage_error(command, "--interface takes 1 to %d bytes", IFNAMSIZ - 1);
    memcpy(interface.ifr_name, name, strlen(name));

    struct error error;
    if (create_interface(&interface, &error))
        follow_daemon(control, &interface, &error);
    error_prefix(&error, "interface %s", text_escape_string(name).text);
    return command_fail(&error);
}

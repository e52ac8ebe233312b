/*
 * Owning the control socket's path. One daemon at a time holds it, by a lock on "PATH.lock" that
 * the kernel releases however the daemon ends. Control thread.
 */
#pragma once

#include "base/error.h"

struct control_socket;

/* Listens at `path`, for this user alone. Replaces a dead process's socket and nothing else. */
struct control_socket *control_socket_claim(const char *path, struct error *error);

/* Removes the socket and the lock. */
void control_socket_release(struct control_socket *claim);

/* Listening and non-blocking. */
int control_socket_descriptor(const struct control_socket *claim);

#include "child.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"

/* In a file rather than a pipe, so that nobody waits for the child to read it. */
static bool fill(int file, const char *input, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t written = pwrite(file, input + done, length - done, (off_t)done);
        if (written < 0)
            return false;
        done += (size_t)written;
    }
    return true;
}

static int spawn(pid_t *child, char *const *arguments, int input, int output)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    if (output >= 0)
        posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);

    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);

    int status = posix_spawnp(child, arguments[0], &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return status;
}

bool child_start(pid_t *child, char *const *arguments, const char *input, size_t input_length,
                 int output, struct error *error)
{
    int file = memfd_create("message", MFD_CLOEXEC);
    int status = file >= 0 && fill(file, input, input_length)
                     ? spawn(child, arguments, file, output)
                     : errno;
    if (file >= 0)
        close(file);
    return status == 0 || error_set(error, "cannot run \"%s\": %s",
                                    text_escape_string(arguments[0]).text, strerror(status));
}

bool child_has_ended(pid_t child, struct error *failure)
{
    int status;
    if (waitpid(child, &status, WNOHANG) != child)
        return false;
    failure->text[0] = '\0';
    if (WIFSIGNALED(status))
        error_set(failure, "the command was ended by signal %d", WTERMSIG(status));
    else if (WEXITSTATUS(status) != 0)
        error_set(failure, "the command exited with status %d", WEXITSTATUS(status));
    return true;
}

void child_kill(pid_t child)
{
    kill(-child, SIGKILL);
    waitpid(child, NULL, 0);
}

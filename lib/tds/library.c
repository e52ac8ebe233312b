#include "tds/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"
#include "route/address.h"

enum {
    MAX_HOST = 240, /* FreeTDS cuts its settings at 255 bytes a line */
    SECTION_SIZE = 512,
    MAX_INFORMATIONAL_SEVERITY = 10,
};

struct tds_functions freetds;

static pthread_mutex_t load_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t in_use = PTHREAD_RWLOCK_INITIALIZER;
static int settings = -1; /* an in-memory freetds.conf; set once loaded */
static _Thread_local struct tds_fault *current;

/*
 * These outrank every setting: they redirect the login, pick a protocol version without
 * encryption, or dump the traffic. Only before main() is it safe to change the environment.
 */
__attribute__((constructor)) static void clear_environment(void)
{
    static const char *const names[] = {"TDSHOST", "TDSPORT", "TDSVER", "TDSDUMP", "TDSDUMPCONFIG"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        unsetenv(names[i]);
}

/* GnuTLS's destructor must not run under a thread that still talks, and exit must not wait. */
static void guard_exit(int status, void *argument UNUSED)
{
    if (pthread_rwlock_trywrlock(&in_use) == 0)
        return;
    (void)fflush(NULL);
    _exit(status);
}

/* NOLINTBEGIN(readability-non-const-parameter): DB-Library fixes these signatures. */
static int on_server_message(DBPROCESS *process UNUSED, DBINT number, int state UNUSED,
                             int severity, char *text, char *server UNUSED, char *procedure UNUSED,
                             int line UNUSED)
{
    if (severity > MAX_INFORMATIONAL_SEVERITY && !current->is_set) {
        current->is_set = true;
        current->server_number = number;
        error_set(current->error, "error %d: %s", number, text_escape_string(text).text);
    }
    return 0;
}

static int on_client_error(DBPROCESS *process UNUSED, int severity UNUSED, int number,
                           int system_number, char *text, char *system_text UNUSED)
{
    if (current->is_set)
        return INT_CANCEL;
    current->is_set = true;
    current->client_number = number;
    if (number == SYBETIME)
        error_set(current->error, "no answer for %d s", TDS_TIMEOUT_SECONDS);
    else if (number == SYBECONN && system_number > 0)
        error_set(current->error, "cannot connect: %s", strerror(system_number));
    else if (number == SYBEUHST)
        error_set(current->error, "cannot resolve the host name");
    else if (number == SYBESEOF || number == SYBEREAD || number == SYBEWRIT)
        error_set(current->error, "the connection was lost");
    else
        error_set(current->error, "%s", text_escape_string(text).text);
    return INT_CANCEL; /* after a time-out, this closes the connection */
}
/* NOLINTEND(readability-non-const-parameter) */

static bool load(struct error *error)
{
    void *library = dlopen("libsybdb.so.5", RTLD_NOW);
#define TDS_FIND(name) &&(freetds.name = dlsym(library, #name))
    if (!(library TDS_FUNCTIONS(TDS_FIND)))
        return error_set(error, "cannot load FreeTDS: %s", dlerror());
    if (freetds.dbinit() != SUCCEED || on_exit(guard_exit, NULL) != 0)
        return error_set(error, "out of memory");
    freetds.dberrhandle(on_client_error);
    freetds.dbmsghandle(on_server_message);
    freetds.dbsetlogintime(TDS_TIMEOUT_SECONDS);
    freetds.dbsettime(TDS_TIMEOUT_SECONDS);

    settings = memfd_create("freetds.conf", MFD_CLOEXEC);
    if (settings < 0)
        return error_set(error, "cannot set up FreeTDS: %s", strerror(errno));
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", settings);
    freetds.dbsetifile(path);
    return true;
}

bool tds_library_enter(struct tds_fault *fault)
{
    pthread_rwlock_rdlock(&in_use);
    current = fault;
    pthread_mutex_lock(&load_lock);
    bool is_loaded = settings >= 0 || load(fault->error);
    pthread_mutex_unlock(&load_lock);
    if (!is_loaded)
        tds_library_leave();
    return is_loaded;
}

void tds_library_leave(void)
{
    current = NULL;
    pthread_rwlock_unlock(&in_use);
}

/*
 * DB-Library takes encryption and certificates only from a section of its one settings file, and
 * reads no other file once it finds the section there. Each dial holds a descriptor, whose number
 * gives it a place in that file which no other dial can have. The spaces in the section's name
 * keep it from resolving as a host, which FreeTDS would try if it could not read the file.
 */
static DBPROCESS *open_by_section(LOGINREC *login, const struct route_address *address,
                                  int descriptor, bool is_ca, struct error *error)
{
    char name[32];
    char ca[64] = "";
    char section[SECTION_SIZE] = "";
    snprintf(name, sizeof name, "shunt dial %010d", descriptor);
    if (is_ca)
        snprintf(ca, sizeof ca, "ca file = /proc/self/fd/%d\n", descriptor);
    snprintf(section, sizeof section,
             "\n[%s]\nhost = %s\nport = %u\ntds version = 7.4\nencryption = require\n"
             "check certificate hostname = yes\n%s[end]\n",
             name, address->host, address->endpoint.port, ca);
    if (pwrite(settings, section, sizeof section, (off_t)descriptor * SECTION_SIZE) < 0) {
        error_set(error, "cannot set up FreeTDS: %s", strerror(errno));
        return NULL;
    }
    return freetds.tdsdbopen(login, name, 1);
}

DBPROCESS *tds_library_open(LOGINREC *login, const struct tds_target *target, struct error *error)
{
    struct route_parsed_address parsed;
    const char *fault =
        route_address_read_host(target->address, strlen(target->address), TDS_PORT, &parsed);
    if (fault || strlen(parsed.host) > MAX_HOST) {
        error_set(error, "%s", fault ? fault : "the host name is over 240 characters");
        return NULL;
    }
    const char *path = target->ca_file ? target->ca_file : "/dev/null";
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        error_set(error, "cannot read %s: %s", text_escape_string(path).text, strerror(errno));
        return NULL;
    }
    DBPROCESS *process =
        open_by_section(login, &parsed.address, descriptor, target->ca_file != NULL, error);
    close(descriptor);
    return process;
}

#include "configure.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

struct config *configure_for(const struct workload *workload, const char *device,
                             struct error *error)
{
    char path[] = P_tmpdir "/shunt-gen-XXXXXX";
    struct config *config = NULL;
    int fd = mkstemp(path);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    if (file)
        workload_print_config(workload, device, file);
    if (file && fclose(file) == 0)
        config = config_load(path, error);
    else
        error_set(error, "%s: %s", path, strerror(errno));
    if (fd >= 0)
        unlink(path);
    if (config && config_load_tls(config, true, error))
        return config;
    config_free(config);
    return NULL;
}

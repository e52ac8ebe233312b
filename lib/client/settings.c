#include "client/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/text.h"
#include "client/dialogs.h"
#include "tls/context.h"

static bool look_up(const char *what, const char *text, struct route_parsed_address *parsed,
                    struct addrinfo **addresses, struct error *error)
{
    const char *fault = route_address_read_host(text, strlen(text), ROUTE_DEFAULT_PORT, parsed);
    if (strchr(text, '/'))
        fault = "write it as HOST:PORT";
    if (!fault) {
        char port[sizeof "65535"];
        snprintf(port, sizeof port, "%hu", parsed->address.endpoint.port);
        int status = getaddrinfo(parsed->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                                 addresses);
        fault = status == 0 ? NULL : gai_strerror(status);
    }
    return !fault || error_set(error, "%s \"%s\": %s", what, text_escape_string(text).text, fault);
}

static bool allow(struct settings *settings, struct ip_prefix prefix, struct error *error)
{
    struct ip_prefix_list *list = &settings->allow;
    struct ip_prefix *prefixes = reallocarray(list->prefixes, list->count + 1, sizeof prefix);
    if (!prefixes)
        return error_set(error, "out of memory");
    list->prefixes = prefixes;
    prefixes[list->count++] = prefix;
    return true;
}

static bool read_allow(struct settings *settings, const char *text, struct error *error)
{
    static const char separators[] = " ,\t\r\n";
    for (size_t length; *(text += strspn(text, separators)); text += length) {
        char word[INET6_ADDRSTRLEN + sizeof "/128"] = "";
        struct ip_prefix prefix;
        length = strcspn(text, separators);
        if (length >= sizeof word || !ip_prefix_parse(memcpy(word, text, length), &prefix))
            return error_set(error, "allow: \"%s\" is not an IP address or subnet",
                             text_escape(text, length).text);
        if (!allow(settings, prefix, error))
            return false;
    }
    return true;
}

static bool read_addresses(struct settings *settings, const struct shunt_options *options,
                           struct error *error)
{
    struct route_parsed_address listen;
    if (!options->listen)
        return error_set(error, "there is no address to listen on");
    if (!look_up("listen", options->listen, &listen, &settings->listen_addresses, error) ||
        (options->via &&
         !look_up("via", options->via, &settings->via, &settings->via_addresses, error)) ||
        !read_allow(settings, options->allow ?: "", error))
        return false;

    for (const struct addrinfo *via = settings->via_addresses; via && !options->allow;
         via = via->ai_next) {
        struct ip_endpoint endpoint = ip_endpoint_of_socket(via->ai_addr);
        if (!allow(settings, ip_prefix_of(&endpoint.address), error))
            return false;
    }
    return settings->allow.count > 0 ||
           error_set(error, "nobody could connect: give via, or addresses to allow");
}

static bool read_names(struct settings *settings, const struct shunt_options *options,
                       struct error *error)
{
    if (!options->services || !options->services[0])
        return error_set(error, "an endpoint needs a service");
    while (options->services[settings->service_count])
        settings->service_count++;
    if (!(settings->services = calloc(settings->service_count + 1, sizeof *settings->services)))
        return error_set(error, "out of memory");
    for (size_t i = 0; i < settings->service_count; i++) {
        if (!dialogs_check_name("service", options->services[i], error))
            return false;
        if (!(settings->services[i] = strdup(options->services[i])))
            return error_set(error, "out of memory");
    }

    const char *instance = options->broker_instance;
    if (instance && !guid_parse(instance, &settings->broker_instance))
        return error_set(error, "the broker instance \"%s\" is not a GUID",
                         text_escape_string(instance).text);
    if (!options->database)
        return true;
    return dialogs_check_name("database", options->database, error) &&
           ((settings->database = strdup(options->database)) || error_set(error, "out of memory"));
}

/* Never 0. */
static uint64_t stamp_tls_files(const struct settings *settings)
{
    uint64_t stamp = 0;
    for (size_t i = 0; i < ARRAY_SIZE(settings->tls_paths); i++) {
        struct stat file = {0};
        (void)stat(settings->tls_paths[i], &file);
        const int64_t marks[] = {(int64_t)file.st_ino, file.st_size, file.st_ctim.tv_sec,
                                 file.st_ctim.tv_nsec};
        stamp = XXH3_64bits_withSeed(marks, sizeof marks, stamp);
    }
    return stamp | 1;
}

bool settings_renew_tls(struct settings *settings, struct error *error)
{
    char *const *paths = settings->tls_paths;
    uint64_t stamp = paths[0] ? stamp_tls_files(settings) : 0;
    if (stamp == settings->tls_stamp)
        return true;
    settings->tls_stamp = stamp;
    SSL_CTX *renewed = tls_context_create(&(struct tls_files){paths[0], paths[1], paths[2]}, error);
    if (!renewed)
        return false;
    SSL_CTX_free(settings->tls);
    settings->tls = renewed;
    return true;
}

static bool read_encryption(struct settings *settings, const struct shunt_options *options,
                            struct error *error)
{
    const char *paths[] = {options->certificate, options->key, options->ca};
    if (options->encryption_disabled)
        return !(paths[0] || paths[1] || paths[2]) ||
               error_set(error, "with encryption disabled, certificate, key and ca have no use");
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        if (!paths[i])
            return error_set(error, "give certificate, key and ca, or disable encryption");
        if (!(settings->tls_paths[i] = strdup(paths[i])))
            return error_set(error, "out of memory");
    }
    return settings_renew_tls(settings, error);
}

bool settings_read(struct settings *settings, const struct shunt_options *options,
                   struct error *error)
{
    return read_names(settings, options, error) && read_encryption(settings, options, error) &&
           read_addresses(settings, options, error);
}

void settings_clear(struct settings *settings)
{
    if (settings->via_addresses)
        freeaddrinfo(settings->via_addresses);
    if (settings->listen_addresses)
        freeaddrinfo(settings->listen_addresses);
    for (char **service = settings->services; service && *service; service++)
        free(*service);
    free(settings->services);
    free(settings->allow.prefixes);
    free(settings->database);
    SSL_CTX_free(settings->tls);
    for (size_t i = 0; i < ARRAY_SIZE(settings->tls_paths); i++)
        free(settings->tls_paths[i]);
}

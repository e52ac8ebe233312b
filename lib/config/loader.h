/*
 * The state of one config_load(), shared by the files that read elements. Private to lib/config.
 * The loading thread only.
 */
#pragma once

#include "config/config.h"
#include "config/xml.h"
#include "route/builder.h"

struct loader {
    struct config *config;
    const char *path;
    struct route_policy policy;
    const struct config *previous; /* may be NULL */
    int64_t now;
    struct catalog *catalog;
    const struct route_database *database; /* the one being read, or NULL */
    struct catalog_table *table;           /* its routes */
    struct import include;                 /* the one being read */
    struct import_variable *variables;
    const char *include_path;
    const char *include_place;
    const char *database_places[ROUTE_MAX_DATABASES + 1];
};

/* Every element and attribute; config/shunt.xsd says the same, and a test holds them together. */
extern const struct xml_element loader_schema[];

/* endpoint.c; `loader` is a struct loader. */
bool loader_read_endpoint(void *loader, const struct xml_tag *tag, struct error *error);

/* port.c */
bool loader_read_port(void *loader, const struct xml_tag *tag, struct error *error);
bool loader_read_static_route(void *loader, const struct xml_tag *tag, struct error *error);
/* What can be judged only once the whole file is read. The error has its place. */
bool loader_check_ports(const struct config *config, struct error *error);
/* Why no host on a port could have this address, or NULL. */
const char *loader_host_fault(const struct ip_address *address);
/* Whether Shunt can answer for the address beside its ports. */
bool loader_check_address(const struct config *config, const struct ip_address *address,
                          const char *place, struct error *error);

/* passthrough.c */
extern const struct config_passthrough loader_passthrough_defaults;
bool loader_read_passthrough(void *loader, const struct xml_tag *tag, struct error *error);
bool loader_read_passthrough_settings(void *loader, const struct xml_tag *tag, struct error *error);
/* Once the router is finished. Also gathers the configuration's `addresses`. */
bool loader_check_passthrough(struct config *config, struct error *error);

/* tables.c */
bool loader_read_sql_server(void *loader, const struct xml_tag *tag, struct error *error);
bool loader_read_database(void *loader, const struct xml_tag *tag, struct error *error);
bool loader_end_database(void *loader, struct error *error);
bool loader_read_service(void *loader, const struct xml_tag *tag, struct error *error);
bool loader_read_route(void *loader, const struct xml_tag *tag, struct error *error);
bool loader_check_tables(const struct loader *loader, struct error *error);

/* include.c */
bool loader_read_include(void *loader, const struct xml_tag *tag, struct error *error);
bool loader_read_variable(void *loader, const struct xml_tag *tag, struct error *error);
bool loader_end_include(void *loader, struct error *error);

/* values.c. An absent attribute leaves the result as it was; text is copied into the config. */
bool loader_string(struct loader *loader, const struct xml_tag *tag, const char *attribute,
                   const char **string, struct error *error);
bool loader_path(struct loader *loader, const struct xml_tag *tag, const char *attribute,
                 const char **path, struct error *error);
/* Gives each word of a list to `add`, which returns NULL or what is wrong with it. */
bool loader_words(const struct xml_tag *tag, const char *attribute,
                  const char *(*add)(void *owner, const char *word), void *owner,
                  struct error *error);
bool loader_prefixes(struct loader *loader, const struct xml_tag *tag, const char *attribute,
                     struct ip_prefix_list *list, struct error *error);
bool loader_number(const struct xml_tag *tag, const char *attribute, uint32_t min, uint32_t max,
                   uint32_t *number, struct error *error);
/* One of two words, in any case. */
bool loader_switch(const struct xml_tag *tag, const char *attribute, const char *on,
                   const char *off, bool *is_on, struct error *error);
bool loader_place(struct loader *loader, const struct xml_tag *tag, const char **place,
                  struct error *error);
/* Says `attribute "value": cause`. Always false. */
bool loader_refuse(const struct xml_tag *tag, const char *attribute, const char *cause,
                   struct error *error);

/*
 * Streams an XML file past a table of the elements and attributes that it may hold, and refuses
 * everything else. Private to lib/config. Any thread.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum {
    XML_MAX_ATTRIBUTES = 16, /* that one element may define */
    XML_MAX_TAG_BYTES = 256 << 10,
};

#define XML_MAX_FILE_BYTES (2ULL << 30)

enum xml_attribute_flag {
    XML_REQUIRED = 1,
    XML_VERBATIM = 2, /* spaces round the value are part of it */
};

struct xml_attribute {
    const char *name;
    unsigned flags;
};

struct xml_tag {
    const struct xml_element *element;
    const char *file; /* fit to print */
    uint32_t line;    /* of the "<" */
    const char *values[XML_MAX_ATTRIBUTES];
};

/* Each list ends with an empty entry. */
struct xml_element {
    const char *name;
    const struct xml_attribute *attributes;
    const struct xml_element *children; /* may be NULL */
    /* Called at each start tag. It gives the cause of a failure, and the reader adds the place. */
    bool (*read)(void *owner, const struct xml_tag *tag, struct error *error);
    /* Called at the end tag, if set. Its error has its place already. */
    bool (*end)(void *owner, struct error *error);
    const char *refusal; /* if set, the element is known but refused with these words */
};

/* NULL if the attribute is absent or empty. The value lasts until `read` returns. */
const char *xml_value(const struct xml_tag *tag, const char *attribute);

/* `roots` lists what the outermost element may be. */
bool xml_read_file(const char *path, const struct xml_element *roots, void *owner,
                   struct error *error);

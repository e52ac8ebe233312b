#include "control/notice.h"

#include <libxml/chvalid.h>
#include <libxml/parser.h>
#include <libxml/tree.h>
#include <stdlib.h>
#include <unistr.h>

enum {
    MAX_REQUEST_BYTES = 64 << 10,
};

static bool fits_in_xml(const char *text, size_t length)
{
    for (size_t at = 0; at < length;) {
        ucs4_t character;
        int size = u8_mbtoucr(&character, (const uint8_t *)text + at, length - at);
        if (size < 0 || !xmlIsCharQ(character))
            return false;
        at += (size_t)size;
    }
    return true;
}

static char *write_and_free(xmlNode *node, bool is_whole)
{
    xmlBuffer *buffer = xmlBufferCreate();
    bool is_written = is_whole && buffer && xmlNodeDump(buffer, NULL, node, 0, 0) > 0;
    char *xml = is_written ? strdup((const char *)xmlBufferContent(buffer)) : NULL;
    xmlBufferFree(buffer);
    xmlFreeNode(node);
    return xml;
}

char *notice_write_missing_route(const char *service, size_t length)
{
    if (!fits_in_xml(service, length))
        return NULL;
    xmlNode *root = xmlNewNode(NULL, BAD_CAST "MissingRoute");
    xmlSetNs(root, xmlNewNs(root, BAD_CAST NOTICE_MISSING_ROUTE, NULL));
    xmlNode *name = xmlNewChild(root, NULL, BAD_CAST "SERVICE_NAME", NULL);
    return write_and_free(root,
                          name && xmlAddChild(name, xmlNewTextLen(BAD_CAST service, (int)length)));
}

/* NULL if absent or empty. */
static const char *attribute_of(const xmlNode *node, const char *name)
{
    const xmlAttr *attribute = xmlHasProp(node, BAD_CAST name);
    const xmlChar *value = attribute && attribute->children ? attribute->children->content : NULL;
    return value && *value ? (const char *)value : NULL;
}

static void take_if_route(const xmlNode *node,
                          void (*take)(const struct route_definition *, void *), void *owner)
{
    if (node->type != XML_ELEMENT_NODE || !xmlStrEqual(node->name, BAD_CAST "route"))
        return;
    take(&(struct route_definition){.name = attribute_of(node, "name"),
                                    .service = attribute_of(node, "remote_service_name"),
                                    .broker_instance = attribute_of(node, "broker_instance"),
                                    .lifetime = attribute_of(node, "lifetime"),
                                    .address = attribute_of(node, "address"),
                                    .mirror_address = attribute_of(node, "mirror_address"),
                                    .file = "learned"},
         owner);
}

static size_t prologue_length(const char *xml, size_t length)
{
    size_t mark = length >= 3 && memcmp(xml, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    const char *end = memmem(xml, length, "?>", 2);
    return end && length - mark > 5 && memcmp(xml + mark, "<?xml", 5) == 0 ? (size_t)(end + 2 - xml)
                                                                           : mark;
}

/* Parsed as an element's content, which may have several elements and cannot have a DOCTYPE. */
bool notice_read_routes(const char *xml, size_t length,
                        void (*take)(const struct route_definition *route, void *owner),
                        void *owner, struct error *error)
{
    size_t skipped = prologue_length(xml, length);
    if (length == skipped)
        return true;
    xmlDoc *document = xmlNewDoc(NULL);
    xmlNode *parent = xmlNewNode(NULL, BAD_CAST "answer");
    xmlNode *nodes = NULL;
    xmlDocSetRootElement(document, parent);
    bool is_read = xmlParseInNodeContext(parent, xml + skipped, (int)(length - skipped),
                                         XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING,
                                         &nodes) == XML_ERR_OK;
    for (const xmlNode *node = nodes; is_read && node; node = node->next) {
        take_if_route(node, take, owner);
        for (const xmlNode *child = node->children; child; child = child->next)
            take_if_route(child, take, owner);
    }
    xmlFreeNodeList(nodes);
    xmlFreeDoc(document);
    return is_read || error_set(error, "the answer is not well-formed XML in UTF-8");
}

bool notice_is_missing_route(const char *uri)
{
    return strncmp(uri, "http", 4) == 0 &&
           strcmp(uri + 4 + (uri[4] == 's'), &NOTICE_MISSING_ROUTE[4]) == 0;
}

static bool is_request_element(const xmlNode *node, const char *name)
{
    return node && node->type == XML_ELEMENT_NODE && xmlStrEqual(node->name, BAD_CAST name) &&
           node->ns && node->ns->href && notice_is_missing_route((const char *)node->ns->href);
}

char *notice_read_missing_route(const char *xml, size_t length, struct error *error)
{
    xmlDoc *document =
        length > MAX_REQUEST_BYTES
            ? NULL
            : xmlReadMemory(xml, (int)length, NULL, NULL,
                            XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING);
    xmlNode *root = document && !document->intSubset ? xmlDocGetRootElement(document) : NULL;
    xmlNode *name = is_request_element(root, "MissingRoute") ? xmlFirstElementChild(root) : NULL;
    xmlChar *text = is_request_element(name, "SERVICE_NAME") ? xmlNodeGetContent(name) : NULL;
    char *service = text && *text ? strdup((const char *)text) : NULL;
    if (!service)
        error_set(error, root
                             ? "the request is no <MissingRoute> with a <SERVICE_NAME>"
                             : "the request is not well-formed XML of at most 64 KiB, without DTD");
    xmlFree(text);
    xmlFreeDoc(document);
    return service;
}

char *notice_write_route(const struct route_definition *route)
{
    const char *const attributes[][2] = {
        {"name", route->name},
        {"remote_service_name", route->service},
        {"broker_instance", route->broker_instance},
        {"lifetime", route->lifetime},
        {"address", route->address},
        {"mirror_address", route->mirror_address},
    };
    xmlNode *node = xmlNewNode(NULL, BAD_CAST "route");
    bool is_whole = node;
    for (size_t i = 0; is_whole && i < ARRAY_SIZE(attributes); i++) {
        const char *value = attributes[i][1];
        is_whole = !value || (fits_in_xml(value, strlen(value)) &&
                              xmlNewProp(node, BAD_CAST attributes[i][0], BAD_CAST value));
    }
    return write_and_free(node, is_whole);
}

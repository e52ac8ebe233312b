/* Reads the kinds of value that attributes have. */
#include <stdio.h>
#include <strings.h>

#include "base/text.h"
#include "config/loader.h"

/* Keeps `length` bytes of `start`, followed by `rest`, for as long as the configuration lives. */
static bool keep(struct loader *loader, const char *start, size_t length, const char *rest,
                 const char **kept, struct error *error)
{
    size_t rest_size = strlen(rest) + 1;
    char *text = region_alloc(&loader->config->region, length + rest_size, 1);
    if (!text)
        return error_set(error, "out of memory");
    memcpy(mempcpy(text, start, length), rest, rest_size);
    *kept = text;
    return true;
}

bool loader_refuse(const struct xml_tag *tag, const char *attribute, const char *cause,
                   struct error *error)
{
    return error_set(error, "%s \"%s\": %s", attribute,
                     text_escape_string(xml_value(tag, attribute)).text, cause);
}

bool loader_place(struct loader *loader, const struct xml_tag *tag, const char **place,
                  struct error *error)
{
    char line[sizeof ":4294967295"];
    snprintf(line, sizeof line, ":%u", tag->line);
    return keep(loader, tag->file, strlen(tag->file), line, place, error);
}

bool loader_string(struct loader *loader, const struct xml_tag *tag, const char *attribute,
                   const char **string, struct error *error)
{
    const char *value = xml_value(tag, attribute);
    return !value || keep(loader, "", 0, value, string, error);
}

bool loader_path(struct loader *loader, const struct xml_tag *tag, const char *attribute,
                 const char **path, struct error *error)
{
    const char *value = xml_value(tag, attribute);
    if (!value)
        return true;
    const char *slash = strrchr(loader->path, '/');
    size_t folder_length = slash && *value != '/' ? (size_t)(slash + 1 - loader->path) : 0;
    return keep(loader, loader->path, folder_length, value, path, error);
}

/* Moves `text` past its next word. False if there is none. */
static bool take_word(const char **text, struct escaped_text *word)
{
    static const char separators[] = " \t\r\n,";
    *text += strspn(*text, separators);
    size_t length = strcspn(*text, separators);
    *word = text_escape(*text, length);
    *text += length;
    return length > 0;
}

bool loader_words(const struct xml_tag *tag, const char *attribute,
                  const char *(*add)(void *owner, const char *word), void *owner,
                  struct error *error)
{
    const char *text = xml_value(tag, attribute);
    if (!text)
        return true;
    const char *fault = "it lists no address";
    for (struct escaped_text word; take_word(&text, &word);)
        if ((fault = add(owner, word.text)))
            return error_set(error, "%s \"%s\": %s", attribute, word.text, fault);
    return !fault || loader_refuse(tag, attribute, fault, error);
}

bool loader_prefixes(struct loader *loader, const struct xml_tag *tag, const char *attribute,
                     struct ip_prefix_list *list, struct error *error)
{
    const char *text = xml_value(tag, attribute);
    if (!text)
        return true;
    for (struct escaped_text word; take_word(&text, &word);) {
        list->prefixes = region_grow_array(&loader->config->region, list->prefixes, list->count,
                                           sizeof *list->prefixes);
        if (!list->prefixes)
            return error_set(error, "out of memory");
        if (!ip_prefix_parse(word.text, &list->prefixes[list->count++]))
            return error_set(error, "%s: \"%s\" is not an IP address or a subnet like 192.0.2.0/24",
                             attribute, word.text);
    }
    return list->count > 0 || loader_refuse(tag, attribute, "it lists no address", error);
}

bool loader_number(const struct xml_tag *tag, const char *attribute, uint32_t min, uint32_t max,
                   uint32_t *number, struct error *error)
{
    const char *value = xml_value(tag, attribute);
    if (!value || (text_parse_number(value, strlen(value), max, number) && *number >= min))
        return true;
    struct error cause;
    error_set(&cause, "expected a whole number from %u to %u", min, max);
    return loader_refuse(tag, attribute, cause.text, error);
}

bool loader_switch(const struct xml_tag *tag, const char *attribute, const char *on,
                   const char *off, bool *is_on, struct error *error)
{
    const char *value = xml_value(tag, attribute);
    if (!value)
        return true;
    *is_on = strcasecmp(value, on) == 0;
    if (*is_on || strcasecmp(value, off) == 0)
        return true;
    struct error cause;
    error_set(&cause, "expected \"%s\" or \"%s\"", on, off);
    return loader_refuse(tag, attribute, cause.text, error);
}

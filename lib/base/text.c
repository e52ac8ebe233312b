#include "base/text.h"

#include <stdio.h>
#include <string.h>
#include <unictype.h>
#include <unistr.h>

static bool is_visible(ucs4_t character)
{
    return character == ' ' ||
           !(uc_is_general_category_withtable(character, UC_CATEGORY_MASK_C | UC_CATEGORY_MASK_Z));
}

struct escaped_text text_escape(const char *bytes, size_t length)
{
    struct escaped_text result;
    char *out = result.text;
    const char *last_start = result.text + sizeof result.text - sizeof "\\xNN...";
    const char *end = bytes + length;

    while (bytes < end && out <= last_start) {
        ucs4_t character;
        int size = u8_mbtoucr(&character, (const uint8_t *)bytes, (size_t)(end - bytes));
        if (size < 0 || !is_visible(character)) {
            out += snprintf(out, sizeof "\\xNN", "\\x%02x", (uint8_t)*bytes++);
            continue;
        }
        if (character == '\\' || character == '"')
            *out++ = '\\';
        out = mempcpy(out, bytes, (size_t)size);
        bytes += size;
    }
    snprintf(out, sizeof "...", "%s", bytes < end ? "..." : "");
    return result;
}

struct escaped_text text_escape_string(const char *string)
{
    return text_escape(string, strlen(string));
}

bool text_is_printable(const char *string)
{
    const uint8_t *at = (const uint8_t *)string;
    for (ucs4_t character; *at;) {
        at = u8_next(&character, at);
        if (!at || !is_visible(character))
            return false;
    }
    return true;
}

size_t text_utf16_length(const char *utf8, size_t length)
{
    size_t units = 0;
    for (size_t i = 0; i < length; i++) {
        uint8_t byte = (uint8_t)utf8[i];
        if ((byte & 0xc0) != 0x80)
            units += byte >= 0xf0 ? 2 : 1;
    }
    return units;
}

bool text_parse_number(const char *digits, size_t length, uint32_t max, uint32_t *number)
{
    uint64_t value = 0;
    for (size_t i = 0; i < length; i++) {
        if (digits[i] < '0' || digits[i] > '9')
            return false;
        value = value * 10 + (uint64_t)(digits[i] - '0');
        if (value > max)
            return false;
    }
    *number = (uint32_t)value;
    return length > 0;
}

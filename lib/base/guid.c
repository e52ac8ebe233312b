#include "base/guid.h"

#include <uuid/uuid.h>

bool guid_parse(const char *text, struct guid *guid)
{
    return uuid_parse(text, guid->bytes) == 0;
}

struct guid_text guid_format(const struct guid *guid)
{
    struct guid_text result;
    uuid_unparse_lower(guid->bytes, result.text);
    return result;
}

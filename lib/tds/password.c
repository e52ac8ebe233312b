#include "tds/password.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <unistr.h>

#include "base/text.h"

/* Returns NULL, or what is wrong. */
static const char *take_line(const char *bytes, size_t length, struct tds_password *password)
{
    static const char byte_order_mark[] = {'\xef', '\xbb', '\xbf'};
    if (length >= sizeof byte_order_mark &&
        !memcmp(bytes, byte_order_mark, sizeof byte_order_mark)) {
        bytes += sizeof byte_order_mark;
        length -= sizeof byte_order_mark;
    }
    while (length > 0 && (bytes[length - 1] == '\n' || bytes[length - 1] == '\r'))
        length--;
    if (length == 0)
        return "it is empty";
    if (length > TDS_MAX_PASSWORD)
        return "it is over 128 bytes";
    if (memchr(bytes, '\0', length) || u8_check((const uint8_t *)bytes, length))
        return "it is not UTF-8";
    if (memchr(bytes, '\n', length))
        return "it has more than one line";
    memcpy(password->text, bytes, length);
    password->text[length] = '\0';
    return NULL;
}

static const char *read_file(int file, struct tds_password *password)
{
    char bytes[4096];
    struct stat status;
    ssize_t length = fstat(file, &status) == 0 ? read(file, bytes, sizeof bytes) : -1;
    if (length < 0)
        return strerror(errno);
    password->modified = status.st_mtim;
    const char *fault = take_line(bytes, (size_t)length, password);
    explicit_bzero(bytes, sizeof bytes);
    return fault;
}

bool tds_password_read(const char *path, struct tds_password *password, struct error *error)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    const char *fault = file < 0 ? strerror(errno) : read_file(file, password);
    if (file >= 0)
        close(file);
    return !fault || error_set(error, "password file %s: %s", text_escape_string(path).text, fault);
}

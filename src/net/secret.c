#include "net/secret.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/scope.h"

#define LONGEST_SECRET (8 * KIB)

static bool take_value(struct secret *secret, const char *text, size_t length, const char *source,
                       struct error *error)
{
    if (length > LONGEST_SECRET)
        return error_set(error, "%s is over 8 KiB long; it must hold just the secret", source);
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    if (!length)
        return error_set(error, "%s is empty; it must hold the secret", source);
    for (size_t i = 0; i < length; i++)
        if (iscntrl((unsigned char)text[i]))
            return error_set(error,
                             "%s has several lines or a control character; it must hold just "
                             "the secret",
                             source);
    buffer_truncate(&secret->value, 0);
    buffer_add(&secret->value, text, length);
    return true;
}

bool secret_refresh(struct secret *secret, struct error *error)
{
    if (!secret->path)
        return true;
    struct stat status;
    SCOPED_CLOSE int file = open(secret->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (file < 0 || fstat(file, &status) != 0)
        return error_set_errno(error, errno, "cannot read %s", secret->path);
    if (!S_ISREG(status.st_mode))
        return error_set(error, "cannot read %s again and again; name a regular file",
                         secret->path);
    char text[LONGEST_SECRET + 1];
    ssize_t length = file_read(file, text, sizeof text);
    return length < 0 ? error_set_errno(error, errno, "cannot read %s", secret->path)
                      : take_value(secret, text, (size_t)length, secret->path, error);
}

bool secret_init(struct secret *secret, const char *path, const char *variable, struct error *error)
{
    *secret = (struct secret){.path = path};
    const char *text = path ? NULL : getenv(variable);
    /* A path that leads nowhere is not quoted: it may be the secret itself. */
    if (path && faccessat(AT_FDCWD, path, F_OK, AT_EACCESS) != 0)
        return error_set_errno(error, errno, "cannot find that file") ||
               error_advise(error, "name a file that holds the secret, or set %s", variable);
    return text ? take_value(secret, text, strlen(text), variable, error)
                : secret_refresh(secret, error);
}

void secret_deinit(struct secret *secret)
{
    buffer_deinit(&secret->value);
}

bool secret_equals(const struct secret *secret, const char *offered)
{
    char ours[LONGEST_SECRET + 1] = {0}, theirs[LONGEST_SECRET + 1] = {0};
    memcpy(ours, buffer_string(&secret->value), secret->value.length);
    memcpy(theirs, offered, strnlen(offered, sizeof theirs));
    return CRYPTO_memcmp(ours, theirs, sizeof ours) == 0;
}

void secret_add_base64(struct buffer *out, const void *data, size_t length)
{
    EVP_EncodeBlock((unsigned char *)buffer_extend(out, (length + 2) / 3 * 4), data, (int)length);
}

#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <utf8proc.h>

enum {
    REPLACEMENT_CHARACTER = 0xfffd
};

void text_add_code_point(struct buffer *out, uint32_t code_point)
{
    if (!code_point || code_point > 0x10ffff || !utf8proc_codepoint_valid((int32_t)code_point))
        code_point = REPLACEMENT_CHARACTER;
    uint8_t bytes[4];
    buffer_add(out, bytes, (size_t)utf8proc_encode_char((int32_t)code_point, bytes));
}

/* Takes one character, or one bad byte as code point 0, from a non-empty text. */
static size_t decode(const char *bytes, size_t length, uint32_t *code_point)
{
    int32_t decoded = 0;
    ssize_t used = utf8proc_iterate((const uint8_t *)bytes, (ssize_t)length, &decoded);
    *code_point = used > 0 ? (uint32_t)decoded : 0;
    return used > 0 ? (size_t)used : 1;
}

/* Of the printable ASCII at the start, which is all of most names. */
static size_t plain_length(const char *bytes, size_t length)
{
    size_t plain = 0;
    while (plain < length && bytes[plain] >= ' ' && bytes[plain] <= '~')
        plain++;
    return plain;
}

bool text_is_valid(const char *bytes, size_t length)
{
    for (size_t at = plain_length(bytes, length); at < length;) {
        uint32_t code_point = 0;
        at += decode(bytes + at, length - at, &code_point);
        if (!code_point)
            return false;
    }
    return true;
}

void text_add_valid(struct buffer *out, const char *bytes, size_t length)
{
    for (size_t at = 0; at < length;) {
        uint32_t code_point = 0;
        at += decode(bytes + at, length - at, &code_point);
        text_add_code_point(out, code_point);
    }
}

/* Returns the columns that the character takes. */
static size_t add_printable_character(struct buffer *out, uint32_t code_point)
{
    if (!code_point)
        code_point = REPLACEMENT_CHARACTER;
    if (code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0)) {
        buffer_format(out, "\\x%02x", code_point);
        return 4;
    }
    if ((code_point >= 0x2028 && code_point <= 0x202e) ||
        (code_point >= 0x2066 && code_point <= 0x2069)) {
        buffer_format(out, "\\u%04x", code_point);
        return 6;
    }
    text_add_code_point(out, code_point);
    return (size_t)utf8proc_charwidth((int32_t)code_point);
}

void text_add_printable(struct buffer *out, const char *text)
{
    text_add_fitted(out, text, SIZE_MAX);
}

size_t text_add_fitted(struct buffer *out, const char *text, size_t columns)
{
    size_t length = strlen(text);
    if (length <= columns && plain_length(text, length) == length) {
        buffer_add(out, text, length);
        return length;
    }
    size_t used = 0;
    size_t cut_length = out->length;
    size_t cut_used = 0;
    for (size_t at = 0; at < length;) {
        uint32_t code_point = 0;
        at += decode(text + at, length - at, &code_point);
        used += add_printable_character(out, code_point);
        if (used < columns) {
            cut_length = out->length;
            cut_used = used;
        } else if (used > columns) {
            buffer_truncate(out, cut_length);
            buffer_add_string(out, columns ? "…" : "");
            return columns ? cut_used + 1 : 0;
        }
    }
    return used;
}

size_t text_fitting_length(const char *text, size_t limit)
{
    size_t length = strnlen(text, limit);
    while (length && ((uint8_t)text[length] & 0xc0) == 0x80)
        length--;
    return length;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

const char *text_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool text_to_integer(const char *text, int64_t *value)
{
    char *end = NULL;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end != text && !*end && !errno && !isspace((unsigned char)*text);
}

bool text_to_number(const char *text, double *value)
{
    char *end = NULL;
    *value = strtod(text, &end);
    return end != text && !*end && isfinite(*value) && !isspace((unsigned char)*text);
}

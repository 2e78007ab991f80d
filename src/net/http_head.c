#include "net/http_head.h"

#include <ctype.h>

#include "base/scope.h"

enum http_progress http_head_read(struct http_head *head, struct evbuffer *input)
{
    for (;;) {
        size_t length = 0;
        SCOPED_FREE char *line = evbuffer_readln(input, &length, EVBUFFER_EOL_CRLF);
        if (head->lines.length + (line ? length : evbuffer_get_length(input)) > HTTP_HEAD_LIMIT)
            return HTTP_TOO_LONG;
        if (!line)
            return HTTP_PARTIAL;
        if (!length)
            return head->lines.length ? HTTP_WHOLE : HTTP_MALFORMED;
        for (size_t i = 0; i < length; i++)
            if (iscntrl((unsigned char)line[i]) && line[i] != '\t')
                return HTTP_MALFORMED;
        if (head->lines.length && !strchr(line, ':'))
            return HTTP_MALFORMED;
        while (length && isblank((unsigned char)line[length - 1]))
            length--;
        buffer_add(&head->lines, line, length);
        buffer_add_byte(&head->lines, 0);
    }
}

void http_head_deinit(struct http_head *head)
{
    buffer_deinit(&head->lines);
    *head = (struct http_head){0};
}

const char *http_head_first_line(const struct http_head *head)
{
    return buffer_string(&head->lines);
}

const char *http_head_value(const struct http_head *head, const char *name)
{
    const char *lines = buffer_string(&head->lines);
    size_t length = strlen(name);
    for (size_t at = strlen(lines) + 1; at < head->lines.length; at += strlen(lines + at) + 1) {
        const char *line = lines + at;
        if (strncasecmp(line, name, length) == 0 && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " \t");
    }
    return NULL;
}

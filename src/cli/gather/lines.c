#include "cli/gather/lines.h"

enum {
    LINE_LIMIT = 1000, /* Slurm cuts lines at 1,024 bytes. */
    PENDING_LIMIT = 64 * KIB,
    ESCAPE = '\\',
    FLIP = 0x20,
};

void gather_line_add(struct buffer *out, struct gather_line line)
{
    size_t done = 0;
    do {
        size_t end = out->length + LINE_LIMIT;
        buffer_format(out, GATHER_MARK "%c %.300s ", line.kind, line.name);
        for (; done < line.length && out->length < end; done++) {
            uint8_t byte = (uint8_t)line.data[done];
            bool is_special = !byte || byte == '\n' || byte == '\r' || byte == ESCAPE;
            if (is_special)
                buffer_add_byte(out, ESCAPE);
            buffer_add_byte(out, is_special ? byte ^ FLIP : byte);
        }
        buffer_add_byte(out, '\n');
    } while (done < line.length);
}

bool gather_line_parse(char *text, struct gather_line *line)
{
    /* A banner need not end its line. */
    char *kind = strstr(text, GATHER_MARK);
    kind = kind ? kind + strlen(GATHER_MARK) : NULL;
    char *data = kind && kind[0] && kind[1] == ' ' ? strchr(kind + 2, ' ') : NULL;
    if (!data)
        return false;
    *data++ = '\0';
    size_t length = 0;
    for (const char *at = data; *at; at++) {
        bool is_escaped = *at == ESCAPE && at[1];
        at += is_escaped;
        data[length++] = (char)(is_escaped ? *at ^ FLIP : *at);
    }
    data[length] = '\0';
    *line = (struct gather_line){(enum gather_line_kind)kind[0], kind + 2, data, length};
    return true;
}

void gather_split_lines(struct buffer *pending, bool is_last,
                        void (*take)(void *context, char *line), void *context)
{
    if (!pending->length)
        return;
    size_t done = 0;
    for (char *end = NULL; (end = memchr(pending->data + done, '\n', pending->length - done));) {
        *end = '\0';
        take(context, pending->data + done);
        done = (size_t)(end + 1 - pending->data);
    }
    if (done < pending->length && (is_last || pending->length - done > PENDING_LIMIT)) {
        take(context, pending->data + done);
        done = pending->length;
    }
    memmove(pending->data, pending->data + done, pending->length - done);
    buffer_truncate(pending, pending->length - done);
}

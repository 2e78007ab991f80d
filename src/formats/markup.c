#include "formats/markup.h"

#include "base/scope.h"
#include "base/text.h"

void markup_write_escaped(FILE *stream, const char *text)
{
    for (;; text++) {
        size_t plain = strcspn(text, "&<>\"\xef");
        fwrite_unlocked(text, 1, plain, stream);
        text += plain;
        if (!*text)
            return;
        if (*text == '&') {
            fputs_unlocked("&amp;", stream);
        } else if (*text == '<') {
            fputs_unlocked("&lt;", stream);
        } else if (*text == '>') {
            fputs_unlocked("&gt;", stream);
        } else if (*text == '"') {
            fputs_unlocked("&quot;", stream);
        } else if (*text == '\xef' && text[1] == '\xbf' &&
                   (text[2] == '\xbe' || text[2] == '\xbf')) {
            /* U+FFFE and U+FFFF are valid UTF-8, but not XML. */
            fputs_unlocked("\uFFFD", stream);
            text += 2;
        } else {
            putc_unlocked(*text, stream);
        }
    }
}

void markup_write_fitted(FILE *stream, const char *text, size_t columns)
{
    SCOPED(buffer_deinit) struct buffer printable = {0};
    text_add_fitted(&printable, text, columns);
    markup_write_escaped(stream, buffer_string(&printable));
}

void markup_write_text(FILE *stream, const char *text)
{
    markup_write_fitted(stream, text, SIZE_MAX);
}

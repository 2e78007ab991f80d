#include "target/permission/diagnosis.h"

#include <stdarg.h>

#include "base/heap.h"
#include "base/scope.h"

void diagnosis_deinit(struct diagnosis *diagnosis)
{
    VECTOR_EACH (cause, &diagnosis->causes)
        free(cause->text);
    VECTOR_EACH (fix, &diagnosis->fixes) {
        free(fix->text);
        free(fix->pod);
        free(fix->docker);
        free(fix->shell);
        free(fix->sysctl);
    }
    VECTOR_DEINIT(&diagnosis->causes);
    VECTOR_DEINIT(&diagnosis->fixes);
}

void diagnosis_add_cause(struct diagnosis *diagnosis, const char *kind, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    VECTOR_PUSH(&diagnosis->causes, (struct cause){kind, heap_copy_string(text)});
}

static char *copy(const char *text)
{
    return text && *text ? heap_copy_string(text) : NULL;
}

void diagnosis_add_fix(struct diagnosis *diagnosis, struct fix_words words)
{
    VECTOR_PUSH(&diagnosis->fixes,
                (struct fix){heap_copy_string(words.text), copy(words.pod), copy(words.docker),
                             copy(words.shell), copy(words.sysctl)});
}

static void add_snippets(struct buffer *line, const struct fix *fix)
{
    const struct {
        const char *label, *text;
    } snippets[] = {{"pod: ", fix->pod}, {"docker: ", fix->docker}, {"", fix->shell}};
    bool any = false;
    for (size_t i = 0; i < ARRAY_LENGTH(snippets); i++) {
        if (!snippets[i].text)
            continue;
        buffer_format(line, "%s%s`", any ? ", " : " (", snippets[i].label);
        for (const char *at = snippets[i].text; *at; at++)
            if (*at == '\n')
                buffer_add_string(line, "` and `");
            else
                buffer_add_byte(line, (uint8_t)*at);
        buffer_add_byte(line, '`');
        any = true;
    }
    buffer_add_string(line, any ? ")" : "");
}

void diagnosis_advise(const struct diagnosis *diagnosis, struct error *error)
{
    SCOPED(buffer_deinit) struct buffer line = {0};
    for (size_t i = 0; i < diagnosis->causes.count; i++) {
        const char *joint = i + 1 < diagnosis->causes.count ? ", " : ", and ";
        buffer_format(&line, "%s%s", i ? joint : "", diagnosis->causes.items[i].text);
    }
    bool shown = false;
    for (size_t i = 0; i < diagnosis->fixes.count; i++) {
        buffer_format(&line, "%s%s", i ? ", or " : "; ", diagnosis->fixes.items[i].text);
        size_t bare = line.length;
        if (!shown)
            add_snippets(&line, &diagnosis->fixes.items[i]);
        shown |= line.length > bare;
    }
    if (line.length)
        error_advise(error, "%s", line.data);
}

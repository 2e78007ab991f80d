/*
 * A name is a prefix for the kind of function, each enclosing scope as LENGTH NAME "_", and the
 * function's own name. A `def` becomes a body (pf), a wrapper (pw) and perhaps a generator (gb),
 * which have consecutive serial numbers before their names. The number 0 is left out.
 */
#include "runtime/native/cython.h"

#include <ctype.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/text.h"

#define DIGITS "0123456789"

enum {
    PIECE_LIMIT = 2 * 1024 * 1024,
    MARK_LIMIT = 128 * 1024,
    FILES_LIMIT = 256 * 1024
};

enum function_kind {
    WRAPPER,
    BODY,
    C_FUNCTION,
    GENERATOR
};

static const char *skip_prefix(const char *name, enum function_kind *kind)
{
    static const char *const prefixes[] = {[WRAPPER] = "__pyx_pw_",
                                           [BODY] = "__pyx_pf_",
                                           [C_FUNCTION] = "__pyx_f_",
                                           [GENERATOR] = "__pyx_gb_"};
    if (text_starts_with(name, "__pyx_fuse_") && !(name = strstr(name + 1, "__pyx_")))
        return NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++) {
        *kind = (enum function_kind)i;
        if (text_starts_with(name, prefixes[i]) && isdigit((uint8_t)name[strlen(prefixes[i])]))
            return name + strlen(prefixes[i]);
    }
    return NULL;
}

/* The length of the scope's name that `text` begins with, or 0 if it is the function's own. */
static size_t scope_length(const char *text, enum function_kind kind, bool in_module)
{
    char *scope = NULL;
    size_t length = isdigit((uint8_t)*text) ? strtoul(text, &scope, 10) : 0;
    if (!length || length >= strlen(scope) || scope[length] != '_' || !scope[length + 1])
        return 0;
    const char *rest = scope + length + 1;
    if (isdigit((uint8_t)*rest) || kind == C_FUNCTION)
        return length;
    if (kind == WRAPPER)
        return 0;
    /* `4work_hard` is number 4 here, or the first in `work`. Classes have capitals. */
    bool is_special = text_starts_with(rest, "__") && text_ends_with(rest, "__");
    return !in_module || is_special || isupper((uint8_t)scope[*scope == '_']) ? length : 0;
}

bool cython_restore_name(struct buffer *name, const char *library)
{
    if (text_starts_with(buffer_string(name), "__pyx_pymod_exec_")) {
        buffer_truncate(name, 0);
        buffer_add_string(name, "<module>");
        return true;
    }
    enum function_kind kind = WRAPPER;
    const char *at = skip_prefix(buffer_string(name), &kind);
    if (!at)
        return false;

    /* Python's own names leave out the module, which is what the library is named for. */
    struct buffer restored = {0};
    size_t module_length = strcspn(library, ".");
    bool in_module = false;
    size_t scopes = 0;
    for (size_t length; (length = scope_length(at, kind, in_module)); at += length + 1, scopes++) {
        at += strspn(at, DIGITS);
        bool is_module = length == module_length && memcmp(at, library, length) == 0;
        if (is_module && (!in_module || !restored.length)) {
            in_module = true;
            buffer_truncate(&restored, 0);
        } else {
            buffer_format(&restored, "%.*s.", (int)length, at);
        }
    }
    at += strspn(at, DIGITS);
    if (!scopes || !*at) {
        buffer_deinit(&restored);
        return false;
    }
    buffer_add_string(&restored, kind == GENERATOR ? "<genexpr>" : at);
    buffer_deinit(name);
    *name = restored;
    return true;
}

char *cython_generator_wrapper(const char *name)
{
    if (!text_starts_with(name, "__pyx_gb_"))
        return NULL;
    const char *scopes = name + strlen("__pyx_gb");
    const char *last = strrchr(scopes, '_') + 1;
    unsigned long serial = strtoul(last, NULL, 10);
    return serial ? heap_format("__pyx_pw%.*s%lu", (int)(last - scopes), scopes, serial - 1) : NULL;
}

bool cython_is_wrapper(const char *symbol, const char *start)
{
    /* In C++ it is inside a mangled name. */
    const char *found = strstr(symbol, start);
    if (!found)
        return false;
    const char *number = found + (strrchr(start, '_') + 1 - start);
    return !isdigit((uint8_t)found[strlen(start)]) && !scope_length(number, WRAPPER, true);
}

/* Each statement's C follows a comment that opens with "FILE":LINE and then quotes the source. */
static void read_mark(struct cython_lines *lines, char *text, uint32_t c_line)
{
    text += strspn(text, " ");
    if (!text_starts_with(text, "/* \""))
        return;
    char *file = text + strlen("/* \"");
    char *end = strstr(file, "\":");
    uint32_t line = end ? (uint32_t)strtoul(end + 2, NULL, 10) : 0;
    if (!line)
        return;
    *end = '\0';
    size_t offset = lines->marks.count ? lines->marks.items[lines->marks.count - 1].file : 0;
    if (!lines->marks.count || strcmp(lines->files.data + offset, file) != 0) {
        offset = lines->files.length;
        buffer_add(&lines->files, file, strlen(file) + 1);
    }
    VECTOR_PUSH(&lines->marks, (struct cython_mark){c_line, line, (uint32_t)offset});
}

void cython_lines_load(struct cython_lines *lines, int descriptor)
{
    FILE *stream = descriptor < 0 ? NULL : fdopen(descriptor, "r");
    if (!stream) {
        if (descriptor >= 0)
            close(descriptor);
        return;
    }
    char text[512];
    uint32_t c_line = 1;
    for (size_t pieces = 0; fgets(text, sizeof text, stream); pieces++) {
        if (pieces == PIECE_LIMIT || lines->marks.count == MARK_LIMIT ||
            lines->files.length > FILES_LIMIT) {
            cython_lines_deinit(lines); /* The last mark would pass for all that follows. */
            break;
        }
        bool is_whole = strchr(text, '\n');
        read_mark(lines, text, c_line);
        c_line += is_whole;
    }
    fclose(stream);
}

void cython_lines_deinit(struct cython_lines *lines)
{
    VECTOR_DEINIT(&lines->marks);
    buffer_deinit(&lines->files);
}

const char *cython_lines_find(const struct cython_lines *lines, uint32_t c_line, uint32_t *line)
{
    for (size_t i = lines->marks.count; i-- > 0;) {
        if (lines->marks.items[i].c_line <= c_line) {
            *line = lines->marks.items[i].line;
            return lines->files.data + lines->marks.items[i].file;
        }
    }
    return NULL;
}

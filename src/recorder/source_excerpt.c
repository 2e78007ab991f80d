#include "recorder/source_excerpt.h"

#include <limits.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define FILE_LIMIT (4 * MIB)

enum {
    LINE_LIMIT = 240,    /* Bytes. */
    WHOLE_FUNCTION = 80, /* Lines. A longer function is shown in pieces. */
    OWN_MARGIN = 10,
    LIBRARY_MARGIN = 2,
    DECORATOR_LINES = 40,
};

void source_text_deinit(struct source_text *text)
{
    buffer_deinit(&text->bytes);
    VECTOR_DEINIT(&text->starts);
}

/* By the name that links lead to. */
static bool is_named_as_source(int descriptor)
{
    static const char *const suffixes[] = {
        ".py",  ".pyw", ".pyx", ".pxd", ".pxi", ".c",  ".h",  ".cc", ".cpp", ".cxx", ".hh", ".hpp",
        ".hxx", ".inl", ".tcc", ".cu",  ".cuh", ".rs", ".go", ".f",  ".f90", ".zig", ".S",  ".s"};
    char link[32];
    char path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (readlink(link, path, sizeof path - 1) < 0)
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(suffixes); i++)
        if (text_ends_with(path, suffixes[i]))
            return true;
    return false;
}

static bool is_source(int descriptor)
{
    /* What /proc shows depends on who asks, and reading from /sys can act on a device. */
    struct statfs system;
    if (fstatfs(descriptor, &system) != 0 || system.f_type == PROC_SUPER_MAGIC ||
        system.f_type == SYSFS_MAGIC)
        return false;
    char start[2];
    return is_named_as_source(descriptor) ||
           (pread(descriptor, start, sizeof start, 0) == sizeof start &&
            memcmp(start, "#!", sizeof start) == 0);
}

void source_text_load(struct source_text *text, int descriptor)
{
    text->starts.count = 0;
    buffer_truncate(&text->bytes, 0);
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0 || status.st_size <= 0 ||
        (size_t)status.st_size > FILE_LIMIT || !is_source(descriptor))
        return;
    size_t size = (size_t)status.st_size;
    ssize_t got = file_read(descriptor, buffer_extend(&text->bytes, size), size);
    buffer_truncate(&text->bytes, (size_t)MAX(got, 0));
    const char *bytes = text->bytes.data;
    if (memchr(bytes, 0, text->bytes.length))
        return;
    const char *at = text_starts_with(bytes, "\xef\xbb\xbf") ? bytes + 3 : bytes;
    while (*at) {
        VECTOR_PUSH(&text->starts, (uint32_t)(at - bytes));
        at += strcspn(at, "\r\n");
        at += *at == '\r';
        at += *at == '\n';
    }
    VECTOR_PUSH(&text->starts, (uint32_t)(at - bytes));
}

static const char *line_at(const struct source_text *text, uint32_t line)
{
    return text->bytes.data + text->starts.items[line - 1];
}

void source_text_add_line(struct buffer *out, const struct source_text *text, uint32_t line)
{
    size_t length = strcspn(line_at(text, line), "\r\n");
    text_add_valid(out, line_at(text, line), MIN(length, LINE_LIMIT));
    if (length > LINE_LIMIT)
        buffer_add_string(out, "…");
}

static size_t indent_of(const char *line)
{
    return strspn(line, " \t\f");
}

/* Whether the line is KEYWORD, blanks and the name. */
static bool defines(const char *line, const char *keyword, const char *name)
{
    line += indent_of(line);
    if (text_starts_with(line, "async "))
        line += strlen("async") + indent_of(line + strlen("async"));
    if (!text_starts_with(line, keyword))
        return false;
    line += strlen(keyword) + indent_of(line + strlen(keyword));
    return text_starts_with(line, name) && strchr("([: ", line[strlen(name)]);
}

/* A function's first line is that of its first decorator. Returns 0 if it is not there. */
static uint32_t find_definition(const struct source_text *text, uint32_t first_line,
                                const char *keyword, const char *name)
{
    if (!first_line || first_line >= text->starts.count)
        return 0;
    const char *first = line_at(text, first_line);
    uint32_t last = first_line + (first[indent_of(first)] == '@' ? DECORATOR_LINES : 0);
    for (uint32_t line = first_line; line <= last && line < text->starts.count; line++)
        if (defines(line_at(text, line), keyword, name))
            return line;
    return 0;
}

/* The last line that is indented under the definition. A string can make it seem to end early. */
static uint32_t find_end(const struct source_text *text, uint32_t definition, uint32_t sampled)
{
    size_t depth = indent_of(line_at(text, definition));
    uint32_t end = MAX(definition, sampled);
    for (uint32_t line = end + 1; line < text->starts.count && line <= sampled + WHOLE_FUNCTION;
         line++) {
        const char *start = line_at(text, line);
        char first = start[indent_of(start)];
        if (strchr("#\r\n", first))
            continue;
        if (indent_of(start) <= depth && first != ')')
            break;
        end = line;
    }
    return end;
}

static struct line_range around(uint32_t line, uint32_t margin, struct line_range within)
{
    return (struct line_range){MAX(line - MIN(line, margin), within.first),
                               MIN(line + margin, within.last)};
}

struct line_range source_excerpt(const struct source_text *text, const struct frame *frame,
                                 const char *name)
{
    uint32_t line = frame->line;
    if (!line || line >= text->starts.count)
        return (struct line_range){0};
    if (frame->kind != FRAME_PYTHON)
        return around(line, LIBRARY_MARGIN,
                      (struct line_range){1, (uint32_t)text->starts.count - 1});

    /* The neighbours of a line in a module or a class are constants, such as keys. */
    const char *dot = strrchr(name, '.');
    name = dot ? dot + 1 : name;
    if (name[0] == '<' || find_definition(text, frame->first_line, "class ", name))
        return (struct line_range){line, line};
    /* If the function is not where it was, the file has been edited since the job read it. */
    uint32_t definition = find_definition(text, frame->first_line, "def ", name);
    if (!definition || line < frame->first_line)
        return (struct line_range){0};
    struct line_range function = {frame->first_line, find_end(text, definition, line)};
    if (frame->flags & FRAME_LIBRARY)
        return around(line, LIBRARY_MARGIN, function);
    return function.last - function.first < WHOLE_FUNCTION ? function
                                                           : around(line, OWN_MARGIN, function);
}

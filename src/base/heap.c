#include "base/heap.h"

#include <stdarg.h>

static void *required(void *memory)
{
    if (!memory)
        abort();
    return memory;
}

void *heap_allocate(size_t count, size_t size)
{
    return required(calloc(MAX(count, 1), MAX(size, 1)));
}

void *heap_resize(void *memory, size_t count, size_t size)
{
    return required(reallocarray(memory, MAX(count, 1), MAX(size, 1)));
}

char *heap_copy_string(const char *text)
{
    return required(strdup(text));
}

char *heap_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return required(length < 0 ? NULL : text);
}

FILE *heap_open_stream(char **contents, size_t *length)
{
    return required(open_memstream(contents, length));
}

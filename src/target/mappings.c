#include "target/mappings.h"

#include "base/heap.h"
#include "base/text.h"

void mappings_add(mapping_list *mappings, uint64_t start, uint64_t end, uint64_t offset,
                  const char *path)
{
    const char *deleted = " (deleted)";
    char *copy = heap_copy_string(path);
    if (text_ends_with(copy, deleted))
        copy[strlen(copy) - strlen(deleted)] = '\0';
    VECTOR_PUSH(mappings, (struct mapping){start, end, offset, copy});
}

void mappings_deinit(mapping_list *mappings)
{
    VECTOR_EACH (mapping, mappings)
        free(mapping->path);
    VECTOR_DEINIT(mappings);
}

/* A line is "START-END PERMISSIONS OFFSET DEVICE INODE PATH". */
void mappings_parse(char *text, mapping_list *mappings)
{
    for (char *line; (line = strsep(&text, "\n"));) {
        const char *path = strchr(line, '/');
        char *at = NULL;
        uint64_t start = strtoull(line, &at, 16);
        if (!path || *at != '-')
            continue;
        uint64_t end = strtoull(at + 1, &at, 16);
        const char *offset = *at ? strchr(at + 1, ' ') : NULL;
        if (offset && start < end)
            mappings_add(mappings, start, end, strtoull(offset, NULL, 16), path);
    }
}

#include "formats/overlap.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

void overlap_truncate(struct overlap *overlap, size_t count)
{
    while (overlap->parts.count > count)
        free(overlap->parts.items[--overlap->parts.count].path);
}

void overlap_deinit(struct overlap *overlap)
{
    overlap_truncate(overlap, 0);
    VECTOR_DEINIT(&overlap->parts);
}

/* The merge may have been made from another working folder, so only the ends of paths count. */
static bool is_same_folder(const char *one, const char *other)
{
    const char *left = text_base_name(one);
    const char *right = text_base_name(other);
    if (left == one || right == other)
        return true;
    size_t length = 1;
    while (left - length > one && *(left - length - 1) != '/')
        length++;
    if (length == 2 && *(left - length) == '.')
        return true;
    return (size_t)(right - other) >= length &&
           memcmp(left - length, right - length, length) == 0 &&
           (right - length == other || *(right - length - 1) == '/');
}

static bool is_source(const struct overlap_part *file, const struct overlap_part *merged)
{
    if (file->is_merged || strcmp(text_base_name(file->path), text_base_name(merged->path)) != 0)
        return false;
    if (file->start < 0 || merged->start < 0)
        return file->start < 0 && is_same_folder(merged->path, file->path);
    /* --from moves the start. */
    return merged->start == file->start ||
           (merged->start > file->start &&
            (uint64_t)(merged->start - file->start) <= file->duration &&
            is_same_folder(merged->path, file->path));
}

const char *overlap_find_source(const struct overlap *overlap, const struct overlap_part *merged)
{
    VECTOR_EACH (part, &overlap->parts)
        if (part->input != merged->input && is_source(part, merged))
            return part->path;
    return NULL;
}

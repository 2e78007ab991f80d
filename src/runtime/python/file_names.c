#include "runtime/python/file_names.h"

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

enum {
    PACKAGE_DEPTH_LIMIT = 32
};

/* What follows the innermost folder that libraries are installed in, or NULL. */
static const char *below_library_folder(const char *path)
{
    static const char *const folders[] = {"/site-packages/", "/dist-packages/", "/lib/python3",
                                          "/lib64/python3"};
    for (size_t i = 0; i < ARRAY_LENGTH(folders); i++) {
        const char *found = strstr(path, folders[i]);
        const char *slash = found ? strchr(found + strlen(folders[i]) - 1, '/') : NULL;
        if (slash)
            return slash + 1;
    }
    return NULL;
}

bool python_is_library(const char *path)
{
    return text_starts_with(path, "<frozen ") || below_library_folder(path);
}

const char *python_short_file(const char *path, struct python_files files)
{
    const char *start = text_base_name(path);
    if (path[0] == '<' || !*start)
        return path;
    if (!files.exists || !files.exists(files.context, path)) {
        const char *below = below_library_folder(path);
        return below ? below : start;
    }
    for (int depth = 0; start > path + 1 && depth < PACKAGE_DEPTH_LIMIT; depth++) {
        SCOPED_FREE char *marker = heap_format("%.*s__init__.py", (int)(start - path), path);
        if (!files.exists(files.context, marker))
            break;
        for (start--; start > path && start[-1] != '/';)
            start--;
    }
    return start;
}

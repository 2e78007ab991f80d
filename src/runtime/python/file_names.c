#include "runtime/python/file_names.h"

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

enum {
    PACKAGE_DEPTH_LIMIT = 32
};

const char *python_short_file(const char *path, struct python_files files)
{
    const char *start = text_base_name(path);
    if (path[0] == '<' || !*start)
        return path;
    if (!files.exists || !files.exists(files.context, path)) {
        const char *below = python_below_library_folder(path);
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

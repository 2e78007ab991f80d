#include "profile/python_paths.h"

#include "base/text.h"

const char *python_below_library_folder(const char *path)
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
    return text_starts_with(path, "<frozen ") || python_below_library_folder(path);
}

#include "alloc/python.h"

#include <dlfcn.h>

#include "alloc/images.h"
#include "alloc/pages.h"

struct python python;

static uint32_t next_number(const char **text)
{
    uint32_t number = 0;
    for (; **text >= '0' && **text <= '9'; ++*text)
        number = number * 10 + (uint32_t)(**text - '0');
    *text += **text == '.';
    return number;
}

static uint32_t find_version(void)
{
    const uint32_t final_release = 0xf0;
    const unsigned long *number = images_find("Py_Version");
    if (number)
        return (uint32_t)*number;
    const char *(*get_text)(void) = images_find("Py_GetVersion");
    const char *text = get_text ? get_text() : "";
    uint32_t version = 0;
    for (int part = 0; part < 3; part++)
        version = (version | next_number(&text)) << 8;
    return version | final_release;
}

bool python_find(void)
{
    if (python.is_found)
        return true;
    python.this_thread_state = images_find("PyGILState_GetThisThreadState");
    if (!python.this_thread_state)
        return false;
    python.is_finalizing = images_find("Py_IsFinalizing");
    if (!python.is_finalizing)
        python.is_finalizing = images_find("_Py_IsFinalizing");
    python.code_type = (uint64_t)images_find("PyCode_Type");
    python.runtime.memory = &pages_memory;
    python.runtime.address = (uint64_t)images_find("_PyRuntime");
    python.version = find_version();
    struct error ignored;
    if (!python.is_finalizing || !python.code_type || !python.runtime.address ||
        !python_layout_load(&python.runtime.layout, &pages_memory, python.runtime.address,
                            python.version, &ignored))
        return false;

    /* We call into it from now on, so it must not be unloaded. */
    const char *path = images_around(python.this_thread_state).path;
    if (path && strstr(path, ".so"))
        dlopen(path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    python_objects_prepare();
    python.is_found = true;
    return true;
}

uint64_t python_interpreter_of(uint64_t state)
{
    return state ? memory_pointer(&pages_memory,
                                  state + (uint64_t)python.runtime.layout.thread_interpreter)
                 : 0;
}

#include "discovery/runtime_probe.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "runtime/native/loaded_image.h"
#include "runtime/python/runtime.h"
#include "target/root_files.h"

#define VERSION_KEY "JAVA_VERSION=\""

enum {
    VERSION_LIMIT = 32,
    JAVA_HOME_REACH = 5, /* Steps up from libjvm.so: JDK 8 has it in jre/lib/amd64/server. */
};

/* What follows "python" in such a name, or NULL. */
static const char *python_suffix(const char *path)
{
    const char *name = text_base_name(path);
    static const char *const prefixes[] = {"python", "libpython", "platform-python"};
    for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++)
        if (text_starts_with(name, prefixes[i]) &&
            (!name[strlen(prefixes[i])] || isdigit((unsigned char)name[strlen(prefixes[i])])))
            return name + strlen(prefixes[i]);
    return NULL;
}

bool runtime_is_python_name(const char *path)
{
    return python_suffix(path);
}

static void name_python_after(struct runtime_probe *probe, const char *path)
{
    const char *version = python_suffix(path);
    size_t length = version ? strspn(version, "0123456789.t") : 0;
    length -= length && version[length - 1] == '.';
    if (probe->name && length <= strlen("3"))
        return;
    free(probe->name);
    probe->name = heap_format("python%s%.*s", length ? " " : "", (int)MIN(length, VERSION_LIMIT),
                              length ? version : "");
}

/* An executable's file, laid out at the addresses where a process has it. */
struct file_image {
    int descriptor;
    const mapping_list *mappings;
    const char *path;
};

static int gather_from_file(void *context, struct memory_range *ranges, size_t count)
{
    const struct file_image *file = context;
    for (struct memory_range *range = ranges; range < ranges + count; range++) {
        range->copied = 0;
        VECTOR_EACH (mapping, file->mappings) {
            if (range->address < mapping->start || range->address >= mapping->end ||
                strcmp(mapping->path, file->path) != 0)
                continue;
            off_t offset = (off_t)(mapping->offset + range->address - mapping->start);
            ssize_t copied = pread(file->descriptor, range->destination, range->length, offset);
            range->copied = (size_t)MAX(copied, 0);
        }
    }
    return 0;
}

/* For an interpreter that has been renamed, or linked into a program such as uwsgi. */
static bool exports_python(const struct process *process, const mapping_list *mappings,
                           const char *executable, struct map *plain)
{
    SCOPED_CLOSE int descriptor = process_open(process, "exe", O_RDONLY | O_NONBLOCK);
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        return false;
    uint64_t key = status.st_ino ^ status.st_dev << 40 ^ (uint64_t)status.st_ctim.tv_nsec << 20;
    if (map_get(plain, key))
        return false;
    VECTOR_EACH (mapping, mappings) {
        if (mapping->offset || !text_starts_with(executable, mapping->path))
            continue;
        struct file_image file = {descriptor, mappings, mapping->path};
        struct memory memory = {&file, gather_from_file};
        struct loaded_image image;
        if (loaded_image_init(&image, &memory, mapping->start) &&
            loaded_image_symbol(&image, "Py_GetVersion"))
            return true;
        /* In the middle of an exec, not all of it is mapped. */
        if (image.symbols)
            map_set(plain, key, 1);
        break;
    }
    return false;
}

/* Every JDK has a file called `release` in its home. */
static char *name_java(const struct process *process, const char *library)
{
    SCOPED_FREE char *root = process_link(process, "root");
    SCOPED_FREE char *folder = heap_copy_string(
        library + (root[0] && root[1] && text_starts_with(library, root) ? strlen(root) : 0));
    SCOPED(buffer_deinit) struct buffer text = {0};
    for (int step = 0; step < JAVA_HOME_REACH && strrchr(folder, '/'); step++) {
        *strrchr(folder, '/') = '\0';
        SCOPED_FREE char *path = heap_format("%s/release", folder);
        const char *version = root_load_file(process, path, 16 * KIB, &text)
                                  ? strstr(buffer_string(&text), VERSION_KEY)
                                  : NULL;
        if (version) {
            version += strlen(VERSION_KEY);
            return heap_format("java %.*s", (int)MIN(strcspn(version, "\"\n"), VERSION_LIMIT),
                               version);
        }
    }
    return heap_copy_string("java");
}

static void set_problem(struct runtime_probe *probe, const struct error *problem)
{
    probe->problem = heap_allocate(1, sizeof *probe->problem);
    *probe->problem = *problem;
}

/* Where even its mappings are closed to us, the first word of the command is all there is. */
static void guess_from_command(struct runtime_probe *probe, struct process *process)
{
    SCOPED(buffer_deinit) struct buffer words = {0};
    process_load(process, "cmdline", 4 * KIB, &words);
    const char *program = buffer_string(&words);
    if (runtime_is_python_name(program)) {
        probe->kind = RUNTIME_PYTHON;
        name_python_after(probe, program);
    } else if (strcmp(text_base_name(program), "java") == 0) {
        probe->kind = RUNTIME_JAVA;
        probe->name = heap_copy_string("java");
    }
    struct error problem;
    if (probe->kind && !process_open_memory(process, &problem))
        set_problem(probe, &problem);
}

/* Returns whether it is Python, or may be. */
static bool search_python(struct runtime_probe *probe, struct process *process,
                          const mapping_list *mappings, const char *executable, bool likely)
{
    struct error problem;
    struct python_runtime runtime;
    if (!process_open_memory(process, &problem)) {
        if (!likely || problem.number != EPERM)
            return false;
        set_problem(probe, &problem);
        return true;
    }
    switch (python_runtime_find(&runtime, &process->memory, mappings, executable, &problem)) {
    case PYTHON_ABSENT:
        return false;
    case PYTHON_FOUND:
        free(probe->name);
        probe->name = heap_format("python %s", runtime.version);
        break;
    case PYTHON_STARTING:
        /* Programs such as vim and gdb link an interpreter that they may never start. */
        if (!runtime_is_python_name(executable))
            return false;
        probe->is_starting = true;
        break;
    case PYTHON_UNSUPPORTED:
        error_wrap(&problem, "cannot profile process %d", process->pid);
        set_problem(probe, &problem);
        break;
    }
    return true;
}

static void probe_mappings(struct runtime_probe *probe, struct process *process,
                           const mapping_list *mappings, bool named, struct map *plain)
{
    const char *java = NULL;
    bool likely = false;
    VECTOR_EACH (mapping, mappings) {
        const char *name = text_base_name(mapping->path);
        if (strcmp(name, "libjvm.so") == 0)
            java = mapping->path;
        if (runtime_is_python_name(name) || strstr(name, ".cpython-3")) {
            likely = true;
            name_python_after(probe, name);
        }
    }
    SCOPED_FREE char *executable = process_link(process, "exe");
    if (!likely && !java && (likely = exports_python(process, mappings, executable, plain)))
        name_python_after(probe, "");

    /* Either may have loaded the other. It counts as Python, which is what we can sample. */
    if ((likely || (named && !java)) &&
        search_python(probe, process, mappings, executable, likely)) {
        probe->kind = RUNTIME_PYTHON;
        if (!probe->name)
            name_python_after(probe, "");
        return;
    }
    runtime_probe_deinit(probe);
    if (!java)
        return;
    *probe = (struct runtime_probe){RUNTIME_JAVA, name_java(process, java)};
    struct error problem;
    if (!process_open_memory(process, &problem))
        set_problem(probe, &problem);
}

bool runtime_probe(struct runtime_probe *probe, struct process *process, bool named,
                   struct map *plain_executables)
{
    runtime_probe_deinit(probe);
    SCOPED(mappings_deinit) mapping_list mappings = {0};
    if (process_mappings(process, &mappings))
        probe_mappings(probe, process, &mappings, named, plain_executables);
    else
        guess_from_command(probe, process);
    return probe->kind != RUNTIME_NONE;
}

void runtime_probe_deinit(struct runtime_probe *probe)
{
    free(probe->name);
    free(probe->problem);
    *probe = (struct runtime_probe){0};
}

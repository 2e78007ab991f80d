#include "cli/kubectl/executable.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

const struct option_spec option_executable = {
    "executable", 0, "FILE", "Sidelight for nodes with another processor; may be repeated", NULL};

static const struct processor {
    const char *machine, *folder;
    unsigned elf;
} processors[] = {{"x86_64", "amd64", EM_X86_64}, {"aarch64", "arm64", EM_AARCH64}};

static bool inspect(const char *path, unsigned *processor, uint64_t *size, struct error *error)
{
    SCOPED_CLOSE int file = file_reopen_regular(open(path, O_PATH | O_CLOEXEC));
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0)
        return error_set_errno(error, errno, "cannot read %s", path);
    Elf64_Ehdr header;
    if (file_read(file, &header, sizeof header) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
        return error_set(error, "%s is not a 64-bit Linux executable", path);
    Elf64_Phdr segment;
    for (size_t i = 0; i < header.e_phnum; i++)
        if (pread(file, &segment, sizeof segment, (off_t)(header.e_phoff + i * sizeof segment)) !=
                sizeof segment ||
            segment.p_type == PT_INTERP)
            return error_set(error, "%s is not a static executable", path);
    *processor = header.e_machine;
    *size = (uint64_t)status.st_size;
    return true;
}

bool kubectl_executable_check_given(const struct arguments *arguments, struct error *error)
{
    unsigned processor = 0;
    uint64_t size = 0;
    VECTOR_EACH (given, &arguments->options)
        if (given->spec == &option_executable && !inspect(given->value, &processor, &size, error))
            return error_advise(error, "give --executable what `make` or `make arm64` builds");
    return true;
}

/* Takes over `path`. */
static bool try_path(struct kubectl_executable *found, const struct processor *wanted, char *path)
{
    struct error ignored;
    unsigned processor = 0;
    if (inspect(path, &processor, &found->size, &ignored) && processor == wanted->elf) {
        found->path = path;
        return true;
    }
    free(path);
    return false;
}

static bool search(struct kubectl_executable *found, const struct processor *wanted)
{
    SCOPED_FREE char *self = realpath("/proc/self/exe", NULL);
    int length = self ? (int)(text_base_name(self) - self) : 0;
    if (self &&
        (try_path(found, wanted, heap_copy_string(self)) ||
         try_path(found, wanted, heap_format("%.*ssidelight-%s", length, self, wanted->machine)) ||
         try_path(found, wanted, heap_format("%.*s%s/sidelight", length, self, wanted->folder))))
        return true;
    const char *folders = getenv("PATH");
    SCOPED_FREE char *copy = heap_copy_string(folders ? folders : "");
    for (char *rest = copy, *folder; (folder = strsep(&rest, ":"));)
        if (*folder &&
            try_path(found, wanted, heap_format("%s/sidelight-%s", folder, wanted->machine)))
            return true;
    return false;
}

bool kubectl_executable_find(struct kubectl_executable *found, const char *machine,
                             const struct arguments *arguments, struct error *error)
{
    struct utsname ours = {0};
    uname(&ours);
    machine = machine ? machine : ours.machine;
    const struct processor *wanted = NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(processors); i++)
        if (strcmp(machine, processors[i].machine) == 0)
            wanted = &processors[i];
    if (!wanted)
        return error_set(error, "its node is \"%s\", and Sidelight runs only on x86_64 and aarch64",
                         machine);
    VECTOR_EACH (given, &arguments->options)
        if (given->spec == &option_executable &&
            try_path(found, wanted, heap_copy_string(given->value)))
            return true;
    return search(found, wanted) ||
           error_set(error,
                     "its node is %s, and we have no static Sidelight for that; take one from %s "
                     "or that processor's wheel, and give it with --executable or put it on PATH "
                     "as sidelight-%s",
                     machine, wanted->elf == EM_AARCH64 ? "`make arm64`" : "`make` on x86_64",
                     machine);
}

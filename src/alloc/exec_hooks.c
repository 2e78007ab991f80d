/*
 * Follows the job into new programs. An environment that has lost our two variables gets them back,
 * and the new program takes them out again before it can look. One that could not load us loses
 * them, since the loader would complain on the job's standard error.
 *
 * The child of a vfork comes here, so nothing but the stack is written to.
 */
#include <alloca.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <sys/stat.h>

#include "alloc/hooks.h"
#include "alloc/ring.h"
#include "alloc/tracker.h"

#define PRELOAD "LD_PRELOAD="
#define FOLDER ALLOC_VARIABLE "="

enum {
    VARIABLE_LIMIT = 4096,
    PRELOAD_LIMIT = 8192,
};

static __typeof__(execve) *real_execve, *real_execvpe;
static __typeof__(execv) *real_execv, *real_execvp;
static __typeof__(fexecve) *real_fexecve;
static __typeof__(posix_spawn) *real_posix_spawn, *real_posix_spawnp;
static struct stat loaded_library;

static const char *value_of(const char *entry, const char *prefix)
{
    return strncmp(entry, prefix, strlen(prefix)) == 0 ? entry + strlen(prefix) : NULL;
}

/* A list of libraries, without ours if that comes first. */
static const char *after_ours(const char *list)
{
    const char *rest = value_of(list, hooks_library_path);
    return !rest || (*rest && *rest != ':') ? list : rest + (*rest == ':');
}

void exec_hide_variables(void)
{
    char **kept = environ;
    for (char **entry = environ; *entry; entry++) {
        char *list = (char *)value_of(*entry, PRELOAD);
        if (value_of(*entry, FOLDER) || (list && strcmp(list, hooks_library_path) == 0))
            continue;
        if (list)
            memmove(list, after_ours(list), strlen(after_ours(list)) + 1);
        *kept++ = *entry;
    }
    while (*kept)
        *kept++ = NULL;
}

/* The C library's own has had several names. */
static bool look_at_library(struct stat *status)
{
    return syscall(SYS_newfstatat, AT_FDCWD, hooks_library_path, status, 0L) == 0;
}

void exec_note_library(void)
{
    if (!loaded_library.st_mode)
        look_at_library(&loaded_library);
}

/* If a cleaner has removed it, what has its path now may be another user's. Nobody can set this
 * time. */
static bool library_is_there(void)
{
    struct stat status;
    return look_at_library(&status) && status.st_ino == loaded_library.st_ino &&
           status.st_ctim.tv_sec == loaded_library.st_ctim.tv_sec &&
           status.st_ctim.tv_nsec == loaded_library.st_ctim.tv_nsec &&
           access(hooks_library_path, R_OK) == 0;
}

static bool is_for_another_machine(const char *path)
{
    extern const Elf64_Ehdr __ehdr_start __attribute__((visibility("hidden")));
    Elf64_Ehdr header = {0};
    /* Opening what is not executable, such as a device, might do something. */
    long file = path && strchr(path, '/') && access(path, X_OK) == 0
                    ? syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                    : -1;
    if (file < 0)
        return false;
    syscall(SYS_pread64, file, &header, sizeof header, 0L);
    syscall(SYS_close, file);
    return memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
           (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != __ehdr_start.e_machine);
}

struct survey {
    size_t count;
    const char *preload, *folder; /* The values, or NULL. */
};

static struct survey survey_of(char *const *environment)
{
    struct survey survey = {0};
    for (; environment && environment[survey.count]; survey.count++) {
        const char *entry = environment[survey.count];
        survey.preload = value_of(entry, PRELOAD) ? value_of(entry, PRELOAD) : survey.preload;
        survey.folder = value_of(entry, FOLDER) ? value_of(entry, FOLDER) : survey.folder;
    }
    return survey;
}

/* The arguments of one of the functions. */
struct call {
    const char *path;
    char *const *arguments;
    char *const *environment;
    int (*make)(const struct call *call, char *const *environment);
    __typeof__(execve) *exec;
    int file;
    __typeof__(posix_spawn) *spawn;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static int make_with_changes(const struct call *call, struct survey survey, bool is_wanted)
{
    const char *others = survey.preload ? after_ours(survey.preload) : "";
    char **changed = alloca((survey.count + 3) * sizeof *changed);
    size_t count = 0;
    for (size_t i = 0; i < survey.count; i++)
        if (!value_of(call->environment[i], PRELOAD) && !value_of(call->environment[i], FOLDER))
            changed[count++] = call->environment[i];

    size_t size = sizeof PRELOAD ":" + strlen(hooks_library_path) + strlen(others);
    char *preload = alloca(size);
    snprintf(preload, size, PRELOAD "%s%s%s", is_wanted ? hooks_library_path : "",
             is_wanted && *others ? ":" : "", others);
    if (is_wanted || *others)
        changed[count++] = preload;
    size = sizeof FOLDER ALLOC_HIDDEN_MARK + strlen(ring_folder());
    char *folder = alloca(size);
    snprintf(folder, size, FOLDER ALLOC_HIDDEN_MARK "%s", ring_folder());
    if (is_wanted)
        changed[count++] = folder;
    changed[count] = NULL;
    return call->make(call, changed);
}

static int make_call(const struct call *call)
{
    int number = errno;
    struct survey survey = survey_of(call->environment);
    bool has_library = survey.preload && strstr(survey.preload, ALLOC_LIBRARY_PREFIX);
    bool can_load = library_is_there() && !is_for_another_machine(call->path);
    bool is_wanted = can_load && tracker_is_on() && ring_has_recorder();
    errno = number;
    /* Variables that are both there may be those of a recorder inside the job. */
    bool is_right = can_load ? (has_library && survey.folder) || !is_wanted : !has_library;
    if (is_right || survey.count > VARIABLE_LIMIT ||
        (survey.preload && strlen(survey.preload) > PRELOAD_LIMIT))
        return call->make(call, call->environment);
    return make_with_changes(call, survey, is_wanted);
}

static int make_exec(const struct call *call, char *const *environment)
{
    tracker_note_exec(true);
    int result = call->exec ? call->exec(call->path, call->arguments, environment)
                            : real_fexecve(call->file, call->arguments, environment);
    int number = errno;
    tracker_note_exec(false);
    errno = number;
    return result;
}

static int make_spawn(const struct call *call, char *const *environment)
{
    return call->spawn(call->pid, call->path, call->actions, call->attributes, call->arguments,
                       environment);
}

static int hook_execve(const char *path, char *const *arguments, char *const *environment)
{
    hooks_resolve();
    return make_call(&(struct call){path, arguments, environment, make_exec, real_execve});
}

static int hook_execvpe(const char *path, char *const *arguments, char *const *environment)
{
    hooks_resolve();
    return make_call(&(struct call){path, arguments, environment, make_exec, real_execvpe});
}

static int hook_execv(const char *path, char *const *arguments)
{
    return hook_execve(path, arguments, environ);
}

static int hook_execvp(const char *path, char *const *arguments)
{
    return hook_execvpe(path, arguments, environ);
}

static int hook_fexecve(int file, char *const *arguments, char *const *environment)
{
    hooks_resolve();
    return make_call(&(struct call){NULL, arguments, environment, make_exec, .file = file});
}

#define DEFINE_SPAWN(name)                                                                         \
    static int hook_##name(                                                                        \
        pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,                   \
        const posix_spawnattr_t *attributes, char *const *arguments, char *const *environment)     \
    {                                                                                              \
        hooks_resolve();                                                                           \
        return make_call(&(struct call){path, arguments, environment, make_spawn,                  \
                                        .spawn = real_##name, pid, actions, attributes});          \
    }

DEFINE_SPAWN(posix_spawn)
DEFINE_SPAWN(posix_spawnp)

INTERPOSE(execve, hook_execve);
INTERPOSE(execvpe, hook_execvpe);
INTERPOSE(execv, hook_execv);
INTERPOSE(execvp, hook_execvp);
INTERPOSE(fexecve, hook_fexecve);
INTERPOSE(posix_spawn, hook_posix_spawn);
INTERPOSE(posix_spawnp, hook_posix_spawnp);

const struct hook exec_hooks[] = {
    HOOK(execve),  HOOK(execvpe),     HOOK(execv),        HOOK(execvp),
    HOOK(fexecve), HOOK(posix_spawn), HOOK(posix_spawnp), {NULL},
};

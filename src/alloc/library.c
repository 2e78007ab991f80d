/* The two ways in: as a preloaded library, or by a call from a process that runs already. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

#include "alloc/hooks.h"
#include "alloc/images.h"
#include "alloc/python.h"
#include "alloc/tracker.h"

bool hooks_are_interposed = true;
const char *hooks_library_path = "";
struct image hooks_loader;

static struct image other_allocator;
static int (*real_pthread_condattr_setclock)(pthread_condattr_t *attributes, clockid_t clock);
static bool has_own_new;

static void *find_real(const char *name)
{
    if (hooks_are_interposed)
        return dlsym(RTLD_NEXT, name);
    /* An executable that takes a function's address makes a stub of its own stand for it. */
    void *found = dlsym(RTLD_DEFAULT, name);
    const char *path = images_around(found).path;
    return path && !*path ? images_find(name) : found;
}

bool hooks_resolve(void)
{
    static atomic_bool is_done;
    static _Thread_local bool is_resolving;
    if (is_done || is_resolving)
        return is_done;
    int number = errno;
    is_resolving = true;
    const struct hook *const lists[] = {heap_hooks, exec_hooks};
    for (size_t i = 0; i < ARRAY_LENGTH(lists); i++)
        for (const struct hook *hook = lists[i]; hook->name; hook++)
            /* musl lacks some, and a failure would leave an error for the job to find. */
            if ((*hook->real = find_real(hook->name)) == NULL)
                dlerror();
    is_resolving = false;
    errno = number;
    is_done = true;
    return true;
}

bool hooks_in_other_allocator(const void *address)
{
    return image_has(&other_allocator, address);
}

static void find_other_allocator(void)
{
    struct image image = images_around(*heap_hooks[0].real);
    if (!image.path || !*image.path || image_has(&image, images_find("getppid")))
        return;
    other_allocator = image;
    for (const struct hook *hook = new_hooks; hook->name; hook++) {
        void *found = images_find(hook->name);
        *hook->real = image_has(&image, found) ? found : NULL;
        has_own_new |= *hook->real != NULL;
    }
}

/* musl's is its C library too, and never allocates to find a thread's variable. */
static void find_loader(void)
{
    struct image image = images_around(images_find("__tls_get_addr"));
    if (!image_has(&image, images_find("getppid")))
        hooks_loader = image;
}

int sidelight_alloc_start(const char *folder)
{
    Dl_info self = {0};
    if (dladdr(find_real, &self) && self.dli_fname)
        hooks_library_path = self.dli_fname;
    exec_note_library();
    hooks_resolve();
    find_other_allocator();
    find_loader();
    int failure = tracker_start(folder);
    if (!failure && (has_own_new || !hooks_are_interposed))
        patch_apply();
    return failure;
}

void sidelight_alloc_stop(void)
{
    tracker_stop();
    patch_revert();
}

__attribute__((constructor)) static void on_load(void)
{
    int number = errno;
    hooks_are_interposed = images_comes_before(on_load, images_find("getppid"));
    /* Not through getenv: a shell has its own, which is not ready yet. */
    const char *folder = NULL;
    for (char **entry = environ; hooks_are_interposed && entry && *entry; entry++)
        if (strncmp(*entry, ALLOC_VARIABLE "=", sizeof ALLOC_VARIABLE) == 0)
            folder = *entry + sizeof ALLOC_VARIABLE;
    bool is_hidden = folder && *folder == *ALLOC_HIDDEN_MARK;
    if (hooks_are_interposed)
        sidelight_alloc_start(folder ? folder + is_hidden : "");
    if (is_hidden)
        exec_hide_variables();
    errno = number;
}

/* Python calls this as it starts, which tells us of one that the program has loaded itself. */
static int hook_pthread_condattr_setclock(pthread_condattr_t *attributes, clockid_t clock)
{
    int number = errno;
    if (!real_pthread_condattr_setclock)
        real_pthread_condattr_setclock = dlsym(RTLD_NEXT, "pthread_condattr_setclock");
    static const void *last_caller;
    if (!python.is_found && last_caller != __builtin_return_address(0)) {
        last_caller = __builtin_return_address(0);
        const char *path = images_around(last_caller).path;
        if (path && strstr(path, "python"))
            tracker_seek_python();
    }
    errno = number;
    return real_pthread_condattr_setclock(attributes, clock);
}

INTERPOSE(pthread_condattr_setclock, hook_pthread_condattr_setclock);

/* AddressSanitizer would otherwise end a program in which another library comes before it. */
EXPORTED const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}

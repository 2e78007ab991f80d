#include "alloc/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

#include "alloc/pages.h"
#include "alloc/waiting.h"

#define LONGEST_WAIT (5 * SECOND) /* For a recorder that lives and reads nothing. */
#define CHECK_INTERVAL (50 * MILLISECOND)

enum {
    RELEASE_SHARE = 8,
    NAME_SIZE = 48,
    FEWEST_WORDS = 1 << 16,
    MOST_WORDS = 1 << 26,
};

struct ring ring;
struct alloc_settings ring_settings;

static char settings_path[PATH_MAX];
static char folder_path[PATH_MAX - sizeof ALLOC_SETTINGS_FILE];
static uint64_t stuck_at; /* One more than `read` was when we last gave up waiting. */
static uint64_t check_due;

static int open_in(int folder, const char *path, int flags)
{
    return (int)syscall(SYS_openat, folder, path, flags | O_CLOEXEC, 0600);
}

static void close_quietly(int descriptor)
{
    int number = errno;
    if (descriptor >= 0)
        syscall(SYS_close, descriptor);
    errno = number;
}

int ring_choose_folder(const char *folder)
{
    if (strlen(folder) >= sizeof folder_path)
        return ENAMETOOLONG;
    snprintf(folder_path, sizeof folder_path, "%s", folder);
    snprintf(settings_path, sizeof settings_path, "%s/" ALLOC_SETTINGS_FILE, folder_path);
    int file = open_in(AT_FDCWD, settings_path, O_RDONLY);
    if (file < 0)
        return errno;
    long size = syscall(SYS_read, file, &ring_settings, sizeof ring_settings);
    close_quietly(file);
    uint64_t words = ring_settings.ring_words;
    if (size != sizeof ring_settings || ring_settings.magic != ALLOC_MAGIC || words & (words - 1) ||
        words < FEWEST_WORDS || words > MOST_WORDS)
        return EPROTO;
    return 0;
}

const char *ring_folder(void)
{
    return folder_path;
}

bool ring_has_recorder(void)
{
    int file = open_in(AT_FDCWD, settings_path, O_RDONLY);
    /* Being out of descriptors says nothing about it. */
    bool lives = file < 0 ? errno != ENOENT : syscall(SYS_flock, file, LOCK_SH | LOCK_NB) != 0;
    close_quietly(file);
    return lives;
}

static size_t file_size(void)
{
    return ALLOC_HEADER_SIZE + ring_settings.ring_words * sizeof(uint64_t);
}

/* A store to a page that has no room behind it would end the job, and so would a file too large. */
static struct alloc_header *map_file(int file)
{
    struct rlimit largest = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &largest);
    errno = EFBIG;
    if (file_size() > largest.rlim_cur)
        return NULL;
    long failed = 0;
    do
        failed = syscall(SYS_fallocate, file, 0L, 0L, file_size());
    while (failed && errno == EINTR);
    if (failed || syscall(SYS_flock, file, LOCK_EX | LOCK_NB) != 0)
        return NULL;
    long address = syscall(SYS_mmap, 0L, file_size(), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0L);
    if (address == -1)
        return NULL;
    syscall(SYS_madvise, address, file_size(), MADV_DONTFORK);
    return (struct alloc_header *)address;
}

static void describe_program(struct alloc_header *header)
{
    header->magic = ALLOC_MAGIC;
    header->pid = (int32_t)syscall(SYS_getpid);
    header->parent = getppid();
    const void *mark = (const void *)getauxval(AT_RANDOM);
    if (mark)
        memcpy(header->mark, mark, sizeof header->mark);
    int file = open_in(AT_FDCWD, "/proc/self/cmdline", O_RDONLY);
    long length = syscall(SYS_read, file, header->command, sizeof header->command);
    header->command_length = (uint32_t)MAX(length, 0);
    close_quietly(file);
}

/* The recorder passes over names that begin with a dot, and takes the others in their order. */
static struct alloc_header *create_in(int folder)
{
    char name[NAME_SIZE];
    snprintf(name, sizeof name, ".%016llx-%ld", (unsigned long long)waiting_now(),
             syscall(SYS_getpid));
    int file = open_in(folder, name, O_RDWR | O_CREAT | O_EXCL);
    struct alloc_header *header = file < 0 ? NULL : map_file(file);
    close_quietly(file);
    if (header) {
        describe_program(header);
        syscall(SYS_renameat, folder, name, folder, name + 1);
        return header;
    }
    int number = errno;
    syscall(SYS_unlinkat, folder, name, 0L);
    syscall(SYS_mknodat, folder, ALLOC_NO_ROOM_FILE, 0600L, 0L);
    errno = number;
    return NULL;
}

int ring_open(void)
{
    ring = (struct ring){0};
    stuck_at = check_due = 0;
    if (!ring_has_recorder())
        return ESRCH;
    int folder = open_in(AT_FDCWD, folder_path, O_PATH | O_DIRECTORY);
    struct alloc_header *header = folder < 0 ? NULL : create_in(folder);
    close_quietly(folder);
    if (!header)
        return errno;
    ring = (struct ring){header, (uint64_t *)((char *)header + ALLOC_HEADER_SIZE),
                         ring_settings.ring_words - 1};
    return 0;
}

void ring_close(void)
{
    struct alloc_header *header = ring.header;
    ring.header = NULL;
    if (header)
        pages_release(header, file_size());
}

void ring_disown(bool is_writing)
{
    struct alloc_header *stand_in = is_writing && ring.header ? pages_allocate(file_size()) : NULL;
    if (!stand_in) {
        ring.header = NULL;
        return;
    }
    stand_in->read = ring.written;
    if (stand_in != ring.header)
        syscall(SYS_mremap, stand_in, file_size(), file_size(), MREMAP_MAYMOVE | MREMAP_FIXED,
                ring.header);
}

static bool has_room(size_t words, bool is_release, uint64_t *read)
{
    uint64_t capacity = ring.mask + 1;
    *read = atomic_load_explicit(&ring.header->read, memory_order_acquire);
    ring.limit = *read + capacity - capacity / RELEASE_SHARE;
    return ring.written + words <= (is_release ? *read + capacity : ring.limit);
}

bool ring_find_room(size_t words, bool is_release)
{
    uint64_t read = 0;
    uint64_t deadline = 0;
    while (!has_room(words, is_release, &read)) {
        ring_publish();
        uint64_t now = waiting_now();
        if (now >= check_due) {
            check_due = now + CHECK_INTERVAL;
            ring.is_abandoned = !ring_has_recorder();
        }
        deadline = deadline ? deadline : now + LONGEST_WAIT;
        if (ring_settings.interval || ring.is_abandoned || stuck_at == read + 1 ||
            now >= deadline) {
            stuck_at = read + 1;
            return false;
        }
        waiting_pause();
    }
    return true;
}

void ring_put_bytes(const void *bytes, size_t length)
{
    const char *next = bytes;
    uint64_t word = 0;
    for (; length >= sizeof word; next += sizeof word, length -= sizeof word) {
        memcpy(&word, next, sizeof word);
        ring_put(word);
    }
    if (length) {
        word = 0;
        memcpy(&word, next, length);
        ring_put(word);
    }
}

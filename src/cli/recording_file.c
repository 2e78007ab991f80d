#include "cli/recording_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "cli/output.h"
#include "profile/digest.h"
#include "profile/slr_format.h"
#include "profile/slr_lock.h"

/* Compacting takes memory in proportion to these two, and so no more for a larger file. */
#define LARGEST_DIGEST (2 * MIB)
#define LARGEST_SEGMENT MIB

/* Pages that wait for the disk count against the job's memory, and cannot be reclaimed. */
#define MOST_UNSYNCED (4 * MIB)

enum {
    OPENING_WRITES = 4 /* In which a segment names all that is alive. */
};

typedef VECTOR(uint64_t) offset_list;

struct recording_file {
    char *path;
    int descriptor; /* It keeps its number when another file takes over. */
    struct place place;
    uint64_t limit;

    /* The writer's own. */
    uint64_t segment_size, opening_size, segment_writes, peak;
    pthread_t thread;
    bool has_thread;

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    uint64_t size;
    offset_list segments; /* Where each begins. The digest, if any, is before the first. */
    int successor;        /* Or -1. It gets every block too. */
    bool compacting;
    int failure; /* An errno, once compacting has failed. */
    atomic_bool finishing;
};

/* A new file in the making. */
struct compaction {
    struct recording_file *file;
    int source, descriptor;
    struct output output;
    offset_list old; /* Where the segments to digest begin, and the last ends. */
    uint64_t digest_end, copied_until;
};

struct recording_file *recording_file_create(const struct place *place, const char *path,
                                             uint64_t limit, struct error *error)
{
    int descriptor = output_create_recording_at(place, path, SLR_HEADER, SLR_HEADER_SIZE);
    if (descriptor < 0) {
        output_error(error, errno, path);
        return NULL;
    }
    struct recording_file *file = heap_allocate(1, sizeof *file);
    *file = (struct recording_file){
        .path = heap_copy_string(path),
        .descriptor = descriptor,
        .place = place_in(place->folder, place->name),
        .limit = limit,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .size = SLR_HEADER_SIZE,
        .successor = -1,
    };
    return file;
}

void recording_file_destroy(struct recording_file **pointer)
{
    struct recording_file *file = *pointer;
    if (!file)
        return;
    scope_close(&file->descriptor);
    place_deinit(&file->place);
    VECTOR_DEINIT(&file->segments);
    free(file->path);
    free(file);
    *pointer = NULL;
}

int *recording_file_descriptor(struct recording_file *file)
{
    return &file->descriptor;
}

int recording_file_read(const struct recording_file *file, struct error *error)
{
    SCOPED_FREE char *self = heap_format("/proc/self/fd/%d", file->descriptor);
    int descriptor = open(self, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        descriptor = place_open_regular(&file->place, O_RDONLY);
    if (descriptor < 0)
        error_set_errno(error, errno, "cannot read %s", file->path);
    return descriptor;
}

bool recording_file_takes_memory(const struct recording_file *file)
{
    struct statfs system;
    return fstatfs(file->descriptor, &system) == 0 &&
           (system.f_type == RAMFS_MAGIC ||
            (system.f_type == TMPFS_MAGIC &&
             (!system.f_blocks || system.f_bavail * (uint64_t)system.f_bsize > MIB)));
}

uint64_t recording_file_peak(const struct recording_file *file)
{
    return file->peak;
}

/* Another run may have moved it aside and taken its name. NULL if it has none in its folder. */
static char *find_current_name(const struct recording_file *file)
{
    const struct place *place = &file->place;
    struct stat ours;
    if (fstat(file->descriptor, &ours) != 0)
        return NULL;
    DIR *entries = file_list(place->folder);
    if (!entries)
        return heap_copy_string(place->name);
    char *name = NULL;
    for (struct dirent *entry; (entry = readdir(entries));) {
        struct stat found;
        if (fstatat(place->folder, entry->d_name, &found, AT_SYMLINK_NOFOLLOW) != 0 ||
            found.st_ino != ours.st_ino || found.st_dev != ours.st_dev ||
            (name && strcmp(entry->d_name, place->name) != 0))
            continue;
        free(name);
        name = heap_copy_string(entry->d_name);
    }
    closedir(entries);
    return name;
}

static uint64_t digest_budget(const struct recording_file *file)
{
    return MIN(file->limit / 8 * 3, LARGEST_DIGEST);
}

/* The new file takes five eighths of the limit, unless the segment being written needs more. */
static void choose_old_segments(struct compaction *compaction)
{
    const struct recording_file *file = compaction->file;
    uint64_t recent = file->limit / 8 * 5 - digest_budget(file);
    VECTOR_EACH (start, &file->segments) {
        VECTOR_PUSH(&compaction->old, *start);
        compaction->copied_until = *start;
        if (compaction->old.count > 1 && file->size - *start <= recent)
            break;
    }
}

static bool digest_old_segments(struct compaction *compaction, struct error *error)
{
    const offset_list *old = &compaction->old;
    struct digest_source sources[] = {{compaction->source, SLR_HEADER_SIZE, old->items[0]},
                                      {compaction->source}};
    for (size_t next = 0; next + 1 < old->count && !atomic_load(&compaction->file->finishing);) {
        sources[1].start = old->items[next++];
        while (next + 1 < old->count && old->items[next + 1] - sources[1].start <= LARGEST_SEGMENT)
            next++;
        sources[1].end = old->items[next];
        if (!digest_write(sources, ARRAY_LENGTH(sources), compaction->descriptor,
                          digest_budget(compaction->file), error))
            return false;
        compaction->digest_end = (uint64_t)lseek(compaction->descriptor, 0, SEEK_END);
        sources[0] =
            (struct digest_source){compaction->descriptor, SLR_HEADER_SIZE, compaction->digest_end};
    }
    malloc_trim(0);
    return true;
}

static bool copy_until(struct compaction *compaction, uint64_t end)
{
    char piece[64 * KIB];
    while (compaction->copied_until < end) {
        ssize_t got =
            pread(compaction->source, piece, MIN(sizeof piece, end - compaction->copied_until),
                  (off_t)compaction->copied_until);
        errno = got ? errno : EIO;
        if (got <= 0 || !file_write(compaction->descriptor, piece, (size_t)got))
            return false;
        compaction->copied_until += (uint64_t)got;
    }
    return true;
}

/* Syncs too, or a crash of the machine could leave nothing under the name. */
static bool copy_most(struct compaction *compaction)
{
    struct recording_file *file = compaction->file;
    for (bool more = true; more && !atomic_load(&file->finishing);) {
        pthread_mutex_lock(&file->mutex);
        uint64_t size = file->size;
        pthread_mutex_unlock(&file->mutex);
        more = size - compaction->copied_until > MOST_UNSYNCED;
        if (!copy_until(compaction, MIN(size, compaction->copied_until + MOST_UNSYNCED)) ||
            (fdatasync(compaction->descriptor) != 0 && errno != EINVAL))
            return false;
    }
    return true;
}

/* With the mutex held. */
static void switch_files(struct compaction *compaction)
{
    struct recording_file *file = compaction->file;
    slr_mark_superseded(file->descriptor);
    dup3(compaction->descriptor, file->descriptor, O_CLOEXEC);
    size_t gone = compaction->old.count - 1;
    uint64_t shift = compaction->old.items[gone] - compaction->digest_end;
    file->segments.count -= gone;
    for (size_t i = 0; i < file->segments.count; i++)
        file->segments.items[i] = file->segments.items[i + gone] - shift;
    file->size -= shift;
}

static bool take_over(struct compaction *compaction, struct error *error)
{
    struct recording_file *file = compaction->file;
    slr_lock(compaction->descriptor);
    pthread_mutex_lock(&file->mutex);
    bool copied = copy_until(compaction, file->size);
    error->number = errno;
    file->successor = copied ? compaction->descriptor : -1;
    pthread_mutex_unlock(&file->mutex);
    if (!copied)
        return false;

    char *name = find_current_name(file);
    if (name) {
        free(compaction->output.place.name);
        compaction->output.place.name = name;
    }
    compaction->output.supersedes = true;
    error->number = ENOENT;
    bool renamed = name && output_commit(&compaction->output, error);
    pthread_mutex_lock(&file->mutex);
    if (renamed)
        switch_files(compaction);
    file->successor = -1;
    pthread_mutex_unlock(&file->mutex);
    return renamed;
}

/* Of a failure, only the number is set. */
static bool compact(struct compaction *compaction, struct error *error)
{
    struct recording_file *file = compaction->file;
    SCOPED_FREE char *name = find_current_name(file);
    error->number = ENOENT;
    if (!name || (compaction->source = recording_file_read(file, error)) < 0 ||
        !output_open_in(&compaction->output, file->place.folder, ".", name, error))
        return false;
    compaction->descriptor = fcntl(fileno(compaction->output.stream), F_DUPFD_CLOEXEC, 3);
    error->number = errno;
    if (compaction->descriptor < 0 || !digest_old_segments(compaction, error))
        return false;
    bool copied = copy_most(compaction);
    error->number = errno;
    return copied && (atomic_load(&file->finishing) || take_over(compaction, error));
}

static void *run_compactor(void *argument)
{
    struct recording_file *file = argument;
    pthread_mutex_lock(&file->mutex);
    while (!atomic_load(&file->finishing)) {
        if (!file->compacting) {
            pthread_cond_wait(&file->changed, &file->mutex);
            continue;
        }
        struct compaction compaction = {file, .source = -1, .descriptor = -1};
        choose_old_segments(&compaction);
        pthread_mutex_unlock(&file->mutex);
        struct error error;
        bool compacted = compact(&compaction, &error);
        /* The old file is freed here, which takes a while if it is large. */
        scope_close(&compaction.source);
        scope_close(&compaction.descriptor);
        output_deinit(&compaction.output);
        VECTOR_DEINIT(&compaction.old);
        pthread_mutex_lock(&file->mutex);
        if (!compacted)
            file->failure = error.number ? error.number : EIO;
        file->compacting = false;
        pthread_cond_broadcast(&file->changed);
    }
    pthread_mutex_unlock(&file->mutex);
    return NULL;
}

/* With the mutex held. Returns whether a compaction is under way. */
static bool want_compaction(struct recording_file *file)
{
    if (file->compacting || file->failure || file->segments.count < 2)
        return file->compacting;
    if (!file->has_thread)
        file->failure = pthread_create(&file->thread, NULL, run_compactor, file);
    file->has_thread = file->compacting = !file->failure;
    pthread_cond_broadcast(&file->changed);
    return file->compacting;
}

static bool write_blocks(void *context, const void *blocks, size_t length, bool begins_segment)
{
    struct recording_file *file = context;
    if (!file->limit)
        return file_write(file->descriptor, blocks, length);
    if (begins_segment)
        file->segment_size = file->segment_writes = 0;
    file->segment_size += length;
    if (file->segment_writes++ < OPENING_WRITES)
        file->opening_size = file->segment_size;

    pthread_mutex_lock(&file->mutex);
    if (begins_segment)
        VECTOR_PUSH(&file->segments, file->size);
    /* Sampling waits only where it writes faster than we can compact. */
    while (file->size + length + sizeof(struct slr_block_header) > file->limit &&
           want_compaction(file))
        pthread_cond_wait(&file->changed, &file->mutex);
    errno = file->failure;
    bool written = !file->failure && file_write(file->descriptor, blocks, length) &&
                   (file->successor < 0 || file_write(file->successor, blocks, length));
    int number = errno;
    file->size += written ? length : 0;
    file->peak = MAX(file->peak, file->size);
    if (written && file->size > file->limit / 16 * 13)
        want_compaction(file);
    pthread_mutex_unlock(&file->mutex);
    errno = number;
    return written;
}

/* A new segment begins by naming everything again, which must not be all that it has room for. */
static bool segment_is_full(void *context)
{
    const struct recording_file *file = context;
    uint64_t usual = MIN(file->limit / 8, LARGEST_SEGMENT);
    return file->limit && file->segment_writes > OPENING_WRITES &&
           file->segment_size >= MAX(usual, file->opening_size + usual / 2);
}

struct slr_destination recording_file_destination(struct recording_file *file)
{
    return (struct slr_destination){file, write_blocks, segment_is_full};
}

void recording_file_finish(struct recording_file *file)
{
    pthread_mutex_lock(&file->mutex);
    atomic_store(&file->finishing, true);
    pthread_cond_broadcast(&file->changed);
    pthread_mutex_unlock(&file->mutex);
    if (file->has_thread)
        pthread_join(file->thread, NULL);
    file->has_thread = false;
    slr_unlock(file->descriptor);
}

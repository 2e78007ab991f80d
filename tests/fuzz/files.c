/* Stands in for the job's files. The linker sends the product's calls here. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "fuzz.h"
#include "target/cgroup_files.h"
#include "target/root_files.h"

#define WRAPPED(name) __typeof__(name) __real_##name, __wrap_##name

WRAPPED(file_load);
WRAPPED(process_open);
WRAPPED(root_open_file);
WRAPPED(cgroup_files_open);

struct offer {
    const char *name;
    const void *data;
    size_t length;
};

static VECTOR(struct offer) offers;

int file_holding(const void *data, size_t length)
{
    int file = memfd_create("input", MFD_CLOEXEC);
    REQUIRE(file >= 0 && file_write(file, data, length) && lseek(file, 0, SEEK_SET) == 0);
    return file;
}

void files_offer(const char *name, const void *data, size_t length)
{
    VECTOR_PUSH(&offers, (struct offer){name, data, length});
}

void files_withdraw(void)
{
    VECTOR_DEINIT(&offers);
}

static const struct offer *find(const char *path)
{
    VECTOR_EACH (offer, &offers)
        if (strcmp(offer->name, text_base_name(path)) == 0)
            return offer;
    errno = ENOENT;
    return NULL;
}

static int open_offer(const char *path)
{
    const struct offer *offer = find(path);
    return offer ? file_holding(offer->data, offer->length) : -1;
}

bool __wrap_file_load(int directory, const char *path, size_t limit, struct buffer *contents)
{
    if (!offers.count)
        return __real_file_load(directory, path, limit, contents);
    const struct offer *offer = find(path);
    buffer_truncate(contents, 0);
    if (offer)
        memcpy(buffer_extend(contents, MIN(offer->length, limit)), offer->data,
               MIN(offer->length, limit));
    return offer;
}

int __wrap_process_open(const struct process *process, const char *name, int flags)
{
    return offers.count ? open_offer(name) : __real_process_open(process, name, flags);
}

int __wrap_root_open_file(const struct process *process, const char *path)
{
    return offers.count ? open_offer(path) : __real_root_open_file(process, path);
}

int __wrap_cgroup_files_open(const struct cgroup_files *files, const char *name)
{
    return offers.count ? open_offer(name) : __real_cgroup_files_open(files, name);
}

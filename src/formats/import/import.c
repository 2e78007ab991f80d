#include "formats/import/import.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/scope.h"
#include "formats/import/importers.h"
#include "profile/slr_format.h"

#define SIZE_LIMIT (16 * KIB * MIB)
#define UNPACKED_RECORDING_LIMIT (512 * MIB)

/* Collapsed stacks can look like anything, so they come last. */
static const struct importer *const importers[] = {&importer_speedscope, &importer_pprof,
                                                   &importer_perf_script, &importer_collapsed};

/* What people are likely to give us by mistake. */
static const struct {
    const char *magic, *advice;
} strangers[] = {
    {"PERFILE2", "it is perf's own data; convert it with `perf script -i FILE`, and give that"},
    {"\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it first"},
    {"\3757zXZ", "it is compressed with xz; unpack it first"},
    {"BZh91AY", "it is compressed with bzip2; unpack it first"},
    {"PK\3\4", "it is a zip archive; unpack it first"},
    {"\x1f\x8b", "it is gzipped twice; gunzip it first"},
    {"<?xml", "it is a picture or a page; give the profile that it was made from"},
    {"<!DOCTYPE", "it is a picture or a page; give the profile that it was made from"},
    {"<!doctype", "it is a picture or a page; give the profile that it was made from"},
};

bool import_refuse(struct error *error, const char *detail)
{
    error_set(error, "it is not a Sidelight recording or a profile that we know%s%s%s",
              detail ? " (" : "", detail ? detail : "", detail ? ")" : "");
    return error_advise(error, "give a .slr file, collapsed stacks, `perf script` text, pprof or "
                               "speedscope");
}

bool import_check_malformed(struct draft *draft, uint64_t sound)
{
    return draft->malformed <= MAX(sound, MALFORMED_FREELY) ||
           import_refuse(draft->error, buffer_string(&draft->first_fault));
}

uint64_t import_unit_of_time(const char *unit)
{
    static const char *const units[] = {"nanoseconds", "microseconds", "milliseconds", "seconds"};
    uint64_t nanoseconds = 1;
    for (size_t i = 0; i < ARRAY_LENGTH(units); i++, nanoseconds *= 1000)
        if (strcmp(unit, units[i]) == 0)
            return nanoseconds;
    return 0;
}

static bool starts_with(const struct buffer *head, const char *magic)
{
    return head->length >= strlen(magic) && memcmp(head->data, magic, strlen(magic)) == 0;
}

static const struct importer *choose_importer(const struct buffer *head, struct error *error)
{
    for (size_t i = 0; i < ARRAY_LENGTH(strangers); i++) {
        if (starts_with(head, strangers[i].magic)) {
            error_set(error, "%s", strangers[i].advice);
            return NULL;
        }
    }
    for (size_t i = 0; i < ARRAY_LENGTH(importers); i++)
        if (importers[i]->recognises(head->data, head->length))
            return importers[i];
    import_refuse(error, NULL);
    return NULL;
}

/* Copies the rest of the input to the descriptor, which may be -1, and rewinds that. */
static bool unpack(struct input *input, int copy, struct error *error)
{
    do {
        if (input->unpacked > UNPACKED_RECORDING_LIMIT)
            return error_set(error, "it unpacks to more than the limit of %zu MiB; gunzip it first",
                             UNPACKED_RECORDING_LIMIT / MIB);
        if (copy < 0 || !file_write(copy, input->window.data, input->window.length))
            return error_set_errno(error, errno, "unpacking failed");
        input->position = input->window.length;
    } while (input_fill(input));
    lseek(copy, 0, SEEK_SET);
    return !input->failed;
}

static bool read_other(struct input *input, struct draft *draft, struct sink sink)
{
    if (!input->window.length)
        return error_set(draft->error, "it is %s; give a .slr file or another profile",
                         input->torn ? "cut off" : "empty");
    const struct importer *importer = choose_importer(&input->window, draft->error);
    if (!importer || !importer->read(input, draft) || input->failed)
        return false;
    input->progress->torn = input->torn;
    return draft_send(draft, importer->name, sink);
}

static bool is_recording(int descriptor)
{
    char magic[SLR_MAGIC_SIZE];
    return pread(descriptor, magic, sizeof magic, lseek(descriptor, 0, SEEK_CUR)) == sizeof magic &&
           memcmp(magic, SLR_MAGIC, sizeof magic) == 0;
}

static bool check_file(int descriptor, struct error *error)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0 || (uint64_t)status.st_size <= SIZE_LIMIT)
        return true;
    return error_set(error, "it is larger than the limit of %zu GiB; split it",
                     SIZE_LIMIT / MIB / KIB);
}

bool import_read(int descriptor, const char *name, struct tables *tables, struct sink sink,
                 struct slr_progress *progress, struct buffer *warnings, struct error *error)
{
    if (is_recording(descriptor))
        return slr_read(descriptor, name, tables, sink, progress, error);
    SCOPED(input_deinit) struct input input = {0};
    if (!check_file(descriptor, error) || !input_open(&input, descriptor, progress, error))
        return error_wrap(error, "cannot read %s", name);
    if (starts_with(&input.window, SLR_MAGIC)) {
        SCOPED_CLOSE int copy = memfd_create("recording", MFD_CLOEXEC);
        return unpack(&input, copy, error) ? slr_read(copy, name, tables, sink, progress, error)
                                           : error_wrap(error, "cannot read %s", name);
    }

    size_t earlier_warnings = warnings ? warnings->length : 0;
    SCOPED(draft_deinit) struct draft draft = {0};
    draft_init(&draft, tables, name, warnings, error);
    if (read_other(&input, &draft, sink))
        return true;
    if (warnings)
        buffer_truncate(warnings, earlier_warnings);
    return error_wrap(error, "cannot read %s", name);
}

uint64_t import_size_limit(const char *head, size_t length)
{
    SCOPED(buffer_deinit) struct buffer copy = {0};
    buffer_add(&copy, head, length);
    if (starts_with(&copy, SLR_MAGIC))
        return UINT64_MAX;
    struct error error;
    bool is_wrapped = starts_with(&copy, "\x1f\x8b") || starts_with(&copy, "\xff\xfe") ||
                      starts_with(&copy, "\xfe\xff") || starts_with(&copy, "\xef\xbb\xbf");
    return is_wrapped || choose_importer(&copy, &error) ? SIZE_LIMIT : 0;
}

/* Most lines have several frames, and end in a count. */
static bool has_stacks(struct input *input)
{
    size_t lines = 0;
    size_t counted = 0;
    size_t stacks = 0;
    size_t length = 0;
    for (const char *line; lines < 100 && (line = input_line(input, &length));) {
        if (!length || *line == '#')
            continue;
        size_t end = length;
        while (end && strchr("0123456789.", line[end - 1]))
            end--;
        bool has_count = end && end < length && (line[end - 1] == ' ' || line[end - 1] == '\t');
        const char *semicolon = strchr(line, ';');
        lines++;
        counted += has_count;
        stacks += has_count && semicolon && semicolon[1] != ' ';
    }
    return stacks && counted * 4 >= lines * 3;
}

bool import_is_profile(const char *path)
{
    SCOPED_CLOSE int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct slr_progress progress = {0};
    struct error error;
    SCOPED(input_deinit) struct input input = {0};
    if (descriptor < 0 || !input_open(&input, descriptor, &progress, &error) ||
        !input.window.length)
        return false;
    if (starts_with(&input.window, SLR_MAGIC))
        return true;
    const struct importer *importer = choose_importer(&input.window, &error);
    if (importer == &importer_speedscope)
        return strstr(input.window.data, "speedscope.app/file-format") ||
               ((strstr(input.window.data, "\"profiles\"") ||
                 strstr(input.window.data, "\"shared\"")) &&
                (strstr(input.window.data, "\"frames\"") ||
                 strstr(input.window.data, "\"sampled\"") ||
                 strstr(input.window.data, "\"evented\"")));
    return importer == &importer_collapsed ? has_stacks(&input) : importer != NULL;
}

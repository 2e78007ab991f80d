#include "cli/report_inputs.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <math.h>
#include <unistd.h>

#include "analysis/names.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/message.h"
#include "cli/output.h"
#include "formats/import/import.h"

#define LATEST_SECOND 1e9

const struct option_spec option_report_output = {
    "output", 'o', "FILE", "Where to write; - is standard output, the default", NULL};
const struct option_spec option_view = {"view", 0, "VIEW", "Which samples count; cpu by default",
                                        view_choice};
const struct option_spec option_where = {"where", 0, "KEY=VALUE",
                                         "Keep only samples with this label; != drops them", NULL};
const struct option_spec option_group_by = {"group-by", 0, "KEY",
                                            "Put stacks under a frame for this label", NULL};
const struct option_spec option_from = {"from", 0, "SECONDS", "Leave out what came before", NULL};
const struct option_spec option_to = {"to", 0, "SECONDS", "Leave out what came later", NULL};

static bool add_condition(struct filter *filter, const char *text, struct error *error)
{
    const char *equals = strchr(text, '=');
    bool negated = equals && equals > text && equals[-1] == '!';
    if (!equals || equals - negated == text)
        return error_set(error, "--where cannot be \"%s\"; give KEY=VALUE, such as rank=3", text);
    char *key = heap_format("%.*s", (int)(equals - negated - text), text);
    VECTOR_PUSH(&filter->conditions, (struct condition){key, equals + 1, negated});
    return true;
}

bool inputs_parse_filter(const struct arguments *arguments, struct filter *filter,
                         struct error *error)
{
    VECTOR_EACH (given, &arguments->options) {
        if (given->spec == &option_where && !add_condition(filter, given->value, error))
            return false;
        if (given->spec != &option_group_by)
            continue;
        if (!*given->value || strchr(given->value, '='))
            return error_set(error, "--group-by cannot be \"%s\"; give a label's key, such as rank",
                             given->value);
        VECTOR_PUSH(&filter->groups, given->value);
    }
    double from = 0;
    double to = 0;
    if (!arguments_number(arguments, &option_from, 0, LATEST_SECOND, &from, error) ||
        !arguments_number(arguments, &option_to, 0, LATEST_SECOND, &to, error))
        return false;
    filter->from = (uint64_t)llround(from * (double)SECOND);
    filter->to = (uint64_t)llround(to * (double)SECOND);
    if (arguments_count(arguments, &option_to) && filter->to <= filter->from)
        return error_set(error, "--to %g is not after --from %g; both count from the start", to,
                         from);
    return true;
}

void inputs_deinit(struct inputs *inputs)
{
    VECTOR_EACH (input, &inputs->all) {
        free(input->name);
        scope_close(&input->descriptor);
    }
    VECTOR_DEINIT(&inputs->all);
    free(inputs->name);
}

static void add(struct inputs *inputs, const char *name, int descriptor)
{
    VECTOR_PUSH(&inputs->all, (struct recording_input){heap_copy_string(name), descriptor});
    free(inputs->name);
    inputs->name = inputs->all.count == 1
                       ? heap_copy_string(name)
                       : heap_format("the merge of %zu files", inputs->all.count);
}

/* Inputs are read more than once, which a pipe does not allow. */
static bool make_seekable(int *descriptor, const char *name, struct error *error)
{
    if (lseek(*descriptor, 0, SEEK_CUR) >= 0)
        return true;
    SCOPED_CLOSE int source = *descriptor;
    *descriptor = output_open_scratch("-", error);
    if (*descriptor < 0)
        return false;
    char piece[32 * KIB];
    uint64_t limit = 0;
    for (uint64_t copied = 0; copied <= limit; copied += sizeof piece) {
        ssize_t got = file_read(source, piece, sizeof piece);
        if (got < 0)
            return error_set_errno(error, errno, "cannot read %s", name);
        if (!file_write(*descriptor, piece, (size_t)got)) {
            error_set_errno(error, errno, "cannot keep a copy of %s", name);
            return error_advise(error, "set TMPDIR to a folder with room");
        }
        if ((size_t)got < sizeof piece)
            break;
        /* There is no need to wait for the end of what the reader will refuse. */
        if (!copied)
            limit = import_size_limit(piece, sizeof piece);
    }
    return true;
}

static bool add_stream(struct inputs *inputs, const char *name, int descriptor, struct error *error)
{
    if (descriptor < 0)
        return error_set_errno(error, errno, "cannot read %s", name);
    add(inputs, name, descriptor);
    return make_seekable(&inputs->all.items[inputs->all.count - 1].descriptor, name, error);
}

/* A file with such a name is meant as a profile, so it is an error if it is none. */
static const char *const profile_suffixes[] = {".folded", ".collapsed",       ".perf",   ".pprof",
                                               ".pb.gz",  ".speedscope.json", ".slr.gz", NULL};
static const char *const common_suffixes[] = {".txt", ".pb", ".gz", NULL};

static int compare_entries(const FTSENT **one, const FTSENT **other)
{
    return names_compare((*one)->fts_name, (*other)->fts_name);
}

static bool has_suffix(const char *name, const char *const *suffixes)
{
    while (*suffixes && !text_ends_with(name, *suffixes))
        suffixes++;
    return *suffixes;
}

enum file_kind {
    FILE_RECORDING,
    FILE_PROFILE,
    FILE_DOUBTFUL, /* It has only the name of a profile, and that is a common one. */
    FILE_UNKNOWN,
    FILE_KINDS
};

struct listing {
    VECTOR(char *) paths[FILE_KINDS];
};

static void listing_deinit(struct listing *listing)
{
    for (size_t kind = 0; kind < FILE_KINDS; kind++) {
        VECTOR_EACH (path, &listing->paths[kind])
            free(*path);
        VECTOR_DEINIT(&listing->paths[kind]);
    }
}

static enum file_kind classify(const FTSENT *entry)
{
    if (entry->fts_info == FTS_DNR || text_ends_with(entry->fts_name, ".slr"))
        return FILE_RECORDING;
    if (has_suffix(entry->fts_name, profile_suffixes) ||
        (entry->fts_info == FTS_F && import_is_profile(entry->fts_path)))
        return FILE_PROFILE;
    return has_suffix(entry->fts_name, common_suffixes) ? FILE_DOUBTFUL : FILE_UNKNOWN;
}

static void list_below(struct listing *listing, const char *folder)
{
    SCOPED_FREE char *root = heap_copy_string(folder);
    FTS *walk = fts_open((char *[]){root, NULL}, FTS_LOGICAL | FTS_NOCHDIR, compare_entries);
    for (FTSENT *entry = NULL; walk && (entry = fts_read(walk));) {
        if (entry->fts_level && entry->fts_name[0] == '.') {
            fts_set(walk, entry, FTS_SKIP);
        } else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_F ||
                   entry->fts_info == FTS_NS || entry->fts_info == FTS_SLNONE) {
            enum file_kind kind = classify(entry);
            VECTOR_PUSH(&listing->paths[kind], heap_copy_string(entry->fts_path));
        }
    }
    if (walk)
        fts_close(walk);
}

static void add_found(struct inputs *inputs, const struct listing *listing, enum file_kind kind)
{
    VECTOR_EACH (path, &listing->paths[kind]) {
        add(inputs, *path, -1);
        inputs->all.items[inputs->all.count - 1].found = true;
    }
}

static void warn_of_rest(const struct listing *listing, enum file_kind kind, const char *why)
{
    size_t count = listing->paths[kind].count;
    if (!count)
        return;
    SCOPED_FREE char *more = count > 1 ? heap_format(" and %zu more", count - 1) : NULL;
    message_print("warning: left out %s%s, %s; name a file to have it read",
                  listing->paths[kind].items[0], more ? more : "", why);
}

/* Profiles beside recordings are often our own reports, which must not count a second time. */
static void add_folder(struct inputs *inputs, const char *folder)
{
    SCOPED_FREE char *own =
        heap_format("%s%sprofile.slr", folder, text_ends_with(folder, "/") ? "" : "/");
    SCOPED(listing_deinit) struct listing listing = {0};
    if (access(own, F_OK) != 0)
        list_below(&listing, folder);
    size_t before = inputs->all.count;
    if (listing.paths[FILE_RECORDING].count) {
        add_found(inputs, &listing, FILE_RECORDING);
        warn_of_rest(&listing, FILE_PROFILE, "which may be made from the folder's recordings");
        return;
    }
    add_found(inputs, &listing, FILE_PROFILE);
    add_found(inputs, &listing, FILE_DOUBTFUL);
    if (inputs->all.count == before)
        add(inputs, own, -1);
    else
        warn_of_rest(&listing, FILE_UNKNOWN, "in which no profile was recognised");
}

bool inputs_add(struct inputs *inputs, const char *operand, struct error *error)
{
    if (strcmp(operand, "-") == 0)
        return add_stream(inputs, "standard input", fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3), error);
    struct stat status;
    if (stat(operand, &status) != 0 || S_ISREG(status.st_mode))
        add(inputs, operand, -1);
    else if (S_ISDIR(status.st_mode))
        add_folder(inputs, operand);
    else
        return add_stream(inputs, operand, open(operand, O_RDONLY | O_CLOEXEC), error);
    return true;
}

bool inputs_stat(const struct recording_input *input, struct stat *status)
{
    return (input->descriptor < 0 ? stat(input->name, status) : fstat(input->descriptor, status)) ==
           0;
}

bool inputs_check_distinct(const struct inputs *inputs, const char *path, struct error *error)
{
    struct stat to;
    if ((strcmp(path, "-") == 0 ? fstat(STDOUT_FILENO, &to) : stat(path, &to)) != 0 ||
        !S_ISREG(to.st_mode))
        return true;
    VECTOR_EACH (input, &inputs->all) {
        struct stat from;
        if (!inputs_stat(input, &from) || from.st_dev != to.st_dev || from.st_ino != to.st_ino)
            continue;
        error_set(error, "cannot write %s: it is the recording being read", path);
        return error_advise(error, "choose another path with -o");
    }
    return true;
}
